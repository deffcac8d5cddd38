import re

import pytest
from bs4 import BeautifulSoup

from tests.support.repos import LFS_POINTER, LINK, SUBMODULE, Repo
from tests.support.site import text_of
from tests.support.unpack import files_of

CHINESE = "# 这是一个用简体中文写成的注释，用来测试编码。\n"
JAPANESE = "// これは日本語で書かれたコメントです。文字コードを調べます。\n"
RUSSIAN = "# Это комментарий на русском языке для проверки кодировки.\n"
FILES = {
    "README.md": "# Title\n\n[guide](docs/guide.rst#usage) ![logo](docs/logo.svg)\n",
    "docs/guide.rst": "Guide\n=====\n\nUsage\n-----\n\n`Back <../README.md>`_\n\n"
    ".. image:: /docs/logo.svg\n",
    "docs/logo.svg": '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>',
    "docs/page.html": "<script>alert(1)</script>",
    "code.py": '\n\ndef f():\r\n    """a\n\x0cb"""\n    return "<b>"',
    "trojan.py": 'if role != "user\u202e \u2066# admin\u2069 \u2066":\n',
    "latin1.txt": "Café crème, naïve\n".encode("latin-1"),
    "gbk.txt": CHINESE.encode("gbk"),
    "sjis.txt": JAPANESE.encode("shift_jis"),
    "cp1251.txt": RUSSIAN.encode("cp1251"),
    "utf16.txt": "wide 文\r\n".encode("utf-16"),
    "binary.dat": b"\0\1\2",
    "empty": "",
    "notes~": "a backup\n",
    "model.bin": LFS_POINTER,
    "docs/up": (LINK, "../code.py"),
    "outside": (LINK, "/etc/hostname"),
    "sub": (SUBMODULE, "2" * 40),
    ".gitmodules": '[submodule "s"]\n\tpath = sub\n\turl = https://h.example/o/lib.git\n',
    "huge.txt": "0123456789\n" * 200_000,
    "many-lines.txt": "x\n" * 20_001,
    "long-line.js": "y" * 6000,
    "odd/new\nline?#%.txt": "odd\n",
    "odd/caf\udce9/-/x": "deep\n",
    **{f"wide/{n:04}": "" for n in range(1001)},
}
TOP = "/browse/-"


@pytest.fixture(scope="module", autouse=True)
def repo(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("browse") / "browse.git")
    repo.commit(files=FILES)
    repo.commit("feature/x", {"code.py": FILES["code.py"] + "\nmore = 1\n"}, message="Add more")
    shared.run("add", repo)
    return repo


def lines_of(page):
    return [row.select("td")[-1].text for row in page.select(".code tr")]


def test_the_home_has_files_readme_clone_address_and_downloads(server):
    page = server.page("/browse")
    entries = [text_of(link) for link in page.select(".entry")]
    assert entries[:5] == ["docs/", "odd/", "sub @ 22222222", "wide/", ".gitmodules"]
    assert page.select_one(".document h1").text == "Title"
    assert page.select_one(".clone input")["value"] == f"{server.url}/browse.git"
    assert len(page.select(".download a")) == 4
    assert len(page.select(".download .omission")) == 2


def test_a_folder_downloads_alone_and_is_paged(server):
    link = server.page(f"{TOP}/tree/feature/x/docs").select_one(".download a")["href"]
    assert {path.split("/")[0] for path in files_of(server.fetch(link).content)} == {"docs"}
    last = server.page(server.page(f"{TOP}/tree/main/wide").select_one("a[rel=next]")["href"])
    assert [link.text for link in last.select(".entry")] == ["..", "1000"]


def test_odd_paths_lead_from_the_listing_to_their_content(server):
    folder, file = (
        link["href"] for link in server.page(f"{TOP}/tree/main/odd").select(".entry")[1:]
    )
    assert lines_of(server.page(file)) == ["odd"]
    for _ in range(2):
        folder = server.page(folder).select(".entry")[-1]["href"]
    assert lines_of(server.page(folder)) == ["deep"]


def test_a_tilde_in_a_path_is_no_step_back(server):
    assert server.fetch(f"{TOP}/raw/HEAD/notes~").text == "a backup\n"


def test_code_is_highlighted_line_for_line(server):
    page = server.page(f"{TOP}/blob/main/code.py")
    assert lines_of(page) == ["", "", "def f():", '    """a', 'U+000Cb"""', '    return "<b>"']
    assert page.select_one("#L3 .k").text == "def"
    assert page.select_one("#L3 a")["href"] == "#L3"


def test_bidirectional_controls_are_shown_with_a_warning(server):
    for view in ("blob", "blame"):
        page = server.page(f"{TOP}/{view}/main/trojan.py")
        assert "bidirectional" in page.select_one(".notice").text
        assert [each.text for each in page.select(".control")][:2] == ["U+202E", "U+2066"]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("latin1.txt", "Café crème, naïve"),
        ("gbk.txt", CHINESE.strip()),
        ("sjis.txt", JAPANESE.strip()),
        ("cp1251.txt", RUSSIAN.strip()),
        ("utf16.txt", "wide 文"),
    ],
)
def test_legacy_encodings_are_read(server, name, line):
    page = server.page(f"{TOP}/blob/main/{name}")
    assert lines_of(page) == [line]
    assert "read as" in page.select_one(".file header").text


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("binary.dat", "This is a binary file. Open the raw file"),
        ("empty", "This file is empty."),
        ("model.bin", "This file (3.0 MiB) is stored with Git LFS."),
        ("docs/up", "A symbolic link to ../code.py"),
        ("outside", "/etc/hostname (which is not in this commit)"),
        ("sub", f"at this commit: {'2' * 40} https://h.example/o/lib.git"),
        ("huge.txt", "too large to show. Open the raw file"),
        ("many-lines.txt", "too long lines to be shown whole. Open the raw file"),
        ("long-line.js", "too long lines to be shown whole. Open the raw file"),
    ],
)
@pytest.mark.parametrize("view", ["blob", "tree", "blame"])
def test_special_files_get_a_sensible_view(server, view, path, said):
    html = server.fetch(f"{TOP}/{view}/main/{path}", follow_redirects=True).text
    without_lines = re.sub(r'(?s)<table class="code[" ].*?</table>', "", html)  # slow to parse
    assert said in text_of(BeautifulSoup(without_lines, "html.parser"))


def test_relative_links_and_images_stay_on_their_ref(server):
    readme = server.page(f"{TOP}/tree/feature/x").select_one(".document")
    assert readme.a["href"] == f"{TOP}/blob/feature/x/docs/guide.rst?ref_type=heads#usage"
    guide = server.page(readme.a["href"]).select_one(".document")
    assert guide.select_one("#usage")
    assert guide.a["href"] == f"{TOP}/blob/feature/x/README.md?ref_type=heads"
    assert guide.img["src"] == readme.img["src"]
    assert server.fetch(guide.img["src"]).text == FILES["docs/logo.svg"]
    assert lines_of(server.page(f"{TOP}/blob/main/README.md?plain=1"))[0] == "# Title"


@pytest.mark.parametrize(
    ("path", "content_type", "is_download"),
    [
        ("docs/page.html", "text/plain; charset=utf-8", False),
        ("docs/logo.svg", "image/svg+xml", True),
        ("binary.dat", "application/octet-stream", True),
        ("huge.txt", "text/plain; charset=utf-8", False),
    ],
)
def test_a_raw_file_is_exact_resumable_and_never_a_page(server, path, content_type, is_download):
    url, expected = f"{TOP}/raw/main/{path}", FILES[path]
    response = server.fetch(url)
    assert response.content == (expected if isinstance(expected, bytes) else expected.encode())
    assert response.headers["Content-Type"] == content_type
    assert ("Content-Disposition" in response.headers) == is_download
    assert response.headers["Content-Security-Policy"].endswith("sandbox")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert server.fetch(url, 206, headers={"Range": "bytes=1-"}).content == response.content[1:]
    server.fetch(url, 416, headers={"Range": "bytes=9999999-"})
    server.fetch(url, 304, headers={"If-None-Match": response.headers["ETag"]})
    assert server.head(url).headers["Content-Length"] == str(len(response.content))


def test_a_readme_that_is_a_link_is_followed(server, publish, upstream):
    upstream.commit(files={"README.md": (LINK, "docs/real.md"), "docs/real.md": "# Real\n"})
    assert server.page(f"/{publish(upstream)}").select_one(".document h1").text == "Real"


def test_githubs_raw_argument_gives_the_file(server):
    response = server.fetch("/browse/blob/main/binary.dat?raw=true", follow_redirects=True)
    assert response.content == FILES["binary.dat"]


def test_blame_names_each_lines_commit(server, repo):
    groups = server.page(f"{TOP}/blame/feature/x/code.py").select(".blame")
    assert [(each.a.text, len(lines_of(each))) for each in groups] == [
        ("Commit 1", 5),
        ("Add more", 2),
    ]
    assert groups[1].a["href"] == f"{TOP}/commit/{repo.git('rev-parse', 'feature/x')}"


def test_the_switcher_searches_on_the_server_and_keeps_the_path(server):
    found = server.page(f"{TOP}/refs?search=feat&view=blame&path=code.py").select(".matches a")
    assert [link["href"] for link in found] == [f"{TOP}/blame/feature/x/code.py?ref_type=heads"]


@pytest.mark.parametrize(
    ("github", "ours"),
    [
        ("tree/feature/x/docs", "tree/feature/x/docs"),
        ("blob/main/README.md?plain=1", "blob/main/README.md?plain=1"),
        ("blame/main/code.py", "blame/main/code.py"),
        ("commits", "commits"),
        ("commits/main.atom", "commits/main?format=atom"),
        ("commit/main", "commit/main"),
        ("compare/main...feature/x", "compare/main...feature/x"),
        ("branches/stale", "branches/stale"),
        ("branches/all?query=x", "branches/all?search=x"),
        ("releases", "tags"),
        ("tags.atom", "tags?format=atom"),
    ],
)
def test_githubs_page_addresses_lead_to_ours(server, github, ours):
    assert server.fetch(f"/browse/{github}", 302).headers["Location"] == f"{TOP}/{ours}"
    server.fetch(f"{TOP}/{ours}")


@pytest.mark.parametrize("view", ["tree", "blob", "raw", "blame", "commits"])
@pytest.mark.parametrize(
    "path", ["nope/x", "main/nope", "main/code.py/x", "main/%2E%2E/x", "main/*"]
)
def test_what_is_not_there_is_404(server, view, path):
    server.fetch(f"{TOP}/{view}/{path}", 404)
