"""A branch's archive is joined from another's pieces, and is the same as without them."""

import contextlib
import io
import os
import random
import shutil
import tarfile

import pytest

from forge.archives.fast import pieces, reuse
from forge.archives.fast.build import fast_bytes
from forge.archives.fast.pool import Pool
from forge.archives.fast.snapshots import SNAPSHOTS_OF_A_MIRROR, Snapshots
from forge.archives.formats import Format
from forge.base.errors import CommandError
from forge.cache.folder import Cache, Shelf
from forge.git.archive import Source
from forge.git.command import QUICK
from forge.git.repository import open_repository
from forge.git.survey import Surveyor
from tests.support import trees
from tests.support.effort import scaled, seed
from tests.support.repos import LINK, PROGRAM, SUBMODULE
from tests.support.unpack import files_of, unpack

# A name can be a file, a folder or a submodule, and these sort differently around `a.t` and `a0`.
NAMES = ["a", "a.t", "a0", "b.bat", "é\udce9 *", "n" * 120]
CONTENTS = [
    "",
    "one\ntwo\n",
    "$Id$ $Format:%H$\r\n",
    (PROGRAM, "one\ntwo\n"),
    (LINK, "a"),
    (LINK, "t" * 120),
    (SUBMODULE, "1" * 40),
    (SUBMODULE, "2" * 40),
]
RULES = ["a export-ignore", "a/ export-ignore", "a0/ export-ignore", "*.t export-ignore"]
RULES += ["*.bat eol=crlf", "a0 ident", "* export-subst", "*.bat export-subst", "a -export-subst"]
RULES += ["a -export-ignore", "/a/a0 export-ignore", "[attr]m ident", "a.t m", "*.bat -text"]
BALLAST = {f"ballast/{n}": f"{n}\n" * 100 for n in range(200)}


class Site:
    """Builds archives as the server does, and counts the files that it compresses."""

    def __init__(self, repo, folder, pool):
        self.repo, self.folder, self.pool = repo, folder, pool
        self.compressed = []

    def build(self, commit_id, suffix="zip", *, cache="cache", limit=2**30):
        with open_repository(self.repo.path) as repository:
            survey = Surveyor(2**30).survey(repository, commit_id)
        source = Source(self.repo.path, commit_id, "top", "", survey, QUICK)
        store = Snapshots(Cache(self.folder / cache, limit), Shelf(1, 0), "v", lambda _: True)
        self.compressed.clear()
        return b"".join(fast_bytes(source, Format(suffix), store, self.pool))

    def from_nothing(self, commit_id, suffix="zip"):
        return self.build(commit_id, suffix, cache="unused", limit=-1)

    def snapshots(self):
        return sorted(self.folder.glob("cache/1-0/*.pieces"))


@pytest.fixture
def site(upstream, tmp_path, monkeypatch):
    deflate = pieces._deflate

    def counting(batch, **options):
        made.compressed += [piece.name.decode(errors="replace") for piece, _ in batch if piece.size]
        return deflate(batch, **options)

    monkeypatch.setattr(reuse, "SMALLEST_WORK", 0)
    monkeypatch.setattr(pieces, "_deflate", counting)
    with contextlib.closing(Pool(1)) as pool:
        made = Site(upstream, tmp_path, pool)
        yield made


def entries_of(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return sorted(
            (m.name, m.type, m.mode, m.mtime, m.linkname, m.isreg() and tar.extractfile(m).read())
            for m in tar
        )


def some_changes(chance, count, *, with_attributes):
    changes = {}
    for _ in range(count):
        path = "/".join(chance.choices(NAMES, [6, 2, 3, 2, 1, 1], k=chance.randint(1, 3)))
        changes[path] = chance.choice([*CONTENTS, None, None, None, None])
    if with_attributes:
        for folder in chance.choices(["", "a/", "a/a/", "a0/"], [4, 2, 1, 1], k=2):
            rules = "\n".join(chance.sample(RULES, chance.randint(0, 3)))
            changes[f"{folder}.gitattributes"] = rules or None
    return changes


@pytest.mark.parametrize("family", range(scaled(8, 300)))
def test_siblings_have_gits_files_and_the_same_bytes_as_from_nothing(site, monkeypatch, family):
    chance, repo = random.Random(seed(14) + family), site.repo
    monkeypatch.setattr("forge.git.archive._MOST_PATHS", chance.choice([1, 2000, 2000]))
    first = BALLAST | some_changes(chance, 20, with_attributes=family % 4 > 0)
    commits = [repo.commit(files=first)]
    has_all_substituted = "* export-subst" in (first.get(".gitattributes") or "")
    site.build(commits[0])
    for number in range(6):
        changes = some_changes(chance, chance.randint(0, 6), with_attributes=number % 2)
        commits.append(repo.commit(files=changes, parents=[chance.choice(commits)], at=number + 1))
        suffix = chance.choice(["zip", "tar.gz"])
        built = site.build(commits[-1], suffix)
        # Only this rule reaches the ballast.
        has_all_substituted |= "* export-subst" in (changes.get(".gitattributes") or "")
        assert has_all_substituted or "ballast/0" not in site.compressed
        gits = repo.output("archive", "--prefix=top/", commits[-1])
        assert unpack(built) == unpack(gits)
        assert suffix == "zip" or entries_of(built) == entries_of(gits)
        assert built == site.from_nothing(commits[-1], suffix)


@pytest.mark.parametrize(
    ("where", "before", "after", "compressed"),
    [
        ("", "*.bat eol=crlf", "# a remark\n*.bat eol=crlf", []),
        ("", "", "*.bat eol=crlf", ["d/e/y.bat", "x.bat"]),
        ("d/", "*.bat eol=crlf", None, ["d/e/y.bat"]),
        ("", "[attr]m ident\n/x.bat m", "[attr]m eol=crlf\n/x.bat m", ["x.bat"]),
        ("", "x.bat export-subst", "", ["x.bat"]),
        ("", "", "e/ export-ignore", []),
        ("", "d export-ignore", "", ["d/e/f/z", "d/e/y.bat"]),
        ("", "x.bat export-ignore", "x.bat export-ignore=set", None),
    ],
)
def test_other_attributes_cost_only_the_files_that_they_reach(
    site, where, before, after, compressed
):
    files = dict.fromkeys(["x.bat", "d/e/y.bat", "d/e/f/z"], "$Id$ $Format:%H$\n")
    rules = f"{where}.gitattributes"
    site.build(site.repo.commit(files=BALLAST | files | {rules: before}))
    tip = site.repo.commit(files={rules: after})
    built = site.build(tip, "tar.gz")
    assert compressed is None or [name for name in site.compressed if name != rules] == compressed
    assert entries_of(built) == entries_of(site.repo.output("archive", "--prefix=top/", tip))
    assert built == site.from_nothing(tip, "tar.gz")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"d/e/x": "1", "d/e/hidden/y": "1"}, {"d/e/x": None}),
        ({"d/e/x": "1", "d/e/y.t": "1"}, {"d/e/x": None}),
        ({"d/x": "1", "d/hidden/y": "1"}, {"d/hidden/y": "2"}),
        ({"d/hidden/y": "1"}, {"d/y.t": "1"}),
        ({"d/x": "1", "d.c": "1"}, {"d": (SUBMODULE, "1" * 40)}),
        ({"d": (SUBMODULE, "1" * 40), "d.c": "1"}, {"d": None, "d/x": "1"}),
        ({"hidden": (SUBMODULE, "1" * 40)}, {"hidden": "now a file"}),
        ({"big": bytes(3 * 2**20), "z": "1"}, {"big": bytes(2**20 + 1)}),
        ({"big": bytes(3 * 2**20), "z": "1"}, {"z": "2"}),
    ],
    ids=range(9),
)
def test_a_folder_is_there_exactly_when_git_writes_it(site, before, after):
    rules = {".gitattributes": "hidden/ export-ignore\n*.t export-ignore\n"}
    site.build(site.repo.commit(files=BALLAST | rules | before))
    tip = site.repo.commit(files=after)
    built = site.build(tip, "tar.gz")
    assert set(site.compressed) <= set(after)
    assert entries_of(built) == entries_of(site.repo.output("archive", "--prefix=top/", tip))


@pytest.mark.parametrize("rules", ["", "*.bat eol=crlf\nversion export-subst\n"])
def test_only_what_differs_is_compressed_for_either_format(site, rules):
    site.build(
        site.repo.commit(files=BALLAST | {".gitattributes": rules, "version": "$Format:%H$"})
    )
    tip = site.repo.commit(files={"ballast/7": "new", "ballast/8": None, "new/file": "new"})
    for suffix in ("zip", "tar.gz"):
        version = files_of(site.build(tip, suffix))["version"][1].decode()
        assert site.compressed == ["ballast/7", "new/file", *(["version"] if rules else [])]
        assert version == (tip if rules else "$Format:%H$")
    assert len(site.snapshots()) == 1


def test_a_far_commit_gets_a_snapshot_in_place_of_the_one_used_longest_ago(site):
    def far(number):
        return site.repo.commit(files={path: f"{number} {path}" for path in [*BALLAST][:50]})

    site.repo.commit(files=BALLAST)
    commits = [far(number) for number in range(SNAPSHOTS_OF_A_MIRROR + 1)]
    for commit_id, count in zip([*commits[:-1], commits[0]], [201, 50, 50, 0], strict=True):
        site.build(commit_id)
        assert len(site.compressed) == count
    site.build(commits[-1])
    held = {path.read_bytes()[512:552].decode() for path in site.snapshots()}
    assert held == {*commits} - {commits[1]}


def test_a_damaged_snapshot_is_never_served_and_is_replaced(site):
    chance = random.Random(seed(2))
    base = site.repo.commit(files={f"f{n:02}": chance.randbytes(30_000) for n in range(30)})
    tip = site.repo.commit(files={"f15": "new"})
    expected = site.from_nothing(tip)
    for place in [512, 552, 557, *(chance.randrange(560, 900_000) for _ in range(4)), -1]:
        site.build(base)
        [path] = site.snapshots()
        data, status = bytearray(path.read_bytes()), path.stat()
        data[place] ^= 0x40
        path.write_bytes(data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as a failing disk leaves it
        assert site.build(tip) == expected
        assert all(each.read_bytes() != data for each in site.snapshots()) or place == 512
        shutil.rmtree(site.folder / "cache")


def test_a_malformed_tree_takes_nothing_from_a_snapshot_and_leaves_none(site):
    sound = site.repo.commit(files={"f": "one\ntwo\n"})
    unsorted = trees.commit_tree(site.repo, "odd", trees.malformed_trees(site.repo)["unsorted"])
    site.build(unsorted)
    assert not site.snapshots()
    site.build(sound)
    assert site.build(unsorted) == site.from_nothing(unsorted)


def test_a_name_that_git_refuses_is_refused_with_a_snapshot_too(site):
    site.build(site.repo.commit(files=BALLAST))
    listed = [line.split() for line in site.repo.git("ls-tree", "main").splitlines()]
    entries = [(mode.lstrip("0"), name, object_id) for mode, _, object_id, name in listed]
    top = trees.tree(site.repo, [*entries, (trees.FILE, "git~1", trees.blob(site.repo, "x"))])
    with pytest.raises(CommandError, match="invalid path"):
        site.build(trees.commit_tree(site.repo, "odd", top))


def test_on_a_server_snapshots_count_may_be_deleted_and_are_forgotten(forge, upstream):
    secret = random.Random(1).randbytes(3000)  # which no compressor can shorten, or hide
    upstream.commit(files={"large": bytes(reuse.SMALLEST_WORK)})
    leak = upstream.commit("leak", {"secret": secret})
    forge.run("add", upstream, "--name", "up")
    with forge.serve() as server:
        server.fetch("/up/-/archive/leak/up-leak.tar.gz")
        [snapshot] = [path for path in forge.cached() if path.suffix == ".pieces"]
        assert secret in snapshot.read_bytes()
        on_disk = sum(path.stat().st_size for path in forge.cached())
        assert Cache(forge.data / "cache", 2**30).space.used() == on_disk
        warm = server.fetch("/up/-/archive/main/up-main.zip").content
        assert files_of(warm).keys() == {"f", "large"}

        upstream.delete("refs/heads/leak")
        forge.run("sync", "up")
        forge.run("forget", "up", leak)
        assert not any(secret in path.read_bytes() for path in forge.cached())
        assert server.fetch("/up/-/archive/main/up-main.zip").content == warm
        forge.delete_cache()
        assert server.fetch("/up/-/archive/main/up-main.zip").content == warm
