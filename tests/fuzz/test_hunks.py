"""Diffs as git writes them, judged by the two files that they were made from."""

import html
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forge.git.command import QUICK
from forge.git.diffs import read_diff
from forge.markup.hunks import show_hunks, side_by_side, with_edits_marked
from tests.fuzz.strategies import examples, joined
from tests.support.repos import Repo

# Lines that look like a diff's own, and characters that some take for the end of a line.
PIECES = [*"+- \\a文<&\r\x0c\x85\u2028", "@@ -1 +1 @@", "diff --git a/f b/f", "--- a/f"]
LINES = st.lists(joined(PIECES, 2), max_size=3)
# Each stretch is a run of lines that stay, then those that go, then those that come.
CHANGES = st.lists(st.tuples(st.integers(0, 8), LINES, LINES), min_size=1, max_size=3)
NAMES = st.sampled_from(["f", "a b", 'q"\n@@', "文\t\udce9", ":x", "d/diff --git "])


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return Repo(tmp_path_factory.mktemp("hunks") / "up.git")


def lines_of(text):
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n") if text]


@examples(20)
@given(st.dictionaries(NAMES, CHANGES, min_size=1), st.tuples(*[st.sampled_from(["\n", ""])] * 2))
def test_the_numbered_lines_turn_the_old_file_into_the_new(repo, changes, endings):
    old, new = (
        {
            name: "\n".join(line for n, *sides in parts for line in (*"01234567"[:n], *sides[side]))
            + endings[side]
            for name, parts in changes.items()
        }
        for side in (0, 1)
    )
    base = repo.commit(files=old, parents=[])
    diff = read_diff(repo.path, base, repo.commit(files=new, parents=[base]), QUICK)
    assert {file.new_path for file in diff.files} == {n for n in old if old[n] != new[n]}
    for file in diff.files:
        before, after = lines_of(old[file.old_path]), lines_of(new[file.new_path])
        lines = show_hunks(file.hunks).lines
        for line in lines:
            assert line.old is None or before[line.old - 1] == line.text[1:]
            assert line.new is None or after[line.new - 1] == line.text[1:]
        marked = with_edits_marked(lines)
        assert [re.sub("</?mark>", "", each.html) for each in marked] == [n.html for n in lines]
        for index, side in enumerate(("old", "new")):
            column = [pair[index] for pair in side_by_side(lines) if pair[index]]
            expected = [line for line in lines if getattr(line, side)]
            assert [line for line in column if line.kind != "note"] == expected
        removed = {line.old for line in lines if line.kind == "removed"}
        added = {line.new for line in lines if line.kind == "added"}
        assert (len(removed), len(added)) == (file.removed, file.added)
        staying = [text for n, text in enumerate(before, 1) if n not in removed]
        assert staying == [text for n, text in enumerate(after, 1) if n not in added]


@examples(50)
@given(joined([*PIECES, "\n", "\n@@ -", " +", "1", "٣", ",", "\0", "\u202e", "<b>"], 12))
@example(f"@@ -{'9' * 4400} +1 @@\n+a")
def test_a_hunk_from_an_api_is_shown_line_for_line_whatever_it_holds(text):
    def read_back(markup):
        spelled = r'<span class="control">U\+(\w+)</span>'
        plain = re.sub(spelled, lambda found: chr(int(found[1], 16)), markup)
        assert "<" not in plain
        return html.unescape(plain)

    assert [read_back(line.html) for line in show_hunks(text.encode()).lines] == lines_of(text)
