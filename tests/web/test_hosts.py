"""`/HOST/PATH`. The mirrors are made from folders and then given their addresses, never synced."""

import gitlab
import pytest
from sqlalchemy import Engine, event

from forge.config.settings import load_settings
from forge.store.finding import Finder
from forge.store.folder import open_store
from tests.support.repos import Repo, git

# By name: the upstream's address, or None to stay a folder's mirror, and further options.
MIRRORS = {
    "acme/lib": ["https://github.com/acme/lib"],
    "lab-lib": ["https://gitlab.com/acme/lib.git"],
    "deep": ["https://gitlab.com/acme/lib/deep"],
    "ported": ["https://git.example.org:8443/acme/lib"],
    "over-ssh": ["ssh://git@git.example.org:2222/team/app.git", "--public"],
    "scp": ["git@github.com:Acme/Tool.git", "--public"],
    "intranet": ["http://intranet/team/My%20App"],
    "secret": ["https://gitlab.com/acme/secret", "--private"],
    "closed": ["https://github.com/acme/closed", "--private"],
    "github.com/acme/named": ["https://example.org/elsewhere"],
    "outranked": ["https://github.com/acme/named"],
    "acme/local": [None],
    "acme/lib/zip": [None],
    "acme/tool": [None],
}
UPSTREAM_IDS = {"lab-lib": 1, "ported": 1, "deep": 4242, "secret": 77}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("hosts") / "up.git")
    repo.git("tag", "v1.0", repo.commit(files={"a b/f": "one\n"}))
    repo.set("refs/pull/7/head", repo.commit("topic/x", {"a b/f": "two\n"}))
    return repo


@pytest.fixture(scope="module")
def site(module_forge, repo):
    for name, (address, *options) in MIRRORS.items():
        pulls = ["--pulls", "--api", "none"] if name == "acme/lib" else []
        module_forge.run("add", repo, "--name", name, *pulls)
        if address:
            module_forge.run("edit", name, "--upstream", address, *options)
    for name, number in UPSTREAM_IDS.items():
        module_forge.sql("UPDATE mirrors SET upstream_id = ? WHERE name = ?", number, name)
    with module_forge.serve() as server:
        yield server


def found(site, path, **options):
    """The name of the mirror that answers."""
    response = site.get(f"{path}/tags", **options)
    return response.headers.get("Location", "").removesuffix("/-/tags").lstrip("/") or None


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/github.com/acme/lib", "acme/lib"),
        ("/WWW.GitHub.com:443/ACME/Lib.git", "acme/lib"),
        ("/gitlab.com/acme/lib", "lab-lib"),
        ("/gitlab.com/acme/lib/deep.git", "deep"),
        ("/git.example.org:8443/acme/lib", "ported"),
        ("/git.example.org/acme/lib", None),
        ("/github.com:8443/acme/lib", None),
        ("/git.example.org/team/app", "over-ssh"),
        ("/git.example.org:2222/team/app", "over-ssh"),
        ("/github.com:acme/lib.git", "acme/lib"),
        ("/intranet/team/My%20App", "intranet"),
        # An SSH address says nothing of the port of a web upstream.
        ("/git.example.org:acme/lib.git", "ported"),
        ("/git.example.org:/acme/lib.git", "ported"),
        ("/git@git.example.org:2222/acme/lib.git", "ported"),
        ("/me@github.com/acme/lib", "acme/lib"),
        ("/intranet:team/My%20App", "intranet"),
        ("/git@gitlab.com/acme/secret", None),
        # A name comes before an upstream, and that before a folder's mirror.
        ("/github.com/acme/named", "github.com/acme/named"),
        ("/www.github.com/acme/named", "github.com/acme/named"),
        ("/github.com/acme/tool", "scp"),
        ("/gitlab.com/acme/tool", "acme/tool"),
        ("/localhost:81/acme/local", "acme/local"),
        ("/owner/acme/local", None),
        ("/codeberg.org/acme/lib", None),
        ("/github.com/acme", None),
    ],
)
def test_which_mirror_an_address_finds(site, path, name):
    assert found(site, path) == name


@pytest.mark.parametrize(
    ("path", "same_as"),
    [
        ("/github.com/acme/lib/archive/v1.0.tar.gz", "/acme/lib/archive/v1.0.tar.gz"),
        ("/gitlab.com/acme/lib/-/archive/v1.0/x.zip", "/lab-lib/-/archive/v1.0/x.zip"),
        ("/codeload.github.com/acme/lib/tar.gz/refs/tags/v1.0", "/acme/lib/archive/v1.0.tar.gz"),
        ("/codeload.github.com/acme/lib/legacy.zip/v1.0", "/acme/lib/zipball/v1.0"),
        ("/github.com/acme/lib/commit/v1.0.patch", "/acme/lib/commit/v1.0.patch"),
        ("/patch-diff.githubusercontent.com/raw/acme/lib/pull/7.patch", "/acme/lib/pull/7.patch"),
        ("/raw.githubusercontent.com/acme/lib/v1.0/a%20b/f", "/acme/lib/-/raw/main/a%20b/f"),
        (
            "/raw.githubusercontent.com/acme/local/refs/heads/topic/x/a%20b/f",
            "/acme/lib/-/raw/topic/x/a%20b/f",
        ),
        ("/api.github.com/repos/acme/lib/tarball/v1.0", "/acme/lib/tarball/v1.0"),
        (
            "/gitlab.com/api/v4/projects/acme%2Flib/repository/archive.zip?sha=v1.0",
            "/api/v4/projects/lab-lib/repository/archive.zip?sha=v1.0",
        ),
    ],
)
def test_a_hosts_address_gives_the_same_bytes(site, path, same_as):
    expected = site.fetch(same_as, follow_redirects=True).content
    assert site.fetch(path, follow_redirects=True).content == expected


def test_a_nested_mirror_keeps_its_addresses_and_leaves_the_rest(site):
    assert found(site, "/acme/lib/zip") == "acme/lib/zip"
    assert "acme/lib/zip" in site.page("/acme/lib/zip").title.text
    archive = site.fetch("/acme/lib/archive/v1.0.zip").content
    assert site.fetch("/acme/lib/zip/v1.0").content == archive


@pytest.mark.parametrize("url", ["https://github.com/acme/lib.git", "https://gitlab.com/acme/lib"])
def test_one_rule_serves_every_clone(site, repo, tmp_path, url):
    rule = f"url.{site.url.rstrip('/')}/.insteadOf=https://"
    git("-c", rule, "clone", "-q", "--bare", url, tmp_path / "c", GIT_ALLOW_PROTOCOL="http")
    assert Repo(tmp_path / "c").branches_and_tags() == repo.branches_and_tags()


@pytest.mark.parametrize(
    ("path", "private", "missing"),
    [
        ("/gitlab.com/acme/{}/-/tags", "secret", "secrex"),
        ("/gitlab.com/acme/{}.git/info/refs?service=git-upload-pack", "secret", "secrex"),
        ("/gitlab.com/api/v4/projects/acme%2F{}", "secret", "secrex"),
        ("/gitlab.com/api/v4/projects/{}", "77", "78"),
        ("/gitlab.com/api/v4/projects/{}", "2000000008", "2000000099"),
        ("/codeload.github.com/acme/{}/zip/v1.0", "closed", "closex"),
        ("/api.github.com/repos/acme/{}", "closed", "closex"),
    ],
)
def test_a_private_mirror_looks_like_a_missing_one(site, token, path, private, missing):
    one, other = (site.get(path.format(name)) for name in (private, missing))
    assert one.status_code == other.status_code >= 400
    assert one.text.replace(private, missing) == other.text
    site.fetch(path.format(private), headers={"Private-Token": token})


@pytest.fixture(scope="module")
def token(module_forge, site):
    return module_forge.run("token", "create", "tester", "--all").strip()


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/api/v4/projects/1", "acme/lib"),
        ("/gitlab.com/api/v4/projects/1", "lab-lib"),
        ("/git.example.org:8443/api/v4/projects/1", "ported"),
        ("/gitlab.com/api/v4/projects/2", None),
        ("/git.example.org/api/v4/projects/4242", None),
        ("/api/v4/projects/gitlab.com%2Facme%2Flib", "lab-lib"),
    ],
)
def test_below_a_host_a_number_is_the_hosts_own(site, path, name):
    home = site.get(path).json().get("web_url")
    assert home == (name and f"{site.url.rstrip('/')}/{name}")


@pytest.mark.parametrize("path", ["/-/project/4242", "/gitlab.com/-/project/4242"])
def test_an_upload_by_number_is_looked_for_in_that_mirror(site, path):
    page = site.page(f"{path}/uploads/{'a' * 32}/file.zip", 404)
    assert page.select_one("a[href='/deep']")


@pytest.mark.parametrize(
    ("host", "path"), [("gitlab.com", "acme/lib/deep"), ("git.example.org", "team/app")]
)
def test_a_gitlab_client_stays_below_its_host(site, host, path):
    """The client goes on with the id that it is given. The second mirror's own is unknown."""
    client = gitlab.Gitlab(f"{site.url.rstrip('/')}/{host}")
    client.session.trust_env = False
    project = client.projects.get(path)
    assert project.path_with_namespace == path
    branches = project.branches.list(per_page=1, get_all=True)
    assert sorted(branch.name for branch in branches) == ["main", "topic/x"]
    assert project.commits.get("main").project_id == project.id
    for listed in client.projects.list(get_all=True):
        assert client.projects.get(listed.id).web_url == listed.web_url


@pytest.mark.parametrize("root", ["/api.github.com", "/github.com/api/v3"])
def test_githubs_api_links_stay_below_its_host(site, root):
    first = site.fetch(f"{root}/repos/acme/tool/branches?per_page=1")
    assert f"{root}/repos/acme/tool/" in first.links["next"]["url"]
    assert site.fetch(first.links["next"]["url"]).json()[0]["name"] == "topic/x"


def test_a_name_takes_one_query(module_forge, site, monkeypatch):
    monkeypatch.setenv("FORGE_DATABASE_URL", module_forge.database_url)
    statements = []

    def note(_connection, _cursor, statement, parameters, *_):
        statements.append((statement, parameters))

    with open_store(load_settings(module_forge.data, {})) as store, store.db.reading() as reader:
        event.listen(Engine, "before_cursor_execute", note)
        try:
            next(Finder(reader, None).anywhere(["acme", "lib", "-", "tags"]))
            assert len(statements) == 1
            next(Finder(reader, None).anywhere(["gitlab.com", "acme", "lib"]))
            assert len(statements) == 3
        finally:
            event.remove(Engine, "before_cursor_execute", note)
    if not module_forge.database_url:
        for statement, parameters in statements:
            plan = module_forge.sql(f"EXPLAIN QUERY PLAN {statement}", *parameters)
            assert not [step for *_, step in plan if step.startswith("SCAN")]
