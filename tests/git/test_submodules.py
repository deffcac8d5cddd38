"""Real git judges how `.gitmodules` is read, and where a relative address leads."""

import contextlib
import itertools

import pytest

from forge.base.errors import BadObjectError, TooLargeError
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.git.submodules import SubmoduleReader
from forge.git.trees import find_entry
from forge.records.addresses import split_address
from forge.records.submodules import MAX_SUBMODULES, Submodule
from tests.support.repos import LINK, SUBMODULE, git
from tests.support.whole import gitmodules

PATHS = ("a", "b c", "deep/er/d", "库")
LINKS = dict.fromkeys(PATHS, (SUBMODULE, "1" * 40))
PLAIN = '[submodule "a"]\n\tpath = a\n\turl = /x/a\n'
AS_SAVED = {
    "plain": gitmodules({path: f"/x/{path}" for path in PATHS}),
    "by Notepad": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "no last newline": PLAIN.rstrip(),
    "capitals": '[SubModule "A"]\nPath=a\nURL=/x/A\n',
    "comments": '# one\n[submodule "a"] ; two\npath = a # three\n;url = /x/old\nurl = "/x/#a" ;\n',
    "quotes": '[submodule "b \\"c"]\npath = "b c"\nurl = /x/"b  c"\\\\d\n',
    "continued": '[submodule "a"]\npath = a\nurl = /x/\\\na\n',
    "one line": '[submodule "a"] path = a\nurl = /x/a\n',
    "old header": "[submodule.a]\npath = a\nurl = /x/a\n",
    "dotted name": PLAIN.replace('"a"', '"a.url.b"'),
    "no name": PLAIN.replace(' "a"', ""),
    "name that leaves": PLAIN.replace('"a"', '"../a"'),
    "split section": '[submodule "a"]\npath = a\n[core]\nurl = /y\n[submodule "a"]\nurl = /x/a\n',
    "second address": PLAIN + "url = /x/later\n",
    "address like an option": PLAIN + "url = -u/x\n",
    "second path": PLAIN + "path = b c\n",
    "second name": PLAIN + '[submodule "z"]\npath = a\nurl = /x/z\n',
    "first name last": '[submodule "z"]\nurl = /x/z\n' + PLAIN + '[submodule "z"]\npath = a\n',
    "final slash": PLAIN.replace("= a", "= a/"),
    "leftover": PLAIN + gitmodules({"gone": "/x/gone", "f": "/x/file", "f/g": "/x/below"}),
    "skipped": PLAIN + "update = none\n",
    "other settings": PLAIN + "branch = .\nshallow = true\nupdate = rebase\nignore = dirty\n",
    "empty": "",
}
PARENTS = (
    *("https://h.example/o/r", "https://h.example:8443/g/o/r.git/", "ssh://git@h.example/o/r.git"),
    *("git@h.example:o/r.git", "h.example:/srv/o/r", "git@[::1]:o/r", "/srv/o/r", "file:///s/o/r"),
)
RELATIVE = ("../x", "../x.git/", "./x", "../../p/x.git", ".././x", "./../x", "../p/q/x", "../x y")


@contextlib.contextmanager
def opened(repo):
    with open_repository(repo.path, Limits(60)) as repository:
        yield repository


def read(repo, commit):
    with opened(repo) as repository:
        return SubmoduleReader().submodules(repository, commit)


def described(repo, commit, path):
    with opened(repo) as repository:
        entries = [find_entry(repository, commit, each) for each in (path, "f")]
        return SubmoduleReader().described(repository, commit, entries)


def addresses_in(work):
    """By name. `submodule init` only writes the configuration, and connects to nothing."""
    git("-c", "submodule.active=.", "submodule", "init", cwd=work)
    settings = git("config", "--local", "--null", "--list", cwd=work).decode().split("\0")
    return dict(each.partition("\n")[::2] for each in settings if each.startswith("submodule."))


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_gitmodules_means_what_it_means_to_git(upstream, tmp_path, text):
    commit = upstream.commit(files={".gitmodules": text, **LINKS})
    git("clone", "-q", upstream, tmp_path / "work")
    settings = addresses_in(tmp_path / "work")
    wanted = [
        url
        for key, url in settings.items()
        if key.endswith(".url") and settings.get(f"{key[:-4]}.update") != "none"
    ]
    assert sorted(each.url for each in read(upstream, commit)) == sorted(wanted)


def test_each_has_its_path_and_commit(upstream):
    commit = upstream.commit(files={".gitmodules": AS_SAVED["plain"], **LINKS})
    assert read(upstream, commit) == [Submodule(path, "1" * 40, f"/x/{path}") for path in PATHS]


@pytest.mark.parametrize("parent", PARENTS)
def test_a_relative_address_leads_where_git_takes_it(upstream, tmp_path, parent):
    urls = {f"m{number}": url for number, url in enumerate(RELATIVE)}
    links = dict.fromkeys(urls, (SUBMODULE, "1" * 40))
    commit = upstream.commit(files={".gitmodules": gitmodules(urls), **links})
    git("clone", "-q", upstream, tmp_path / "work")
    git("remote", "set-url", "origin", parent, cwd=tmp_path / "work")
    settings = addresses_in(tmp_path / "work")
    ours = {each.path: each.address(split_address(parent)).url for each in read(upstream, commit)}
    assert ours == {path: settings[f"submodule.{path}.url"] for path in urls}


@pytest.mark.parametrize(("parent", "steps"), [*itertools.product(PARENTS, (4, 9))])
def test_a_relative_address_never_leaves_the_host(parent, steps):
    submodule = Submodule("a", "1" * 40, "../" * steps + "elsewhere.example/x")
    assert submodule.address(split_address(parent)) is None


def test_an_address_loses_its_login():
    submodule = Submodule("a", "1" * 40, "https://me:p@ss@h.example/o/a@b")
    assert submodule.address(split_address("/srv/r")).url == "https://h.example/o/a@b"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (PLAIN + "<<<<<<< HEAD\n", BadObjectError),
        (PLAIN.encode("utf-16"), BadObjectError),
        (PLAIN + "#" * 2**20, TooLargeError),
    ],
    ids=["conflict", "UTF-16", "huge"],
)
def test_an_unreadable_gitmodules_is_refused_but_its_submodules_are_shown(upstream, text, error):
    commit = upstream.commit(files={".gitmodules": text, **LINKS})
    with pytest.raises(error):
        read(upstream, commit)
    assert described(upstream, commit, "a") == [Submodule("a", "1" * 40, "")]


def test_too_many_are_refused(upstream):
    text = gitmodules({f"m{number}": "/x" for number in range(MAX_SUBMODULES + 1)})
    with pytest.raises(TooLargeError, match="more than 2,000"):
        read(upstream, upstream.commit(files={".gitmodules": text}))


def test_no_other_file_is_read(upstream, tmp_path):
    (tmp_path / "other").write_text(PLAIN)
    included = {".gitmodules": f"[include]\npath = {tmp_path}/other\n", **LINKS}
    linked = {".gitmodules": (LINK, "other"), "other": PLAIN}
    assert [read(upstream, upstream.commit(files=each)) for each in (included, linked)] == [[], []]
