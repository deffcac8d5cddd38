"""Exports carry a site's mirrors across, week after week."""

import json
import random
import shutil
import stat

import pytest

from tests.demand.conftest import try_git
from tests.exports.conftest import all_bytes, files_of, sha256
from tests.support import unpack
from tests.support.github_api import GitHubApi
from tests.support.odd import make_odd
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import Repo, git
from tests.support.site import Forge, text_of
from tests.support.submodules import point, reasons
from tests.support.tools import run, shim
from tests.support.whole import NAMES, make_whole, without_folders


def assert_alike(outside, inside):
    for name, theirs in outside.mirrors().items():
        ours = inside.mirrors()[name]
        for field in ("upstream", "aliases", "archive_name", "last_success_at", "default_branch"):
            assert ours[field] == theirs[field], field
        assert inside.repository(name).refs() == outside.repository(name).refs()
        assert inside.served_refs(name) == outside.served_refs(name)
    inside.run("doctor")


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_three_weekly_rounds(request, tmp_path, host, outside, export, engine):
    url = request.getfixturevalue("migrated_database_url") if engine == "postgresql" else ""
    inside, repo, pins = Forge(tmp_path / "inside", url), host.project("acme/widgets"), []
    home = f"{host.url}/acme/widgets"

    def pin(path, content):
        pins.append(f"{home}/{path} {sha256(content)}\n")
        (tmp_path / "pins.txt").write_text("".join(pins))
        outside.run("pin", tmp_path / "pins.txt")

    def archive(tag):
        tar = repo.output("archive", f"--prefix=widgets-{tag[1:]}/", tag)
        return run("gzip", "-cn", input=tar)

    def cross(*since):
        folder = export(*since)
        run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=folder)
        asked = len(host.requests), len(api.requests)
        inside.run("import", folder)
        assert inside.run("sync", "--due") + inside.run("sync") == ""
        assert_alike(outside, inside)
        assert (len(host.requests), len(api.requests)) == asked
        kept = shutil.copy(folder / "manifest.json", tmp_path / "last.json")
        shutil.rmtree(folder)
        return "--since", kept

    with GitHubReleases() as api, inside.serve(sync=True) as site:
        api.release("v1", {"first.tgz": b"the first asset"})
        old_topic = repo.commit("topic")
        outside.run("add", home, *api.options, "--assets", "*", "--alias", "old/name")
        pin("archive/refs/tags/v1.tar.gz", first_v1 := archive("v1"))
        since = cross()
        assert site.fetch("/old/name/releases/download/v1/first.tgz").content == b"the first asset"

        repo.rewrite("topic")
        leak = repo.commit("oops", {"id_rsa": "a leaked key"})
        repo.set("refs/tags/v1", repo.commit())
        repo.set("refs/tags/v2", repo.commit())
        api.release("v2", {"second.tgz": b"the second asset"})
        outside.run("sync")
        pin("archive/refs/tags/v2.tar.gz", archive("v2"))
        pin("releases/download/v2/second.tgz", b"the second asset")
        since = cross(*since)
        site.fetch(f"/acme/widgets/archive/{old_topic}.zip")
        assert site.fetch(f"/acme/widgets/raw/{leak}/id_rsa").text == "a leaked key"
        site.fetch("/acme/widgets/archive/oops.zip")

        repo.delete("refs/heads/oops")
        repo.rewrite("main")
        api.upload("v2", "third.tgz", b"the third asset")
        outside.run("sync")
        outside.run("forget", "acme/widgets", leak)
        cross(*since)
        host.stop()
        assert not inside.repository("acme/widgets").has(leak)
        assert not inside.files_holding("a leaked key")
        site.fetch(f"/acme/widgets/raw/{leak}/id_rsa", 404)
        assert site.fetch("/acme/widgets/archive/refs/tags/v1.tar.gz").content == first_v1
        assert site.fetch("/acme/widgets/releases/latest/download/third.tgz").content
        with outside.serve() as theirs:
            for page in ("history", "tags", "branches/all", "releases"):
                pages = (each.page(f"/acme/widgets/-/{page}") for each in (site, theirs))
                ours, others = (page.select_one("main .panel, main article") for page in pages)
                assert text_of(ours).count("v1") == text_of(others).count("v1")
                assert len(ours.select("li")) == len(others.select("li"))
        git("clone", f"{site.url}/acme/widgets", tmp_path / "clone")
    history = (
        "SELECT at, ref, action, old_id, new_id, subject FROM ref_changes ORDER BY sync_id, ref"
    )
    assert [tuple(row) for row in inside.sql(history)] == outside.sql(history)
    inside.run("pin", "--check", tmp_path / "pins.txt")


def test_awkward_names_cross_and_git_can_read_the_bundle(outside, inside, export, tmp_path):
    outside.run("add", make_odd(tmp_path / "odd.git"))
    inside.run("import", folder := export())
    assert_alike(outside, inside)
    [bundle] = folder.glob("bundles/*")
    Repo(tmp_path / "empty.git").git("bundle", "verify", bundle)
    for table in ("branches", "tags"):
        assert len(inside.sql(f"SELECT name FROM {table}")) > 5


def test_pull_requests_cross_with_their_conversations(outside, inside, export, upstream):
    with GitHubApi(upstream) as api:
        for number in range(1, 71):
            api.open(number, upstream.refs()["refs/heads/main"]).add_label("bug")
        api.pulls[3].comment("Looks right to me")
        outside.run("add", upstream, *api.options)
        inside.run("import", first := export())
        api.pulls[5].comment("A later remark")
        outside.run("sync")
    second = export("--since", first)
    assert b"A later remark" in all_bytes(second)
    assert b"Looks right to me" not in all_bytes(second)
    inside.run("import", second)
    assert_alike(outside, inside)
    with inside.serve() as site:
        assert "Looks right to me" in site.fetch("/up/-/merge_requests/3").text
        assert "A later remark" in site.fetch("/up/-/merge_requests/5").text
        found = site.fetch("/api/v4/projects/up/merge_requests?labels=bug")
        assert found.headers["X-Total"] == "70"
        site.fetch("/up/pull/5.patch")
    assert inside.mirrors()["up"]["pulls"] == outside.mirrors()["up"]["pulls"]


def test_submodules_and_lfs_objects_go_with_their_parent(outside, inside, export, host):
    whole = make_whole(host)
    outside.run("add", whole.url, "--submodules", "--lfs")
    outside.run("add", f"{host.url}/{host.project('unrelated').path.name}")
    folder, asked = export("team/app"), len(host.requests)
    inside.run("import", folder)
    assert sorted(inside.mirrors()) == [*NAMES]
    assert reasons(inside, "team/app") == {}
    with inside.serve(sync=True) as site:
        archive = site.fetch("/team/app/-/archive/v1/app.tar.gz?submodules=1").content
    assert without_folders(unpack.files_of(archive)) == whole.main.files
    inside.run("sync")
    inside.run("doctor")
    assert len(host.requests) == asked


def test_a_private_mirror_goes_only_when_named_and_no_secret_ever(outside, inside, export, host):
    tip = host.project("acme/closed", {"f": "closed source", ".gitattributes": "f export-subst"})
    app = host.project("acme/app")
    app.set("refs/tags/v2", point(app, {"lib": ("../closed", tip.git("rev-parse", "v1"))}))
    host.password = "upstream-s3cret"
    with_login = host.url.replace("//", "//me:upstream-s3cret@")
    outside.run("add", f"{with_login}/acme/closed")
    outside.run("add", f"{with_login}/acme/app", "--public", "--submodules")
    token = outside.run("token", "create", "builder", "--all").strip()
    with outside.serve() as site:  # this archive is kept, since a part of it has export-subst
        site.fetch("/acme/app/archive/v2.tar?submodules=1", auth=("", token))
    public = export("--archives")
    assert b"closed source" not in all_bytes(public)
    said = outside.attempt("export", f"{public}b").stderr
    assert "needs acme/closed, which is private" in said
    assert "app-2.tar is not carried: it holds acme/closed" in said
    inside.run("import", public)
    assert reasons(inside, "acme/app") == {"lib": "unexported"}
    named = export("acme/app", "acme/closed", "--since", public)
    assert b"closed source" in all_bytes(named)
    assert [stat.S_IMODE(each.stat().st_mode) & 0o005 for each in (public, named)] == [5, 0]
    for secret in ("upstream-s3cret", token, sha256(token.encode()), "builder"):
        assert secret.encode() not in all_bytes(public) + all_bytes(named)
    inside.run("import", named)
    assert reasons(inside, "acme/app") == {}
    outside.run("edit", "acme/closed", "--public")
    inside.run("import", export("--since", named))
    assert inside.mirrors()["acme/closed"]["private"]
    with inside.serve() as site:
        site.fetch("/acme/closed", 404)


def test_a_later_export_holds_only_what_is_new(outside, inside, export, tmp_path):
    repos = [Repo(tmp_path / f"r{number}.git") for number in range(8)]
    for number, repo in enumerate(repos):
        repo.commit(files={"noise": random.Random(number).randbytes(100_000)})
        outside.run("add", repo)
    inside.run("import", full := export())
    repos[3].commit()
    outside.run("sync")
    later = export("--since", full / "manifest.json")
    assert [name.partition("/")[0] for name in files_of(later)] == [
        "SHA256SUMS",
        "bundles",
        "manifest.json",
        "rows",
    ]
    sizes = [sum((f / name).stat().st_size for name in files_of(f)) for f in (later, full)]
    assert sizes[0] < sizes[1] / 100
    assert "1 mirror imported, 7 up to date" in inside.run("import", later)
    assert files_of(export("--since", later)) == ["SHA256SUMS", "manifest.json"]
    assert_alike(outside, inside)


def test_gaps_repeats_and_older_exports(outside, inside, export, upstream):
    outside.run("add", upstream)
    weeks = [export()]
    for _ in range(2):
        upstream.commit()
        outside.run("sync")
        weeks.append(export("--since", weeks[-1]))
    quiet = export("--since", weeks[2])
    assert "builds on the export 'week1' of 20" in inside.fail("import", weeks[1])
    assert (inside.mirrors(), [*inside.data.glob("repos/*")]) == ({}, [])
    inside.run("import", weeks[0])
    before = inside.served_refs("up")
    assert "builds on the export 'week2'" in inside.fail("import", weeks[2])
    assert "builds on the export 'week3'" in inside.fail("import", quiet)
    assert inside.served_refs("up") == before
    for week in (weeks[0], weeks[1], weeks[1], weeks[2], weeks[2], quiet):
        inside.run("import", week)
    assert "1 up to date" in inside.run("import", weeks[2])
    for week in weeks[:2]:
        assert "older than the one that it has had" in inside.fail("import", week)
    assert_alike(outside, inside)


def test_each_week_may_start_from_the_same_full_export(outside, inside, export, upstream):
    upstream.set_many({f"refs/tags/t{n}": upstream.refs()["refs/heads/main"] for n in range(80)})
    outside.run("add", upstream)
    inside.run("import", full := export())
    for change in (lambda: upstream.commit("brief"), lambda: upstream.delete("refs/heads/brief")):
        change()
        outside.run("sync")
        inside.run("import", export("--since", full))
        assert_alike(outside, inside)


def test_pages_tell_both_times_and_nothing_asks_the_upstream(outside, inside, export, host):
    repo = host.project(
        "acme/a", {".gitattributes": "*.bin filter=lfs", "old.bin": host.add("acme/a", b"old")}
    )
    old = repo.git("rev-parse", "v1")
    repo.set("refs/tags/v1", repo.commit(files={"old.bin": None}))
    with GitHubReleases() as api:
        api.release("v1", {"unheld.tgz": b"x"})
        outside.run("add", f"{host.url}/acme/a", "--lfs", *api.options)
        outside.sql("UPDATE mirrors SET last_success_at = last_success_at - 3 * 86400")
        inside.run("import", export())
        asked = len(host.requests), len(api.requests)
        inside.configure(f'on_demand = "{host.url}"')
        with inside.serve(sync=True, FORGE_WEBHOOK_SECRET="hook") as site:
            for page in ("/acme/a", "/"):
                said = text_of(site.page(page))
                assert "Synced 3 days ago" in said
                assert "Imported " in said
                assert not any(words in said for words in ("out of date", "overdue", "Next sync"))
            site.fetch("/acme/a/releases/download/v1/unheld.tgz", 404)
            site.fetch("/acme/a/archive/v9.zip", 404)
            assert "in no export" in site.fetch(f"/acme/a/raw/{old}/old.bin", 404).text
            assert try_git("ls-remote", f"{site.url}/acme/a", cwd=inside.data).returncode == 0
        inside.run("edit", "acme/a", "--assets", "*")
        assert inside.run("sync", "acme/a") + inside.run("sync", "--due") == ""
        assert "never asks" in inside.fail("pin", f"{host.url}/acme/a/archive/v9.zip", "0" * 64)
        assert "ok, imported" in inside.run("list")
        assert (len(host.requests), len(api.requests)) == asked
        tip = repo.commit()
        inside.run("edit", "acme/a", "--upstream", f"{host.url}/acme/a")
        inside.run("sync", "--due")
    assert inside.served_refs("acme/a")["refs/heads/main"] == tip
    assert inside.mirrors()["acme/a"]["imported_at"] is None


@pytest.fixture
def other_gzip(tmp_path):
    return shim(
        tmp_path / "bin",
        "gzip",
        'case "$1" in --version) exec "$REAL" "$@";; esac; exec "$REAL" -1 "$@"',
    )


def test_archives_that_this_host_cannot_make_are_named_or_carried(
    outside, inside, export, upstream, other_gzip
):
    upstream.set("refs/tags/v1", upstream.commit(files={"text": "many words " * 5000}))
    outside.run("add", upstream)
    with outside.serve() as site:
        served = {s: site.fetch(f"/up/archive/v1.{s}").content for s in ("tar.gz", "zip")}
    assert Forge(inside.data.with_name("alike")).attempt("import", export()).stderr == ""
    said = inside.attempt("import", first := export(), PATH=other_gzip).stderr
    assert f"up-1.tar.gz with SHA-256 {sha256(served['tar.gz'])} cannot be made here" in said
    assert "up-1.zip" not in said
    carried = export("--archives", "--since", first)
    assert inside.attempt("import", carried, PATH=other_gzip).stderr == ""
    with inside.serve(PATH=other_gzip) as site:
        assert {s: site.fetch(f"/up/archive/v1.{s}").content for s in served} == served
    assert files_of(export("--since", carried)) == ["SHA256SUMS", "manifest.json"]


def test_an_archive_with_export_subst_keeps_its_bytes_or_is_named(
    outside, inside, export, upstream
):
    files = {".gitattributes": "v export-subst", "v": "$Format:%D$"}
    upstream.set("refs/tags/v1", commit := upstream.commit(files=files))
    outside.run("add", upstream)
    with outside.serve(FORGE_KEPT_ARCHIVES_SIZE="0") as site:
        kept = site.fetch("/up/archive/v1.tar.gz").content
        site.fetch(f"/up/archive/{commit}.zip")
    upstream.commit()
    outside.run("sync")
    said = inside.attempt("import", export()).stderr
    assert (said.count("may get other bytes"), f"{commit}.zip" in said) == (1, True)
    with inside.serve() as site:
        assert site.fetch("/up/archive/v1.tar.gz").content == kept


def test_what_is_withdrawn_outside_goes_and_what_was_added_inside_stays(
    outside, inside, export, upstream, tmp_path
):
    upstream.set("refs/tags/v1", upstream.commit(files={"a": "a", "b": "b"}))
    outside.run("add", upstream, "--name", "acme/up", "--alias", "brief")
    urls = {name: f"https://github.com/acme/up/raw/v1/{name}" for name in "ab"}
    outside.run("pin", urls["a"], sha256(b"a"))
    inside.run("import", first := export())
    inside.run("pin", urls["b"], sha256(b"b"))
    inside.run("edit", "acme/up", "--alias", "ours")
    outside.run("unpin", urls["a"])
    moved = shutil.copytree(upstream.path, tmp_path / "moved.git")
    outside.run("edit", "acme/up", "--no-alias", "brief", "--name", "acme/new", "--upstream", moved)
    assert f"The pin of {urls['a']} has ended." in inside.run("import", export("--since", first))
    [mirror] = inside.mirrors().values()
    assert (mirror["name"], mirror["aliases"]) == ("acme/new", ["acme/up", "ours"])
    assert mirror["upstream"] == str(moved)
    assert [pin["url"] for pin in json.loads(inside.run("pin", "--list", "--json"))] == [urls["b"]]
    assert [path.name for path in inside.data.glob("files/??/*")] == [sha256(b"b")]
    inside.run("doctor")


def test_a_local_mirror_of_another_upstream_is_never_overwritten(outside, inside, export, host):
    for name in ("acme/a", "acme/b", "acme/c", "local"):
        host.project(name)
    for name in ("acme/a", "acme/b"):
        outside.run("add", f"{host.url}/{name}")
    outside.run("edit", "acme/b", "--alias", "acme/local")
    inside.run("add", f"{host.url}/local", "--name", "acme/a", "--alias", "acme/local")
    before = inside.served_refs("acme/a")
    said = inside.fail("import", export())
    assert "the mirror acme/a here is of another upstream" in said
    assert "its alias acme/local is left out" in said
    assert inside.served_refs("acme/a") == before
    assert [bool(each["imported_at"]) for each in inside.mirrors().values()] == [False, True]


def test_a_mirror_of_the_same_upstream_is_taken_over_and_loses_no_tip(
    outside, inside, export, host
):
    repo, host.password = host.project("acme/a"), "s3cret"
    only_inside, url = repo.commit("gone"), host.url.replace("//", "//me:s3cret@") + "/acme/a"
    inside.run("add", url, "--public")
    repo.delete("refs/heads/gone")
    outside.run("add", url, "--public")
    folder = export()
    inside.sql("UPDATE mirrors SET last_success_at = last_success_at + 100")
    assert "has been synced since" in inside.fail("import", folder)
    inside.sql("UPDATE mirrors SET last_success_at = 1")
    inside.run("import", folder)
    assert inside.served_refs("acme/a") == outside.served_refs("acme/a")
    assert f"refs/kept/{only_inside}" in inside.repository("acme/a").refs()
    assert not inside.files_holding("s3cret")
    inside.run("doctor")


def test_a_commit_forgotten_inside_stays_so(outside, inside, export, upstream):
    leak = upstream.commit("oops")
    outside.run("add", upstream)
    upstream.delete("refs/heads/oops")
    outside.run("sync")
    inside.run("import", export())
    inside.run("forget", "up", leak)
    upstream.commit()
    outside.run("sync")
    inside.run("import", export())
    assert not inside.repository("up").has(leak)
    inside.run("doctor")


def test_a_forgotten_tag_object_is_carried_in_without_its_commit(outside, inside, export, upstream):
    upstream.git("tag", "-a", "-m", "a leaked key", "v1", "main")
    tag = upstream.git("rev-parse", "v1")
    outside.run("add", upstream)
    inside.run("import", first := export())
    upstream.git("tag", "-f", "-a", "-m", "clean", "v1", "main")
    outside.run("sync")
    outside.run("forget", "up", tag)
    inside.run("import", export("--since", first))
    assert not inside.repository("up").has(tag)
    assert_alike(outside, inside)


def test_a_shallow_mirror_crosses_and_later_gains_its_history(outside, inside, export, tmp_path):
    whole = Repo(tmp_path / "whole.git")
    root, _ = whole.commit(), whole.commit()
    git("clone", "-q", "--bare", "--depth=1", f"file://{whole}", tmp_path / "up.git")
    outside.run("add", tmp_path / "up.git")
    inside.run("import", first := export())
    assert not inside.repository("up").has(root)
    Repo(tmp_path / "up.git").git("fetch", "-q", "--unshallow", f"file://{whole}")
    outside.run("sync")
    inside.run("import", export("--since", first))
    assert inside.repository("up").git("rev-list", "--count", "main") == "2"
    assert_alike(outside, inside)


def test_an_imported_mirror_can_be_exported_on_and_backed_up(
    outside, inside, export, upstream, tmp_path
):
    outside.run("add", upstream)
    inside.run("import", first := export())
    inside.run("backup", tmp_path / "backup")
    restored, third = Forge(tmp_path / "restored"), Forge(tmp_path / "third")
    restored.run("restore", tmp_path / "backup", "--sqlite")
    upstream.rewrite("main")
    outside.run("sync")
    restored.run("import", export("--since", first))
    restored.run("export", tmp_path / "onward")
    third.run("import", tmp_path / "onward")
    assert_alike(outside, third)


def test_one_damaged_mirror_keeps_no_other_from_crossing(outside, inside, upstream, tmp_path):
    for name in ("bad", "good"):
        outside.run("add", upstream, "--name", name)
    shutil.rmtree(outside.repository("bad").path / "objects/pack")
    assert "cannot export bad" in outside.fail("export", tmp_path / "out")
    run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path / "out")
    inside.run("import", tmp_path / "out")
    assert list(inside.mirrors()) == ["good"]
