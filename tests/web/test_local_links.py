"""Links and images at an upstream's address stay on this site if it holds what they name."""

from types import SimpleNamespace

import pytest

from tests.support.hosts import http_host
from tests.support.repos import LFS_POINTER, LINK, Repo

LIB = "https://github.com/acme/lib"
RAW = "https://raw.githubusercontent.com/acme/lib"
SECRET = "https://github.com/acme/secret"
PNG = b"\x89PNG\r\n\x1a\n\0"

# APP is the upstream of the mirror that has the text, and SHA a commit of acme/lib.
HELD = {
    "APP": "/apps/mine",
    "APP.git": "/apps/mine",
    "APP?tab=readme-ov-file#user-content-use": "/apps/mine#use",
    "APP/blob/main/guide.md?plain=1#L3": "/apps/mine/-/blob/main/guide.md?plain=1#L3",
    "APP/-/tree/main/docs?ref_type=heads": "/apps/mine/-/tree/main/docs?ref_type=heads",
    "APP/pull/1": "/apps/mine/-/merge_requests/1",
    "APP/issues/1#issuecomment-2": "/apps/mine/-/merge_requests/1#issuecomment-2",
    "APP/pull/1/files": "/apps/mine/pull/1/files",
    "APP/pulls": "/apps/mine/pulls",
    "APP/pulls/tester": "/apps/mine/pulls/tester",
    "APP/search?q=x": "/apps/mine/search?q=x",
    "APP/find/main": "/apps/mine/find/main",
    "APP/activity": "/apps/mine/activity",
    "http://www.GitHub.com/ACME/Lib/": "/acme/lib",
    f"{LIB}/blob/master/a%20b.png": "/acme/lib/-/blob/main/a%20b.png",
    f"{LIB}/tree/topic/x": "/acme/lib/-/tree/topic/x",
    f"{LIB}/blame/SHA/f": "/acme/lib/-/blame/SHA/f",
    f"{LIB}/commits/HEAD/f": "/acme/lib/-/commits/HEAD/f",
    f"{LIB}/commit/SHA": "/acme/lib/-/commit/SHA",
    f"{LIB}/commit/SHA.patch": "/acme/lib/commit/SHA.patch",
    f"{LIB}/compare/v1...topic/x": "/acme/lib/compare/v1...topic/x",
    f"{LIB}/branches/all": "/acme/lib/branches/all",
    f"{LIB}/releases": "/acme/lib/releases",
    f"{LIB}/releases/latest": "/acme/lib/releases/latest",
    f"{LIB}/releases/tag/v1": "/acme/lib/releases/tag/v1",
    f"{LIB}/archive/refs/tags/v1.tar.gz": "/acme/lib/archive/refs/tags/v1.tar.gz",
    f"{RAW}/refs/heads/main/f": "/acme/lib/-/raw/refs/heads/main/f",
    "https://codeload.github.com/acme/lib/zip/v1": "/acme/lib/zip/v1",
    "https://gitlab.com/acme/lib/-/tags/v1": "/acme/lib/-/tags/v1",
    "https://gitlab.com/acme/lib/-/releases/v1": "/acme/lib/releases/tag/v1",
    "https://gitlab.com/acme/lib/-/archive/v1/lib-v1.zip": "/acme/lib/-/archive/v1/lib-v1.zip",
    "https://gitlab.com/acme/lib/raw/main/f": "/acme/lib/-/raw/main/f",
}
NOT_HELD = [
    "APP/issues",
    "APP/issues/2",
    "APP/-/issues/1",
    "APP/pull/2",
    "APP/wiki",
    "APP/actions?query=branch%3Amain",
    "APP/-/pipelines",
    f"{LIB}/pulls",
    f"{LIB}/blob/gone/f",
    f"{LIB}/commit/{'e' * 40}",
    f"{LIB}/compare/v1...fork:main",
    f"{LIB}/releases/new",
    f"{LIB}/releases/download/v1/lib.whl",
    f"{LIB}/archive/v2.zip",
    f"{LIB}/tree/main/../../../../-/sign-in",
    f"{LIB}-other",
    f"{LIB}/blob/%FF/%00",
    f"{LIB}/releases/tag/%FF",
    "https://github.com/%FF/lib",
    f"{SECRET}/blob/main/f",
    "https://github.com/acme",
    "https://github.com/apps/mine",  # a mirror's name, but that mirror is of another host
    "https://travis-ci.org/acme/lib",
]
IMAGES = {
    "docs/logo.png": "/apps/mine/-/raw/main/docs/logo.png?ref_type=heads",
    "linked.png": "/apps/mine/-/raw/main/docs/logo.png?ref_type=heads",
    "../main/docs/logo.png": "/apps/mine/-/raw/main/docs/logo.png",
    "APP/raw/master/docs/logo.png": "/apps/mine/-/raw/main/docs/logo.png",
    f"{LIB}/blob/v1/a%20b.png?raw=true": "/acme/lib/-/raw/v1/a%20b.png",
    f"{RAW}/main/a%20b.png": "/acme/lib/-/raw/main/a%20b.png",
}
NO_IMAGES = ["gone.png", "lfs.png", "guide.md", "APP/workflows/CI/badge.svg", f"{RAW}/main/no.png"]
URLS = [*HELD, *NOT_HELD]


@pytest.fixture(scope="module")
def site(module_forge, tmp_path_factory):
    root = tmp_path_factory.mktemp("upstreams")
    lib = Repo(root / "lib.git")
    sha = lib.commit(files={"f": "f", "a b.png": PNG})
    lib.set("refs/tags/v1", sha)
    lib.commit("topic/x")
    lib.commit(files={"README.md": "[r](../../releases) [i](../../issues)"})
    module_forge.run("add", lib, "--name", "acme/lib")
    module_forge.run("add", lib, "--name", "acme/secret", "--private")
    with http_host(root) as host:
        home = f"{host.url}/group/sub/app"

        def filled(text):
            return text.replace("APP", home).replace("SHA", sha)

        texts = {
            "links.md": "\n".join(f"- [x]({url})" for url in URLS),
            "links.rst": "\n".join(f"- `x <{url}>`__" for url in URLS),
            "images.md": "\n".join(f"- ![x]({url})" for url in (*IMAGES, *NO_IMAGES)),
            "images.rst": "\n".join(f".. image:: {url}" for url in (*IMAGES, *NO_IMAGES)),
            "guide.md": f"[x]({SECRET}) ![x]({SECRET}/raw/main/a%20b.png)",
            "README.md": "top",
            ".github/README.md": "[r](../../../releases) [i](/../../issues) [l](../../../../app)",
            "docs/README.md": "docs",
        }
        files = {
            "docs/logo.png": PNG,
            "linked.png": (LINK, "docs/logo.png"),
            "lfs.png": LFS_POINTER,
        }
        app = Repo(root / "group/sub/app.git")
        app.commit(files=files | {name: filled(text) for name, text in texts.items()})
        app.commit("links", message=filled("Links\n\n" + "\n".join(URLS)))
        app.commit("secret", {".github/README.md": None}, message=f":tada: See {SECRET}")
        app.commit("emoji", message=":tada: See")
        app.commit("bare", {".github/README.md": None, "README.md": None})
        app.set("refs/pull/1/head", app.commit("topic"))
        module_forge.run("add", f"{home}.git", "--name", "apps/mine", "--pulls")
    with module_forge.serve() as server:
        yield SimpleNamespace(forge=module_forge, server=server, filled=filled)


def hrefs(page, selector=".document a"):
    return [link.get("href") for link in page.select(selector)]


@pytest.mark.parametrize(
    ("page", "selector"),
    [
        ("blob/main/links.md", ".document a"),
        ("blob/main/links.rst", ".document a"),
        ("commit/links", ".about pre a"),
    ],
)
def test_only_what_the_site_holds_is_linked_here(site, page, selector):
    found = hrefs(site.server.page(f"/apps/mine/-/{page}"), selector)
    expected = {url: site.filled(HELD.get(url, url)) for url in URLS}
    assert dict(zip(URLS, found, strict=True)) == expected


def test_each_of_those_links_works(site):
    for url in set(HELD.values()):
        site.server.fetch(site.filled(url), follow_redirects=True)


@pytest.mark.parametrize("name", ["images.md", "images.rst"])
def test_an_image_is_shown_if_the_site_has_it_and_else_is_a_label(site, name):
    page = site.server.page(f"/apps/mine/-/blob/main/{name}")
    assert [image["src"] for image in page.select(".document img")] == [*IMAGES.values()]
    assert len(page.select(".document .picture")) == len(NO_IMAGES)
    for url in IMAGES.values():
        assert site.server.fetch(url).content == PNG


def test_a_relative_link_may_leave_the_ref(site):
    issues = site.filled("APP/issues")
    assert hrefs(site.server.page("/apps/mine")) == ["/apps/mine/releases", issues, "/apps/mine"]
    assert hrefs(site.server.page("/acme/lib")) == ["/acme/lib/releases", None]  # of a folder


def test_the_readme_may_be_in_github_or_docs(site):
    trees = ("main", "secret", "bare", "main/docs")
    shown = [site.server.page(f"/apps/mine/-/tree/{each}").article.text.strip() for each in trees]
    assert shown == ["r i l", "top", "docs", "docs"]


def test_no_remembered_text_tells_of_a_private_mirror(site):
    def pages(**headers):
        urls = ("blob/main/guide.md", "branches/all?search=secret", "commit/secret")
        return [site.server.page(f"/apps/mine/-/{url}", headers=headers).main for url in urls]

    def ours(page):
        return page.select('[href^="/acme/secret"], [src^="/acme/secret"]')

    token = site.forge.run("token", "create", "reader", "--mirror", "acme/secret").strip()
    assert [len(ours(page)) for page in pages(Authorization=f"Bearer {token}")] == [2, 1, 1]
    for page in pages():
        assert not ours(page)
        assert SECRET in hrefs(page, "a")


def test_a_subject_shows_its_emoji(site):
    for page in ("commits/secret", "commit/secret", "branches/all", "blame/emoji/f"):
        assert "🎉 See" in site.server.page(f"/apps/mine/-/{page}").main.text
