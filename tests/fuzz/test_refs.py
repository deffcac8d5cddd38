"""From the end of a URL to a commit and an archive, in a mirror whose names all overlap."""

import itertools
from dataclasses import dataclass

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forge.archives import naming
from forge.archives.addresses import ArchiveAddress, Style, current_archive
from forge.archives.formats import Format, split_format
from forge.base.errors import NotFoundError
from forge.base.text import from_bytes, to_bytes
from forge.mirror.registry import find_mirror
from forge.records.mirrors import Mirror
from forge.store.revisions import resolve, split_ref
from tests.fuzz.strategies import examples, joined
from tests.support.repos import Repo, raw

# In a name, ID and SHORT stand for the full and the abbreviated id of the first commit.
WORDS = ["a", "b", "up-a", "HEAD", "refs", "heads", "tags", "ID", "SHORT", "é\udce9", "x.tar"]
PAIRS = ["/".join(pair) for pair in itertools.product(WORDS[:3], WORDS[:4])]
HEADS = ["main", "a", "b", "refs", "refs/heads/a", "ID", "SHORT/a", "x.tar", "a/b/a", *PAIRS[::2]]
TAGS = ["a", "é\udce9", "refs/tags/b", "heads/a", "ID/a", "b/a/b", *PAIRS[::3]]
NAMED = [("heads", name) for name in HEADS] + [("tags", name) for name in TAGS]
TYPES = st.sampled_from([None, "heads", "tags"])
FORMATS = st.sampled_from(Format)


@dataclass
class Maze:
    repo: Repo
    mirror: Mirror
    first: str
    tips: dict  # by namespace and name

    def spell(self, text):
        return text.replace("ID", self.first).replace("SHORT", self.first[:7])


@pytest.fixture(scope="module")
def maze(site, store, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("maze") / "up.git")
    commits = [repo.commit()]
    for _ in NAMED:  # each has its own parents, and every other one has two
        commits.append(repo.commit(parents=[commits[-1], *commits[-3:-2] * (len(commits) % 2)]))
    maze = Maze(repo, None, commits[0], {})
    maze.tips = {(k, maze.spell(n)): tip for (k, n), tip in zip(NAMED, commits[1:], strict=True)}
    repo.delete("refs/heads/main")
    # Packed, since `a` and `a/b` cannot both be files.
    lines = (f"{tip} refs/{kind}/{name}\n" for (kind, name), tip in maze.tips.items())
    (repo.path / "packed-refs").write_bytes(raw("".join(lines)))
    site.run("add", repo, "--name", "maze/up")
    maze.mirror = find_mirror(store, "maze/up")
    return maze


def by_the_manual(maze, text, ref_type):
    """Every reading of the text as (name, commit, path), the preferred one first."""
    if not ref_type and text.startswith(("refs/heads/", "refs/tags/")):
        _, ref_type, text = text.split("/", 2)
    refs = [
        (name, tip, kind) for (kind, name), tip in maze.tips.items() if ref_type in (None, kind)
    ]
    refs.sort(key=lambda ref: (len(ref[0]), ref[2] == "tags"), reverse=True)
    readings = [] if ref_type else [(maze.first, maze.first)]
    readings += [ref[:2] for ref in refs if ref_type or ref[0] != "HEAD"]
    readings += [("HEAD", maze.tips["heads", "main"])]
    readings += [(maze.first, maze.first), (maze.first[:7], maze.first)]
    return [
        (name, tip, text[len(name) + 1 :])
        for name, tip in readings
        if f"{text}/".startswith(f"{name}/")
    ]


@examples(125)
@given(joined([*WORDS, "refs/heads", "refs/tags"], 5, 1, "/"), TYPES, st.sampled_from([None, 0, 1]))
def test_a_ref_is_split_from_its_path_in_the_documented_order(store, maze, text, ref_type, most):
    text = maze.spell(text)
    expected = [
        (name, tip, path)
        for name, tip, path in by_the_manual(maze, text, ref_type)
        if most is None or path.count("/") + bool(path) <= most
    ]
    try:
        revision, path = split_ref(store, maze.mirror, text, ref_type, most=most)
    except NotFoundError:
        assert not expected
    else:
        assert [(revision.name, revision.commit_id, path)] == expected[:1]


@examples(25)
@given(st.sampled_from(NAMED), joined(["~", "^", "~2", "^2", "^0", "~99"], 3, 1), st.booleans())
@example(("heads", "a"), "~", False)
@example(("heads", "refs/heads/a"), "^", True)
def test_an_ancestor_is_the_one_that_git_names(store, maze, ref, steps, is_in_full):
    kind, name = ref[0], maze.spell(ref[1])
    answer = maze.repo.git("cat-file", "--batch-check", stdin=raw(maze.tips[kind, name] + steps))
    asked = (f"refs/{kind}/{name}{steps}", None) if is_in_full else (name + steps, kind)
    try:
        assert resolve(store, maze.mirror, *asked).commit_id == answer.split()[0]
    except NotFoundError:
        assert answer.endswith("missing")


@examples(30)
@given(st.sampled_from(NAMED), FORMATS)
def test_the_address_of_a_refs_archive_leads_back_to_it(store, maze, ref, archive_format):
    kind, name = ref[0], maze.spell(ref[1])
    text, found_format = split_format(f"refs/{kind}/{name}.{archive_format}")
    stem = naming.gitlab_stem("maze/up", name)
    archives = [
        current_archive(store, maze.mirror, ArchiveAddress(style, text, found_format))
        for style in Style
    ]
    if (kind, f"{name}/{stem}") not in maze.tips:  # git itself never makes both
        address = ArchiveAddress(Style.GITLAB, f"{name}/{stem}", found_format, kind)
        linked = current_archive(store, maze.mirror, address)
        assert linked.file_name == f"{stem}.{archive_format}"
        archives.append(linked)
    assert {(each.commit_id, each.format, each.kind) for each in archives} == {
        (maze.tips[kind, name], archive_format, "tag" if kind == "tags" else "branch")
    }


def test_no_branch_can_take_over_the_address_of_a_tags_archive(store, maze):
    assert ("heads", "a/up-a") in maze.tips
    archive = current_archive(
        store, maze.mirror, ArchiveAddress(Style.GITLAB, "a/up-a", Format.ZIP)
    )
    assert (archive.commit_id, archive.file_name) == (maze.tips["tags", "a"], "up-a.zip")
    address = ArchiveAddress(Style.GITLAB, "a/up-a/up-a-up-a", Format.ZIP)
    branch = current_archive(store, maze.mirror, address)
    assert branch.commit_id == maze.tips["heads", "a/up-a"]


SUFFIXES = {"zip": "zip", "tar": "tar"}
SUFFIXES |= dict.fromkeys(["tar.gz", "tgz", "gz"], "tar.gz")
SUFFIXES |= dict.fromkeys(["tar.bz2", "tbz", "tbz2", "tb2", "bz2"], "tar.bz2")


@examples(75)
@given(joined([*SUFFIXES, "x", "", "ZIP", "zip\n", "a/b"], 4, 1, "."))
def test_the_longest_documented_suffix_names_the_format(name):
    cuts = [(name[:at], name[at + 1 :]) for at, char in enumerate(name) if char == "."]
    expected = [(stem, SUFFIXES[suffix]) for stem, suffix in cuts if suffix in SUFFIXES]
    assert split_format(name) == next(iter(expected), None)


@examples(30)
@given(joined([*"vV1-+/.é文\udce9\udcc3", "x" * 60, "文" * 30, "refs/tags/"], 12, 1))
def test_a_stem_names_one_folder_that_a_disk_can_hold(tmp_path_factory, ref):
    ref, folder = from_bytes(to_bytes(ref)), tmp_path_factory.mktemp("stem")
    for stem_of in (naming.gitlab_stem, naming.github_stem):
        whole = stem_of("group/up", ref)
        stem = naming.unpackable(whole)
        (folder / stem).mkdir(exist_ok=True)
        assert stem in [each.name for each in folder.iterdir()]
        assert stem.startswith("up-")
        assert (stem == whole) == (len(to_bytes(whole)) <= 255)
        assert naming.unpackable(whole + "x") != stem
