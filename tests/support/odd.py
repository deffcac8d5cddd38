"""An upstream of legal but awkward things. Each branch's file WHICH holds the branch's name."""

from tests.support.repos import APRIL_2023, LINK, PROGRAM, SUBMODULE, Repo

LONG_PATH = f"{'d' * 120}/{'f' * 140}"
FILES = {
    "numbers.txt": "".join(f"{n}\n" for n in range(1, 50001)),
    "WHICH": "main\n",
    LONG_PATH: "deep\n",
    "n" * 101: "a long name\n",
    "docs/文档/说明.txt": "你好\n",
    "docs/a b#c%d?.txt": "spaced\n",
    "tests/skipped.txt": "hidden\n",
    "README.md": "# Odd\n\n<script>alert(1)</script>\n",
    "run.sh": (PROGRAM, "#!/bin/sh\n"),
    "win.bat": "one\ntwo\n",
    "VERSION": "$Format:%H$\n",
    ".gitattributes": "/tests export-ignore\nVERSION export-subst\n*.bat text eol=crlf\n",
    "empty": "",
    "link": (LINK, "numbers.txt"),
    "vendor/sub": (SUBMODULE, "1" * 40),
}
_NAMES = [
    *("gh/dev-5/8/orig", "gh/dev-5/8/base", "ci/docker-ubuntu-14.04", "a#1", "1%1.0", "a+b"),
    *("a%2Fb", "a/b", 'a"b', "a&b=c", "x", "x.json", "x.zip", "x.tar", "Fix", "fix"),
    *("功能/登录", "тест", "under_score", "underXscore", "<b>bold</b>", "both", "u", "caf\udce9"),
]
_RAW_COMMITS = {
    "latin1": (
        b"Ren\xe9 <r@example.org> 1682596800 +0200",
        b"encoding ISO-8859-1\n",
        b"Caf\xe9 fix",
    ),
    "gbk": (
        b"\xd5\xc5\xc8\xfd <z@example.org> 1682596800 +0800",
        b"encoding GBK\n",
        b"\xd0\xde\xb8\xb4",
    ),
    "unknown-encoding": (
        b"Ren\xe9 <r@example.org> 1682596800 +0000",
        b"encoding no-such\n",
        b"Caf\xe9",
    ),
    "epoch": (b"Ada <a@example.org> 0 +0000", b"", b"At time zero"),
    "far-future": (b"Ada <a@example.org> 253402300800 +0000", b"", b"In the year 10000"),
    "bad-zone": (b"Ada <a@example.org> 1682596800 +051800", b"", b"A zone with six digits"),
    "no-message": (b"Ada <a@example.org> 1682596800 +0000", b"", b""),
}
MARKUP = 'Update on "<img src=x onerror=alert(1)>" {{7*7}}'
BRANCHES = ["main", "markup", "orphan", *_NAMES, *_RAW_COMMITS]


def make_odd(path):
    repo = Repo(path)
    dates = {"author": "Ada Example", "authored_at": APRIL_2023 - 2 * 86400}
    main = repo.commit("main", FILES, message="First commit", **dates)

    def naming(name, branch=None, message="Work on a branch"):
        files = {"WHICH": f"{name}\n"}
        return repo.commit(branch or name, files, parents=[main], message=message, **dates)

    for name in _NAMES:
        naming(name)
    naming("markup", message=MARKUP)
    repo.commit("orphan", {**FILES, "WHICH": "orphan\n"}, parents=[], message="Unrelated")
    for name, parts in _RAW_COMMITS.items():
        repo.raw_commit(name, repo.git("rev-parse", f"{naming(name)}^{{tree}}"), *parts)
    for name in ("1.0", "both", "u/1"):
        repo.set(f"refs/tags/{name}", naming(f"tag {name}", "scratch"))
    repo.delete("refs/heads/scratch")
    repo.git("tag", "-a", "-m", "Release 1.0", "v1.0", "main")
    repo.git("tag", "tree-only", "main^{tree}")
    repo.git("tag", "blob-only", "main:numbers.txt")
    return repo
