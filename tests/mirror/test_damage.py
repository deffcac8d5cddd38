"""Damage to a data folder: doctor and backup name it, and a repair loses nothing it can save."""

import random

import pytest

from tests.support.damage import cut, overwrite
from tests.support.hosts import http_host


def noise(seed):
    return random.Random(seed).randbytes(40_000)


@pytest.fixture
def kept(forge, upstream):
    """A tip that only the mirror has. Its files are in the same pack as main's."""
    upstream.commit(files={"shared": noise(1)})
    tip = upstream.commit("topic", {"own": noise(2), "shared": noise(1) + b"more"})
    forge.run("add", upstream)
    upstream.delete("refs/heads/topic")
    forge.run("sync")
    return tip


def destroy_upstreams_copy(upstream):
    upstream.git("gc", "-q", "--prune=now")


def packs(forge, suffix="pack"):
    return sorted(forge.repository("up").path.glob(f"objects/pack/*.{suffix}"))


def offset_of(forge, name):
    """A place inside an object, in the only pack."""
    mirror = forge.repository("up")
    object_id = mirror.git("rev-parse", name)
    listing = mirror.git("show-index", stdin=packs(forge, "idx")[0].read_bytes()).split("\n")
    return next(int(line.split()[0]) for line in listing if object_id in line) + 30


def assert_whole(forge, upstream, *tips):
    mirror = forge.repository("up")
    mirror.git("fsck", "--full", "--no-dangling")
    assert forge.served_refs("up") == mirror.branches_and_tags() == upstream.branches_and_tags()
    assert set(mirror.refs("refs/kept").values()) == set(tips)
    assert "FAIL" not in forge.run("doctor")


@pytest.mark.parametrize("place", ["main:shared", "main", "header", "trailer", "index"])
def test_a_damaged_pack_is_named_and_mended(forge, upstream, kept, tmp_path, place):
    destroy_upstreams_copy(upstream)
    upstream.commit()
    [file] = packs(forge, "idx" if place == "index" else "pack")
    offsets = {"header": 2, "trailer": file.stat().st_size - 10, "index": 1100}
    if place == "main:shared":  # one of the two versions is a delta of the other
        place = min((place, f"{kept}:shared"), key=lambda name: offset_of(forge, name))
        upstream.set("refs/heads/copy", upstream.commit("copy", {"x": noise(1) + b"more"}))
    overwrite(file, offsets.get(place) or offset_of(forge, place))
    named = f"{file.relative_to(forge.data)} is damaged; run `forge doctor --repair up`"
    for command in (("doctor",), ("backup", tmp_path / "backup")):
        report = forge.attempt(*command)
        assert (report.exit_code, named in report.output) == (1, True), report.output
    assert (tmp_path / "backup/manifest.json").exists()
    forge.run("doctor", "--repair")
    assert_whole(forge, upstream, kept)
    assert not (forge.repository("up").path / "damaged").exists()


@pytest.mark.parametrize(
    "name", ["HEAD", "config", "objects/info/commit-graphs/commit-graph-chain"]
)
def test_gits_small_files_are_named_and_mended(forge, upstream, kept, name):
    overwrite(forge.repository("up").path / name)
    report = forge.attempt("doctor")
    assert (report.exit_code, f"repos/1.git/{name} " in report.stdout) == (1, True)
    forge.run("doctor", "--repair")
    assert_whole(forge, upstream, kept)


def test_a_kept_tips_own_object_is_asked_for_by_id(forge, upstream, kept):
    overwrite(packs(forge)[0], offset_of(forge, f"{kept}:own"))
    forge.run("doctor", "--repair")
    assert_whole(forge, upstream, kept)


def test_what_nobody_has_is_reported_until_it_is_given_up(forge, upstream, kept):
    destroy_upstreams_copy(upstream)
    [pack] = packs(forge)
    overwrite(pack, offset_of(forge, f"{kept}:own"))
    report = forge.attempt("doctor", "--repair")
    assert (report.exit_code, "restore a backup" in report.stdout) == (1, True)
    assert (forge.repository("up").path / "damaged" / pack.name).exists()
    assert f"gave up the kept tip {kept}" in forge.run("doctor", "--rebuild-index")
    assert_whole(forge, upstream)


def test_a_forget_is_not_stuck_on_a_lost_object(forge, upstream):
    first = upstream.commit("gone", {"own": noise(2)})
    leak = upstream.commit("gone", {"own": None}, message="HUNTER2")
    other = upstream.commit("other")
    forge.run("add", upstream)
    upstream.set_many({"refs/heads/gone": None, "refs/heads/other": None})
    destroy_upstreams_copy(upstream)
    forge.run("sync")
    overwrite(packs(forge)[0], offset_of(forge, f"{first}:own"))
    forge.fail("doctor", "--repair")
    assert "nothing was destroyed" in forge.fail("forget", "up", other)
    forge.run("sync")
    forge.run("forget", "up", leak)
    assert (forge.repository("up").has(leak), forge.files_holding("HUNTER2")) == (False, [])
    assert_whole(forge, upstream, other)


def test_a_repair_does_not_wait_for_a_mass_deletion_to_be_accepted(forge, upstream, kept):
    served = forge.served_refs("up")
    upstream.set_many(dict.fromkeys(served))
    overwrite(packs(forge)[0], offset_of(forge, "main"))
    assert "would delete every ref" in forge.run("doctor", "--repair")
    assert forge.repository("up").branches_and_tags() == served


@pytest.mark.parametrize("harm", ["cut", "lose the index", "garble the refs", "gc by hand"])
def test_a_sync_mends_what_it_can_see_cheaply(forge, upstream, kept, harm):
    destroy_upstreams_copy(upstream)
    [pack], mirror = packs(forge), forge.repository("up")
    if harm == "cut":
        cut(pack, pack.stat().st_size - 5)
    elif harm == "lose the index":
        pack.with_suffix(".idx").unlink()
    elif harm == "garble the refs":
        overwrite(mirror.path / "packed-refs", 60)
    else:
        mirror.git("repack", "-adf", "--window=0", "-q")
    assert forge.attempt("doctor", "--quick").exit_code == (harm != "gc by hand")
    forge.run("sync")
    assert_whole(forge, upstream, kept)


def test_a_lost_pack_behind_sound_tips_is_fetched_again(forge, upstream):
    upstream.commit(files={"old": noise(1)})
    forge.run("add", upstream)
    [first] = packs(forge)
    upstream.commit()
    forge.run("sync")
    first.unlink()
    assert forge.attempt("doctor", "--quick").exit_code == 1
    forge.run("sync")
    assert_whole(forge, upstream)


@pytest.mark.parametrize("trouble", ["is emptied", "cuts the connection"])
def test_a_refused_or_failed_sync_leaves_every_sound_ref(forge, upstream, tmp_path, trouble):
    gone = upstream.commit("gone")
    upstream.git("tag", "v1", "main")
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/up.git")
        mirror, old_packs = forge.repository("up"), set(packs(forge))
        upstream.delete("refs/heads/gone")
        lost = upstream.commit("lost")
        forge.run("sync")
        before, refs = (mirror.path / "packed-refs").read_text(), upstream.branches_and_tags()
        (set(packs(forge)) - old_packs).pop().unlink()
        if trouble == "is emptied":
            upstream.set_many(dict.fromkeys(refs))
        host.cuts_packs = True
        forge.fail("sync")
        assert (mirror.path / "packed-refs").read_text() == before
        assert (mirror.has(gone), mirror.has(lost)) == (True, False)
        upstream.set_many(refs)
        host.cuts_packs = False
        forge.run("sync")
    assert_whole(forge, upstream, gone)


@pytest.mark.sqlite
@pytest.mark.parametrize("harm", ["a page", "an index", "the header", "cut short", "emptied"])
def test_a_damaged_database_is_named(forge, upstream, tmp_path, harm):
    forge.run("add", upstream)
    file = forge.data / "forge.db"
    [(size,)] = forge.sql("PRAGMA page_size")
    name = "ix_branches_date" if harm == "an index" else "ref_changes"
    [(page,)] = forge.sql("SELECT rootpage FROM sqlite_master WHERE name = ?", name)
    if harm in ("cut short", "emptied"):
        cut(file, 3 * size if harm == "cut short" else 0)
    else:
        overwrite(file, 0 if harm == "the header" else (page - 1) * size)
    for command in (("doctor",), ("doctor", "--quick"), ("backup", tmp_path / "backup")):
        report = forge.attempt(*command)
        assert report.exit_code == 1
        assert f"the database {file} is " in report.output
        assert "restore" in report.output
    assert not (tmp_path / "backup").exists()


@pytest.mark.sqlite
@pytest.mark.parametrize("text", [b"A description", b"CREATE TABLE tokens", b"last_cause"])
def test_overwritten_text_in_the_database_is_found(forge, upstream, tmp_path, text):
    forge.run("add", upstream, "--description", "A description")
    forge.sql("VACUUM")  # so that the file holds no stale copy of the text
    file = forge.data / "forge.db"
    overwrite(file, file.read_bytes().index(text))
    for command in (("doctor",), ("backup", tmp_path / "backup")):
        report = forge.attempt(*command)
        assert (report.exit_code, f"the database {file} is damaged" in report.output) == (1, True)


@pytest.mark.sqlite
def test_doctor_notices_that_the_database_was_lost(forge, upstream):
    forge.run("add", upstream)
    (forge.data / "forge.db").unlink()
    report = forge.attempt("doctor")
    assert report.exit_code == 1
    assert "FAIL  repos/1.git: it belongs to no mirror" in report.stdout


def test_a_failing_upstream_is_only_a_warning(forge, upstream, tmp_path):
    forge.run("add", upstream)
    upstream.path.rename(tmp_path / "elsewhere")
    forge.fail("sync")
    assert "warn  up: the last sync failed: there is no git repository" in forge.run("doctor")
