"""Submodules in a folder, on a page of their own, and in a diff."""

import shutil
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from forge.config.settings import Settings
from forge.records.submodules import Submodule
from forge.store.finding import Finder
from forge.store.folder import open_store
from forge.store.submodules import mirrors_for_each
from tests.support.hosts import http_host
from tests.support.repos import SUBMODULE, Repo
from tests.support.whole import gitmodules

ABSENT = "1" * 40
HELD = ("near", "web", "scp", "ssh", "named", "skipped")


@pytest.fixture(scope="module")
def site(module_forge, tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    lib, secret, app = (Repo(root / f"team/{name}.git") for name in ("lib", "secret", "app"))
    first, second, hidden = lib.commit(), lib.commit(), secret.commit(message="Hidden")
    with http_host(root) as host:
        urls = {
            "near": "../lib.git",
            "web": f"{host.url}/Team/Lib/",
            "scp": "git@127.0.0.1:team/lib.git",
            "ssh": "ssh://git@127.0.0.1:2222/team/lib",
            "named": "../../libs/first",
            "behind": "../lib",
            "private": "../secret.git",
            "missing": "../missing.git",
            "odd": "https://h.example/\udcff%00/<b>",
            "script": "javascript:alert(1)",
            "skipped": "../lib.git",
        }
        text = gitmodules(urls) + "update = none\n"
        commits = dict.fromkeys([*urls, "undeclared"], first)
        commits |= {"behind": ABSENT, "private": hidden, "missing": hidden}
        app.commit(files={".gitmodules": text} | {p: (SUBMODULE, c) for p, c in commits.items()})
        changes = {"near": (SUBMODULE, second), "web": (SUBMODULE, ABSENT), "scp": None}
        app.commit("moved", changes | {"ssh": "now a file", "private": (SUBMODULE, ABSENT)})
        app.commit("malformed", {".gitmodules": text + "[oops"})
        app.commit("huge", {".gitmodules": text + "#" * 2**20})
        module_forge.run("add", f"{host.url}/team/app.git", "--name", "apps/app")
        module_forge.run("add", f"{host.url}/team/lib.git", "--name", "libs/first")
        module_forge.run("add", f"{host.url}/team/secret.git", "--name", "libs/hush", "--private")
    token = module_forge.run("token", "create", "reader", "--mirror", "libs/hush").strip()
    with module_forge.serve() as server:
        signed_in = {"Authorization": f"Bearer {token}"}
        yield SimpleNamespace(
            server=server, first=first, second=second, hidden=hidden, signed_in=signed_in
        )


def leading_away(page):
    links = {link.bdi.text: link["href"] for link in page.select("a.entry")}
    return {name: url for name, url in links.items() if not url.startswith("/apps/app/")}


def test_a_folder_links_each_to_its_commit_here(site):
    url = f"/libs/first/-/tree/{site.first}"
    assert leading_away(site.server.page("/apps/app")) == dict.fromkeys(HELD, url)
    site.server.fetch(url)


@pytest.mark.parametrize("name", HELD)
def test_its_own_page_does_too(site, name):
    button = site.server.page(f"/apps/app/-/tree/main/{name}").select_one(".empty .button")
    assert button["href"] == f"/libs/first/-/tree/{site.first}"


def test_its_page_says_what_is_lacking(site):
    def page(name):
        return site.server.page(f"/apps/app/-/tree/main/{name}").select_one(".empty")

    assert "does not have that commit" in page("behind").text
    assert page("behind").select_one(".button")["href"] == "/libs/first"
    assert "cannot be read from .gitmodules" in page("undeclared").text
    assert page("missing").a["href"].endswith("/team/missing.git")
    assert not page("odd").b
    assert [link["href"][:9] for link in page("script").select("a")] == ["/?search="]


def test_a_private_mirror_looks_like_none(site):
    pages = ("", "/-/tree/main/private", "/-/commit/main", "/-/commit/moved")
    for page in pages:
        assert "/libs/hush/-/" in site.server.fetch(f"/apps/app{page}", headers=site.signed_in).text
        assert "hush" not in site.server.fetch(f"/apps/app{page}").text
    private, missing = (
        str(site.server.page(f"/apps/app/-/tree/main/{name}").select_one(".empty"))
        for name in ("private", "missing")
    )
    assert private.replace("secret", "missing") == missing


@pytest.mark.parametrize("page", ["commit/moved", "compare/main...moved?view=parallel"])
def test_a_diff_links_the_commits_that_are_here(site, page):
    files = site.server.page(f"/apps/app/-/{page}").select(".changed")
    found = {file.h3.text: [link["href"] for link in file.select(".moved a")] for file in files}
    old, new = (f"/libs/first/-/commit/{each}" for each in (site.first, site.second))
    compared = f"/libs/first/-/compare/{site.first}..{site.second}"
    expected = {"near": [old, new, compared], "web": [old], "scp": [old], "ssh": [old]}
    assert found == expected | {"private": []}
    assert site.server.page(compared).select(".changed")


@pytest.mark.parametrize("branch", ["malformed", "huge"])
def test_an_unreadable_gitmodules_breaks_no_page(site, branch):
    assert leading_away(site.server.page(f"/apps/app/-/tree/{branch}")) == {}
    assert "cannot be read" in site.server.fetch(f"/apps/app/-/tree/{branch}/near").text
    site.server.fetch(f"/apps/app/-/compare/moved..{branch}")
    described = site.server.fetch(f"/api/v3/repos/apps/app/contents/near?ref={branch}").json()
    assert (described["type"], described["submodule_git_url"]) == ("submodule", "")


def test_a_damaged_mirror_of_it_breaks_no_page(server, shared, publish, upstream, tmp_path):
    name, app = publish(upstream), Repo(tmp_path / "app.git")
    link = (SUBMODULE, upstream.git("rev-parse", "main"))
    app.commit(files={".gitmodules": gitmodules({"lib": f"../../{name}"}), "lib": link})
    home = f"/{publish(app)}"
    assert server.page(home).select_one(".entry")["href"].startswith(f"/{name}/")
    shutil.rmtree(shared.repository(name).path)
    assert server.page(home).select_one(".entry")["href"].startswith(f"{home}/")
    shared.run("remove", name)


def test_hundreds_take_a_few_queries(site, module_forge):
    urls = [f"../m{number}.git" for number in range(1000)] + ["../lib.git"]
    submodules = [Submodule(url[3:], ABSENT, url) for url in urls]
    settings = Settings(module_forge.data, module_forge.database_url)
    with open_store(settings) as store, store.db.reading() as connection:
        finder, queries = Finder(connection, None), []
        [(app, _)] = finder.named(["apps", "app"])
        event.listen(connection, "before_cursor_execute", lambda *_: queries.append(1))
        found = mirrors_for_each(finder, app, app.options.upstream, submodules)
    assert [mirror.name for each in found.values() for mirror in each] == ["libs/first"]
    assert len(queries) <= 20
