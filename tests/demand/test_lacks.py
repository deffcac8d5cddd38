"""What a mirror under a prefix lacks is fetched when it is asked for."""

import gzip
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.config.settings import Settings
from forge.db.demand import demands
from forge.db.demand.mirrors import MAX_INVITATIONS
from forge.records.demands import CHECKS_A_MINUTE
from forge.store.folder import open_store
from tests.demand.conftest import try_git
from tests.support.fetches import packets
from tests.support.lfs_host import TRACK_BIN, oid_of
from tests.support.release_hosts import GitHubReleases, GitLabReleases
from tests.support.repos import git
from tests.support.submodules import loose_commit, point, reasons
from tests.support.tools import wait_until
from tests.support.unpack import files_of

REFS = "info/refs?service=git-upload-pack"
OPEN_DEMANDS = "SELECT key FROM demands WHERE wished_at IS NOT NULL"


@pytest.fixture
def repo(host, site):
    """The upstream of `acme/a`, which a request has just mirrored."""
    repo = host.project("acme/a")
    site.fetch("/acme/a/raw/v1/name")
    return repo


def push_tag(repo, name):
    repo.set(f"refs/tags/{name}", commit := repo.commit(files={"version": name}))
    return commit


def test_a_tag_pushed_a_moment_ago_works(site, repo, tmp_path):
    addresses = (
        "/acme/a/archive/refs/tags/{}.tar.gz",
        "/acme/a/-/archive/{0}/a-{0}.zip",
        "/acme/a/raw/{}/version",
        "/acme/a/compare/v1...{}.diff",
        "/api/v3/repos/acme/a/git/ref/tags/{}",
        "/api/v3/repos/acme/a/commits/{}",
        "/api/v4/projects/acme%2Fa/repository/tags/{}",
        "/api/v4/projects/acme%2Fa/repository/files/version/raw?ref={}",
    )
    for number, address in enumerate(addresses, 2):
        push_tag(repo, f"v{number}")
        site.fetch(address.format(f"v{number}"))
    for protocol in "02":
        push_tag(repo, tag := f"for-{protocol}")
        options = ("-c", f"protocol.version={protocol}", "clone", "--depth=1", "--branch", tag)
        git(*options, f"{site.url}/acme/a", tmp_path / tag)
        assert (tmp_path / tag / "version").read_text() == tag
    site.fetch(f"/acme/a/archive/{push_tag(repo, 'short')[:9]}.zip")


def test_a_fleets_clones_ask_the_upstream_only_a_few_times(host, site, repo, tmp_path):
    before = len(host.requests)
    for _ in range(CHECKS_A_MINUTE + 5):
        site.fetch(f"/acme/a/{REFS}")
    assert sum(each.startswith("GET") for each in host.requests[before:]) == CHECKS_A_MINUTE
    # A fetch that names what it lacks is answered all the same.
    commit = push_tag(repo, "v2")
    git("init", "-q", tmp_path / "work")
    git("fetch", f"{site.url}/acme/a", "tag", "v2", cwd=tmp_path / "work")
    assert git("rev-parse", "v2", cwd=tmp_path / "work").decode().strip() == commit


def test_a_frozen_tag_that_has_moved_is_news_only_once(forge, host, site, repo):
    forge.run("edit", "acme/a", "--freeze-tags")
    push_tag(repo, "v1")
    forge.run("sync")
    before = len(host.requests)
    site.fetch("/acme/a/archive/v9.zip", 404)
    assert sum(each.startswith("GET") for each in host.requests[before:]) == 1


def test_a_crowd_for_a_new_tag_causes_one_fetch(host, site, repo):
    push_tag(repo, "v2")
    addresses = ["archive/v2.zip", "archive/v2.tar.gz", "raw/v2/version", "raw/v2/name"] * 5
    with ThreadPoolExecutor(len(addresses)) as crowd:
        list(crowd.map(lambda each: site.fetch(f"/acme/a/{each}"), addresses))
    assert len(host.packs) == 2


def test_a_missing_name_is_remembered_and_pages_ask_for_none(host, site, repo):
    before = len(host.requests)
    site.fetch("/acme/a/-/tree/v9", 404)
    site.fetch("/acme/a/raw/v1/no-such-file", 404)
    assert site.head("/acme/a/archive/v9.zip").status_code == 404
    assert len(host.requests) == before
    for _ in range(4):
        site.fetch("/acme/a/archive/v9.zip", 404)
        site.fetch("/acme/a/archive/v9.tar.gz", 404)
    assert sum(each.startswith("GET") for each in host.requests[before:]) == 1


def test_a_commit_on_no_branch_is_fetched_and_kept(forge, host, site, repo, tmp_path):
    commits = [loose_commit(repo) for _ in range(4)]
    site.fetch(f"/acme/a/archive/{commits[0]}.zip")
    site.fetch(f"/acme/a/commit/{commits[1]}.patch")
    git("init", "-q", work := tmp_path / "work")
    for protocol, commit in zip("02", commits[2:], strict=True):
        git("-c", f"protocol.version={protocol}", "fetch", f"{site.url}/acme/a", commit, cwd=work)
    site.fetch(f"/acme/a/archive/{'1' * 40}.zip", 404)
    forge.run("sync")
    assert set(commits) <= set(forge.repository("acme/a").refs().values())
    forge.run("forget", "acme/a", commits[0])
    asked = len(host.requests)
    site.fetch(f"/acme/a/archive/{commits[0]}.zip", 404)
    assert len(host.requests) == asked
    assert not forge.sql("SELECT key FROM demands WHERE key LIKE ?", f"%{commits[0]}%")


def test_only_the_pull_request_that_is_asked_for_is_fetched(forge, site, repo, tmp_path):
    heads = {number: loose_commit(repo) for number in (1, 2, 3)}
    repo.set_many({f"refs/pull/{number}/head": head for number, head in heads.items()})
    assert site.fetch("/acme/a/pull/1.patch").text.startswith(f"From {heads[1]}")
    git("init", "-q", work := tmp_path / "work")
    git("fetch", f"{site.url}/acme/a", "pull/2/head", cwd=work)
    site.fetch("/acme/a/pull/9.diff", 404)
    push_tag(repo, "v2")
    forge.run("sync")
    site.fetch("/acme/a/pull/1.diff")
    expected = {f"refs/pull/{number}/head": heads[number] for number in (1, 2)}
    assert forge.repository("acme/a").refs("refs/pull") == expected
    forge.run("doctor")


def test_assets_come_from_their_own_addresses_and_are_kept(forge, host, site, repo):
    secret = "ab" * 16
    paths = [
        "/acme/a/releases/download/v1/a%20b.tgz",
        "/acme/a/-/releases/rel%2F1/downloads/bin/tool",
        f"/acme/a/uploads/{secret}/notes.pdf",
        "/api/v4/projects/acme%2Fa/packages/generic/p/1/p.zip",
    ]
    host.files = {path: path.encode() for path in paths}
    with ThreadPoolExecutor(12) as crowd:
        for path, answer in zip(paths * 3, crowd.map(site.fetch, paths * 3), strict=True):
            assert answer.content == path.encode()
    for _ in range(3):
        site.fetch("/acme/a/releases/download/v1/typo", 404)
    site.fetch("/acme/a/releases/download/v1/%2e%2e/%2e%2e/%2e%2e/%2e%2e/b/raw/v1/name", 404)
    asked = [each for each in host.requests if "git-upload" not in each and "/refs" not in each]
    assert len(asked) == len(paths) + 1
    host.stop()
    for path in paths:
        site.fetch(f"{path}?sha256={hashlib.sha256(path.encode()).hexdigest()}")
    forge.run("doctor")


def test_forget_takes_an_asset_with_its_commit(forge, host, site, repo):
    repo.set("refs/tags/bad", bad := loose_commit(repo))
    host.files[path := "/acme/a/releases/download/bad/x"] = b"malicious payload"
    site.fetch("/acme/a/archive/bad.zip")
    site.fetch(path)
    repo.delete("refs/tags/bad")
    host.files.clear()
    forge.run("sync")
    forge.run("forget", "acme/a", bad)
    site.fetch(path, 404)
    assert not forge.files_holding("malicious payload")


@pytest.mark.parametrize("kind", [GitHubReleases, GitLabReleases])
def test_releases_are_switched_on_when_an_address_needs_the_api(forge, host, site, repo, kind):
    with kind() as api:
        api.project = "acme/a"
        api.release("v1")
        if kind is GitHubReleases:
            api.upload("v1", "x.tgz", b"one")
            host.files[held := "/acme/a/releases/download/v1/x.tgz"] = b"one"
            latest, by_tag = (
                "/acme/a/releases/latest/download/x.tgz",
                "/api/v3/repos/acme/a/releases/tags",
            )
        else:
            api.link("v1", "x", api.package("p/1/x.tgz", b"one"), "x.tgz")
            host.files[held := "/acme/a/-/releases/v1/downloads/x.tgz"] = b"one"
            latest = "/acme/a/-/releases/permalink/latest/downloads/x.tgz"
            by_tag = "/api/v4/projects/acme%2Fa/releases"
        host.api = api
        site.fetch(held)
        assert not forge.mirrors()["acme/a"]["releases"]
        assert site.fetch(latest).content == b"one"
        assert not api.downloads  # the listed asset is the one that was held already
        api.release("v2")
        assert site.fetch(f"{by_tag}/v2").json()["tag_name"] == "v2"
        site.fetch(f"{by_tag}/v9", 404)
    assert forge.mirrors()["acme/a"]["releases"]["assets_held"] == 1


def test_a_host_with_no_api_keeps_releases_off(forge, site, repo):
    site.fetch("/acme/a/releases/latest/download/x.tgz", 404)
    assert not forge.mirrors()["acme/a"]["releases"]


def test_a_gitlab_package_is_found_by_its_projects_number(forge, host, site):
    for number, name in ((7, "acme/a"), (8, "else/where")):
        host.project(name)
        host.files[f"/api/v4/projects/{number}"] = b'{"path_with_namespace": "%s"}' % name.encode()
    host.files["/api/v4/projects/acme%2Fa/packages/generic/p/1/p.zip"] = b"package"
    address = f"/{host.name}/api/v4/projects/{{}}/packages/generic/p/1/p.zip"
    assert site.fetch(address.format(7)).content == b"package"
    site.fetch(address.format(8), 404)
    assert list(forge.mirrors()) == ["acme/a"]


def test_only_the_lfs_objects_that_are_asked_for_are_fetched(forge, host, site):
    files = {name: host.add("acme/a", name.encode()) for name in ("wanted.bin", "unwanted.bin")}
    repo = host.project("acme/a", {".gitattributes": TRACK_BIN, **files})
    assert site.fetch("/acme/a/raw/v1/wanted.bin").content == b"wanted.bin"
    repo.commit(files={"new.bin": host.add("acme/a", b"new")})
    asked = {"operation": "download", "objects": [{"oid": oid_of(b"new"), "size": 3}]}
    [found] = site.post("/acme/a.git/info/lfs/objects/batch", json=asked).json()["objects"]
    assert site.fetch(found["actions"]["download"]["href"]).content == b"new"
    forge.run("sync")
    assert host.downloads == [oid_of(b"wanted.bin"), oid_of(b"new")]


def test_an_archive_gets_its_submodules_but_not_from_another_host(forge, host, other, site):
    base, foreign = host.project("vendor/base"), other.project("acme/foreign")
    host.project("vendor/unrelated")
    lib = point(host.project("acme/lib"), {"base": ("../../vendor/base", loose_commit(base))})
    app = host.project("acme/app")
    app.set("refs/tags/v2", point(app, {"lib": ("git@127.0.0.1:acme/lib.git", lib)}))
    point(app, {"x": (f"{other.url}/acme/foreign", foreign.git("rev-parse", "v1"))})
    site.fetch(f"/vendor/base/{REFS}", 404)
    files = files_of(site.fetch("/acme/app/archive/v2.zip?submodules=1").content)
    assert "lib/base/f" in files
    assert "incomplete" in site.fetch("/acme/app/archive/main.zip?submodules=1", 404).text
    site.fetch(f"/vendor/unrelated/{REFS}", 404)
    assert sorted(forge.mirrors()) == ["acme/app", "acme/lib", "vendor/base"]
    assert not other.requests


def test_an_archive_with_more_submodules_than_the_rate_allows_gets_there(forge, host, start):
    site = start(on_demand_rate="2/1h")
    tips = {name: host.project(f"acme/{name}").git("rev-parse", "v1") for name in "xyz"}
    point(host.project("acme/app"), {name: (f"../{name}", tip) for name, tip in tips.items()})
    address = "/acme/app/archive/main.zip?submodules=1"
    site.fetch(address, 429)
    wait_until(lambda: len(forge.mirrors()) == 2 and not forge.sql(OPEN_DEMANDS))
    forge.sql("UPDATE mirrors SET created_at = created_at - 3600")
    assert {"x/name", "y/name", "z/name"} <= set(files_of(site.fetch(address).content))


def test_a_large_fetch_request_is_not_searched_even_if_it_is_compressed(forge, site, repo):
    def post(name, padding):
        prefixes = [f"ref-prefix refs/tags/{name}", *["ref-prefix HEAD"] * padding]
        body = gzip.compress(packets("command=ls-refs", 1, *prefixes, 0))
        headers = {"Content-Encoding": "gzip", "Git-Protocol": "version=2"}
        site.post("/acme/a/git-upload-pack", content=body, headers=headers).raise_for_status()
        return forge.sql("SELECT key FROM demands WHERE key LIKE ?", f"%{name}%")

    assert post("in-short", 10)
    assert not post("in-long", 10_000)


def test_the_newest_submodules_are_invited_first(host, site):
    tip, app = host.project("vendor/zlib").git("rev-parse", "v1"), host.project("acme/app")
    former = {f"m{n}": (f"../../vendor/a{n}", tip) for n in range(MAX_INVITATIONS)}
    point(app, former, "old", at=1_000_000_000)
    point(app, {"zlib": ("../../vendor/zlib", tip)})
    site.fetch(f"/acme/app/{REFS}")
    site.fetch(f"/vendor/zlib/{REFS}")


def test_a_commit_that_anyone_could_have_made_invites_no_submodule(forge, host, site, repo):
    tip = host.project("secret/b").git("rev-parse", "v1")
    forks = point(repo, {"b": ("../../secret/b", tip)}, "fork")
    repo.delete("refs/heads/fork")
    site.fetch(f"/acme/a/archive/{forks}.zip?submodules=1", 404)
    site.fetch(f"/secret/b/{REFS}", 404)
    assert list(forge.mirrors()) == ["acme/a"]


def test_the_submodules_option_follows_a_prefix_on_another_host_with_no_login(forge, host, other):
    other.url = other.url.replace("127.0.0.1", "localhost")
    tips = {name: other.project(name).git("rev-parse", "v1") for name in ("acme/x", "else/y")}
    point(host.project("app"), {n[-1]: (f"{other.url}/{n}", tip) for n, tip in tips.items()})
    host.password = "s3cret"
    forge.configure(f'on_demand = "{other.url}/acme"')
    forge.run("add", f"{host.url}/app", "--submodules", "--token-env", "T", T="s3cret")
    assert reasons(forge, "app") == {"y": "other_host"}
    other.password = "s3cret"
    point(host.repo("app"), {"z": (f"{other.url}/acme/z", tips["acme/x"])})
    forge.attempt("sync", "app", T="s3cret")
    assert reasons(forge, "app")["z"] == "unavailable"
    assert not any("s3cret" in login for login in other.logins)


def test_a_login_is_spent_only_for_a_visitor_with_a_token(forge, host, start, tmp_path):
    (tmp_path / "token").write_text("s3cret")
    host.password = "s3cret"
    for name, privacy in (("open", "--public"), ("closed", "--private")):
        host.project(f"acme/{name}")
        forge.run("add", f"{host.url}/acme/{name}", "--token-file", tmp_path / "token", privacy)
        push_tag(host.repo(f"acme/{name}"), "v2")
        host.files[f"/acme/{name}/releases/download/v1/x"] = b"asset"
    token = ("", forge.run("token", "create", "ci", "--all").strip())
    site, logins = start(), len(host.logins)
    site.fetch("/acme/open/archive/v2.zip", 404)
    site.fetch("/acme/closed/archive/v2.zip", 404)
    site.fetch("/acme/open/releases/download/v1/x")
    assert (len(host.logins), host.file_logins) == (logins, [None])
    site.fetch("/acme/closed/archive/v2.zip", auth=token)
    site.fetch("/acme/closed/releases/download/v1/x", auth=token)
    assert host.file_logins[-1] == "Bearer s3cret"


def test_a_head_is_fetched_past_the_locks_of_a_killed_process(forge, site, repo):
    head = repo.commit("proposed")
    repo.set_many({"refs/pull/1/head": head})
    forge.run("sync")  # or the request would sync first, which clears them
    path = forge.repository("acme/a").path
    for name in ("packed-refs", "HEAD", "objects/info/commit-graphs/commit-graph-chain"):
        (path / f"{name}.lock").touch()
    assert site.fetch("/acme/a/pull/1.patch").text.startswith(f"From {head}")


def test_a_mirror_outside_the_prefixes_or_a_filter_gains_nothing(forge, host, start):
    outside, filtered = host.project("else/a"), host.project("acme/filtered")
    forge.run("add", f"{host.url}/else/a")
    forge.run("add", f"{host.url}/acme/filtered", "--branches", "main")
    site = start()
    push_tag(outside, "v2")
    site.fetch("/else/a/archive/v2.zip", 404)
    site.fetch(f"/acme/filtered/archive/{filtered.commit('hidden')}.zip", 404)
    filtered.set_many({"refs/pull/1/head": filtered.commit("proposed")})
    site.fetch("/acme/filtered/pull/1.patch", 404)
    push_tag(filtered, "v2")
    site.fetch("/acme/filtered/archive/v2.zip")


def test_with_the_host_silent_nothing_that_is_here_waits_for_it(forge, host, site, repo, tmp_path):
    """The host never answers here, so each request that ends has not waited for it."""
    host.project("acme/b")
    site.fetch("/acme/b/archive/v1.zip")
    host.may_answer.clear()
    before = len(host.requests)
    site.fetch("/acme/a/archive/v1.zip")
    assert len(host.requests) == before
    assert try_git("clone", f"{site.url}/acme/a", cwd=tmp_path).returncode == 0
    site.fetch("/acme/b/archive/v9.zip", 404)
    with open_store(Settings(forge.data, forge.database_url)) as store, store.db.reading() as rows:
        assert demands.is_silent(rows, host.url, int(time.time()))  # so no later clone waits
    push_tag(repo, "v2")
    host.may_answer.set()
    wait_until(lambda: "refs/tags/v2" in forge.served_refs("acme/a"))


def test_with_the_host_gone_a_missing_ref_is_still_404(host, site, repo, tmp_path):
    host.stop()
    site.fetch("/acme/a/archive/v9.zip", 404)
    site.fetch("/api/v3/repos/acme/a/branches/v1", 404)
    assert try_git("clone", f"{site.url}/acme/a", cwd=tmp_path).returncode == 0
    assert int(site.fetch("/acme/new/archive/v1.zip", 502).headers["Retry-After"]) <= 30
