"""Each kind of page passes axe-core, fits its window, and loads nothing from another host."""

import itertools

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support.effort import scaled
from tests.support.github_api import GitHubApi
from tests.support.reference_pulls import add_reference_pulls
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import SUBMODULE, Repo
from tests.support.troubles import make_troubles

README = """\
# Title :rocket:

[![Build](https://badges.example.org/build.svg)](https://ci.example.org/) ![](logo.svg)

Some text with a [link](src/a.py) and `code`.[^1]

- [x] done
- [ ] to do

| Name | Value |
|---|---|
| a | a cell that is much too wide for a telephone: 0123456789_0123456789_0123456789_0123456789 |

```python
def a_line_that_is_much_too_wide_for_a_telephone(first, second, third): return "text"  # why
```

[^1]: A footnote.
"""
FILES = {
    "README.md": README,
    "guide.rst": "Guide\n=====\n\n.. note:: Read `this <README.md>`_.\n",
    "logo.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>',
    "src/a.py": 'import os\n\n\ndef f():\n    return "text", 1  # a comment\n',
    "binary": b"\0",
    "sub": (SUBMODULE, "2" * 40),
}
CODE = ["", "/-/tree/main/src", "/-/tree/main/sub", "/-/refs", "/-/find_file/main?search=a"]
CODE += [f"/-/blob/main/{path}" for path in ("src/a.py#L4", "guide.rst", "logo.svg", "binary")]
CODE += ["/-/blame/main/src/a.py", "/-/commits/main?author=Tester&bogus=1", "/-/commit/main"]
CODE += [
    "/-/compare",
    "/-/compare/v1...main",
    "/-/commit/main?view=parallel",
    "/-/search",
    "/-/search?search=text",
]
REFS = ["/-/branches", "/-/branches/all", "/-/branches/deleted", "/-/branches/all?search=nothing"]
REFS += ["/-/tags", "/-/tags/v1", "/-/releases", "/-/releases/v1", "/-/history", "/-/tree/gone"]
PULLS = ["", "/6222", "/6222/commits", "/6222/diffs", "/6523"]
SUBMODULES = ["", "/-/tree/main/gone", "/-/commit/main?path=whole", "/-/tags/v1"]
PAGES = [
    *("/", "/acme", "/-/sign-in", "/missing"),
    *(f"/acme/up{page}" for page in CODE + REFS),
    *(f"/acme/docs/-/merge_requests{page}" for page in PULLS),
    *(f"/team/holes{page}" for page in SUBMODULES),
]
STATUS = ["/-/status", "/-/status?list=misses"]
MENUS_OFF_THE_SCREEN = """[...document.querySelectorAll("details.menu")].filter((menu) => {
  menu.open = true;
  const { left, right } = menu.querySelector(".items").getBoundingClientRect();
  menu.open = false;
  return left < 0 || right > innerWidth;
}).map((menu) => menu.querySelector("summary").textContent)"""
LOOKS = scaled(
    [(1280, "light", "en"), (375, "dark", "zh-CN")],
    [*itertools.product((1280, 375), ("light", "dark"), ("en", "zh-CN"))],
)


@pytest.fixture(scope="module")
def operator(module_forge, tmp_path_factory):
    return {"Private-Token": make_troubles(module_forge, tmp_path_factory.mktemp("troubles"))}


@pytest.fixture(scope="module")
def server(module_forge, operator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    code, docs = Repo(folder / "up.git"), Repo(folder / "docs.git")
    code.git("tag", "-a", "-m", "The first version", "v1", code.commit(files=FILES))
    code.commit(files={"src/a.py": FILES["src/a.py"].replace("1", "2")})
    code.commit("gone")
    code.commit("rewritten")
    docs.commit()
    with GitHubReleases() as host:
        host.release("v1", {"up-1.tar.gz": b"asset"}, body="## Changes\n\n- See [this](README.md)")
        module_forge.run("add", code, "--name", "acme/up", *host.options, "--assets", "*")
        code.delete("refs/heads/gone")
        code.rewrite("rewritten")
        module_forge.run("sync", "acme/up")
    with GitHubApi(docs) as api:
        add_reference_pulls(api)
        options = (*api.options, "--api-token-env", "TOKEN")
        module_forge.run("add", docs, "--name", "acme/docs", *options, TOKEN="secret")
    with module_forge.serve() as server:
        server.fetch("/acme/up/archive/refs/tags/v1.tar.gz")  # so that its checksum is shown
        yield server


@pytest.mark.parametrize(("width", "scheme", "locale"), LOOKS)
def test_no_page_has_a_serious_finding(visit, server, operator, width, scheme, locale):
    page = visit("/", viewport={"width": width, "height": 800}, color_scheme=scheme, locale=locale)
    requested, findings, axe = [], [], Axe()
    page.on("request", lambda request: requested.append(request.url))
    sync = server.page("/acme/up/-/history").select_one("a[href*='/history/']")["href"]
    for url in (*PAGES, sync, *STATUS):
        page.set_extra_http_headers(operator if url in STATUS else {})
        status = page.goto(url).status
        assert status == (404 if url.endswith(("missing", "tree/gone")) else 200), url
        page.evaluate("document.querySelector('details.gaps')?.setAttribute('open', '')")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, url
        assert page.evaluate(MENUS_OFF_THE_SCREEN) == [], url
        # Or Back would show a later search in the box than the list has.
        assert not page.locator("form:not([method=post], [autocomplete=off])").count(), url
        findings += [
            (url, violation["id"], violation["nodes"][0]["html"][:150])
            for violation in axe.run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
        ]
    assert not findings, "\n".join(map(str, findings))
    assert [url for url in requested if not url.startswith(server.url)] == []
