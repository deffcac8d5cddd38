"""The bytes of a patch depend on its record alone."""

import hashlib
import itertools

import pytest

from forge.git.patches import cut, stream_patch
from forge.git.process import Limits
from forge.records.patches import Patch

GAP = "\t\tx;\n" * 4
# A file's text before its changed line, and the hunk's heading on GitHub and on GitLab.
CPP = ("class A {\npublic:\n", "class A {", "public:")
FORTRAN = ("module m\ncontains\n  subroutine s(a)\n", "subroutine s(a)", "contains")
PYTHON = ("class A:\n    def f(self):\n", "def f(self):", "class A:")
HEADINGS = {
    **dict.fromkeys(("a.c", "a.cc", "a.cpp", "a.cxx", "a.h", "deep/a.hpp"), CPP),
    **dict.fromkeys(("a.f", "b.F", "a.f90", "b.F90"), FORTRAN),
    "a.py": PYTHON,
    "a.rb": ("class A\n  def f\n", "def f", "class A"),
    "a.pl": ("sub f {\nmy $a;\n", "sub f {", "my $a;"),
    "a.m": ("- (void)f {\ntext\n", "- (void)f {", "text"),
    "a.html": ("text\n  <h2>Use</h2>\n", "<h2>Use</h2>", "text"),
    "a.php": ("class A {\n  public function f() {\n", "public function f() {", "class A {"),
    "a.tex": ("\\section{Use}\ntext\n", "\\section{Use}", "text"),
    # Git 2.34's own rules would choose another line in each of these.
    "a.java": (
        "class A {\n  record B(int c) {\n  non-sealed class C<T>\n",
        "non-sealed class C<T>",
        "class A {",
    ),
    "b.java": ("class A {\n  List<B> f(int c) {\n  return g(\n", "List<B> f(int c) {", "class A {"),
    "a.cs": (
        "class A {\n  List<B, C> F(int c)\n  else lock (d)\n",
        "List<B, C> F(int c)",
        "class A {",
    ),
    "b.cs": ("class A {\n  public int Size\n  int c = 1;\n", "public int Size", "class A {"),
    # Git has drivers that would fit these, and GitHub uses none.
    "a.pyx": (PYTHON[0], "class A:", "class A:"),
    "a.pm": ("sub f {\nmy $a;\n", "my $a;", "my $a;"),
    "a.c++": (CPP[0], "public:", "public:"),
    "a.go": ("func f() {\nvar (\n", "var (", "var ("),
    "a.md": ("# Use\ntext\n", "text", "text"),
    "a.rs": ("impl A {\n    fn f() {\n", "impl A {", "impl A {"),
    "a.sh": ("f() {\nesac\n", "esac", "esac"),
}


def written(repo, patch):
    return b"".join(stream_patch(repo.path, patch, Limits(60))).decode()


@pytest.mark.parametrize("has_drivers", [True, False])
def test_each_language_heads_its_hunks_as_on_the_host(upstream, has_drivers):
    before = {name: start + GAP for name, (start, _, _) in HEADINGS.items()}
    old = upstream.commit(files=before | {".gitattributes": "*.rs diff=rust\n*.py -diff\n"})
    new = upstream.commit(files={name: text + "new\n" for name, text in before.items()})
    files = written(upstream, Patch("diff", old, new, has_drivers=has_drivers)).split("+++ b/")[1:]
    found = {name: hunk.partition(" @@ ")[2] for name, hunk, *_ in map(str.splitlines, files)}
    assert found == {name: row[1 if has_drivers else 2] for name, row in HEADINGS.items()}


def blob_id(text):
    return hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()


def test_a_short_id_stays_short_when_another_object_begins_alike(upstream):
    seen = {}
    for text in (f"{number}\n" for number in itertools.count()):
        if (twin := seen.setdefault(blob_id(text)[:7], text)) != text:
            break
    old = upstream.commit(files={"f": "old\n", "twin": twin})
    new = upstream.commit(files={"f": text})
    line = f"\nindex 3367afd..{blob_id(text)[:7]} 100644\n"
    assert line not in upstream.git("diff", old, new)
    assert line in written(upstream, Patch("diff", old, new, id_digits=7))


def test_ids_stay_whole_in_a_message_and_for_a_binary_file(upstream):
    quoted = f"index {'a' * 40}..{'b' * 40} 100644"
    new = upstream.commit(files={"image": "\0one"}, message=f"Add\n\nIt was:\n{quoted}\n")
    patch = written(upstream, Patch("patch", None, new, id_digits=7))
    assert f"\n{quoted}\n" in patch
    assert f"\nindex {'0' * 40}..{blob_id(chr(0) + 'one')}\nGIT binary patch\n" in patch
    assert "\nindex 0000000..d00491f\n" in patch


def test_a_commit_that_changes_nothing_is_written(upstream):
    old, new = upstream.git("rev-parse", "main"), upstream.commit(files={}, message="Nothing")
    assert "Subject: [PATCH] Nothing\n" in written(upstream, Patch("patch", old, new))


def test_ids_are_cut_wherever_the_chunks_end():
    line = b"\nindex " + b"1" * 39 + b".." + b"2" * 39
    text = b"diff" + line + b" 100644" + line + line + b"3\n+" + line[1:] + b"\nend"
    short = b"\nindex 111111111..222222222"
    expected = b"diff" + short + b" 100644" + short + line + b"3\n+" + line[1:] + b"\nend"
    for size in range(1, len(text) + 1):
        chunks = (text[start : start + size] for start in range(0, len(text), size))
        assert b"".join(cut(chunks, 9)) == expected
