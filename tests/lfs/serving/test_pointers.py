import pytest

from forge.records.lfs import MAX_POINTER_BYTES, Pointer, parse_pointer
from tests.lfs.serving.game import GitLfs

VERSION = "version https://git-lfs.github.com/spec/v1\n"
OID, SIZE = f"oid sha256:{'a' * 64}\n", "size 12\n"
EXTENSION = f"ext-0-foo sha256:{'b' * 64}\n"
USUAL = VERSION + OID + SIZE
TEXTS = {
    "usual": USUAL,
    "no last newline": USUAL.rstrip(),
    "space around": f"\n {USUAL}\n \n",
    "CRLF": USUAL.replace("\n", "\r\n"),
    "empty lines": USUAL.replace("\n", "\n\n"),
    "a line of space": f"{VERSION} \n{OID}{SIZE}",
    "longest": USUAL.ljust(MAX_POINTER_BYTES),
    "byte order mark": f"\ufeff{USUAL}",
    "size first": VERSION + SIZE + OID,
    "no size": VERSION + OID,
    "another key": f"{USUAL}x y\n",
    "extension": VERSION + EXTENSION + OID + SIZE,
    "extension first": EXTENSION + USUAL,
    "extension later": VERSION + OID + EXTENSION + SIZE,
    "extension last": USUAL + EXTENSION,
    "extension without an id": f"{VERSION}ext-0-foo bar\n{OID}{SIZE}",
    "extension without a number": VERSION + EXTENSION.replace("0", "x") + OID + SIZE,
    "capitals": USUAL.replace("aa", "AA"),
    "long id": USUAL.replace("a\n", "aa\n"),
    **{
        f"size {size}": USUAL.replace("12", size) for size in ("+12", "012", "-12", " 12", "9" * 19)
    },
    "prerelease": USUAL.replace("git-lfs", "hawser"),
    "alpha": f"version http://git-media.io/v/2\n{OID}{SIZE}",
    "v2": USUAL.replace("v1", "v2"),
}


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return GitLfs(tmp_path_factory.mktemp("judge"))


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_pointer_is_what_git_lfs_takes_for_one(judge, text):
    (judge.work / "file").write_bytes(text.encode())
    is_pointer = judge.attempt("lfs", "pointer", "--check", "--file", "file").returncode == 0
    assert parse_pointer(text.encode()) == (Pointer("a" * 64, 12) if is_pointer else None)
