"""Pages offer the archive with submodules, and what they say an archive lacks is true."""

import itertools
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.lfs_host import TRACK_BIN, lfs_host
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import SUBMODULE
from tests.support.site import text_of
from tests.support.submodules import point
from tests.support.unpack import SUFFIXES, files_of
from tests.support.whole import gitmodules

CONTENT = b"\0weights"
PAGES = {
    "": ".download",
    "/-/tree/main/deps": ".download",
    "/-/branches/all?search=main": ".download",
    "/-/tags": ".download",
    "/-/tags/v1": "#download",
    "/-/releases/v1": ".assets",
}


@pytest.fixture(scope="module")
def site(module_forge, tmp_path_factory):
    with lfs_host(tmp_path_factory.mktemp("host")) as host, GitHubReleases() as releases:
        app = host.repo("team/app")
        app.commit("plain")
        model = {".gitattributes": TRACK_BIN, "model.bin": host.add("team/inner", CONTENT)}
        inner = host.repo("team/inner").commit(files=model)
        files = {
            ".gitattributes": TRACK_BIN,
            ".gitmodules": gitmodules({"deps/lib": "../lib.git"}),
            "deps/lib": (SUBMODULE, host.repo("team/lib").commit()),
            "deps/model.bin": host.add("team/app", CONTENT),
        }
        app.set("refs/tags/v1", commit := app.commit(files=files))
        app.set("refs/tags/v0", point(app, {"lib": ("../inner.git", inner)}, "inner", parents=[]))
        releases.release("v1", {})
        module_forge.run("add", f"{host.url}/team/app.git", *releases.options)
        with module_forge.serve() as server:
            yield SimpleNamespace(server=server, commit=commit)


@pytest.fixture(scope="module", params=itertools.product((False, True), repeat=2), ids=str)
def options(request, site, module_forge):
    submodules, lfs = request.param
    flags = f"--{'' if submodules else 'no-'}submodules", f"--{'' if lfs else 'no-'}lfs"
    module_forge.run("edit", "team/app", *flags)
    module_forge.run("sync", "team/app")
    return SimpleNamespace(submodules=submodules, lfs=lfs)


def offered(site, page):
    """The archives' addresses, and the notes."""
    box = site.server.page(f"/team/app{page}").select_one(PAGES[page])
    notes = " ".join(map(text_of, box.select(".omission")))
    return [link["href"] for link in box.select("a[href*='/archive/']")], notes


@pytest.mark.parametrize("page", PAGES)
def test_submodules_are_offered_in_each_format_or_the_option_is_named(site, options, page):
    urls, notes = offered(site, page)
    whole = [urlsplit(url) for url in urls if "submodules" in url]
    assert ("bring them with --submodules" in notes) != options.submodules
    assert [url.path.rpartition("/")[2].partition(".")[2] for url in whole] == (
        [*SUFFIXES] if options.submodules else []
    )
    for url in whole:
        assert parse_qsl(url.query)[-2:] == [("submodules", "1"), ("commit", site.commit)]
    for url in urls:
        assert ("deps/lib/f" in files_of(site.server.fetch(url).content)) == ("submodules" in url)


@pytest.mark.parametrize("page", PAGES)
def test_a_note_tells_of_each_archive_with_pointers(site, options, page):
    urls, notes = offered(site, page)
    files = {url: files_of(site.server.fetch(url).content) for url in urls}
    with_pointers = [url for url in urls if files[url]["deps/model.bin"] != ("file", CONTENT)]
    as_on_github = [url for url in urls if "/-/archive/" not in url]
    assert with_pointers == (as_on_github if options.lfs else urls)
    assert ("bring them with --lfs" in notes) != options.lfs
    assert ("as on GitHub hold only the pointers" in notes) == bool(options.lfs and as_on_github)
    for url in as_on_github if options.lfs else ():
        content = site.server.fetch(url.replace("?", "?include_lfs_blobs=true&")).content
        assert files_of(content)["deps/model.bin"] == ("file", CONTENT)


def test_a_commit_with_neither_has_the_plain_menu(site, options):
    menu = site.server.page("/team/app/-/tree/plain").select_one(".download .items")
    assert text_of(menu) == "Download source code zip tar.gz tar.bz2 tar"


@pytest.mark.parametrize("page", ["tree/inner", "tags/v0"])
def test_a_note_tells_of_pointers_that_only_a_submodule_has(site, options, page):
    box = site.server.page(f"/team/app/-/{page}").select_one(".download, #download")
    has_pointers = False
    if link := box.select_one("a[href*='submodules=1']"):
        files = files_of(site.server.fetch(link["href"]).content)
        has_pointers = files["lib/model.bin"] != ("file", CONTENT)
    assert has_pointers == (options.submodules and not options.lfs)
    assert ("If a submodule has Git LFS files" in text_of(box)) == has_pointers
