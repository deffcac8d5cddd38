"""A repository's size is kept in its row, and `forge list` shows it."""

import random

from tests.support.release_hosts import GitHubReleases
from tests.support.site import Forge

NOISE = random.Random(1).randbytes(300_000)


def checked_size(forge):
    files = (forge.repository("up").path / "objects").rglob("*")
    size = forge.mirrors()["up"]["repository_bytes"]
    assert size == sum(path.stat().st_size for path in files if path.is_file())
    return size


def test_the_size_follows_syncs_forgetting_repairs_and_restores(forge, upstream, tmp_path):
    forge.run("add", upstream)
    assert 0 < checked_size(forge) < 20_000
    large = upstream.commit("large", files={"noise": NOISE})
    forge.run("sync")
    assert checked_size(forge) > len(NOISE)
    upstream.delete("refs/heads/large")
    forge.run("sync")
    forge.run("forget", "up", large)
    assert checked_size(forge) < 20_000

    for pack in (forge.repository("up").path / "objects").glob("pack/*.pack"):
        pack.unlink()
    forge.sql("UPDATE mirrors SET repository_bytes = 1")
    forge.run("doctor", "--repair")
    checked_size(forge)

    forge.sql("UPDATE mirrors SET repository_bytes = NULL")
    forge.run("backup", tmp_path / "backup")
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    checked_size(restored)


def test_an_idle_sync_measures_only_a_repository_that_has_no_size_yet(forge, upstream):
    forge.run("add", upstream)
    forge.sql("UPDATE mirrors SET repository_bytes = NULL")
    assert forge.run("list").splitlines()[1].split()[4] == "-"
    forge.run("sync")
    checked_size(forge)
    forge.sql("UPDATE mirrors SET repository_bytes = 7")
    forge.run("sync")
    assert forge.mirrors()["up"]["repository_bytes"] == 7


def test_the_list_adds_kept_files_and_counts_equal_ones_once(forge, upstream):
    with GitHubReleases() as host:
        host.release("v1", {"a": NOISE, "b": NOISE})
        forge.run("add", upstream, *host.options, "--assets", "*")
    assert forge.mirrors()["up"]["kept_bytes"] == len(NOISE)
    assert f" {(checked_size(forge) + len(NOISE)) / 1024:.1f} KiB " in forge.run("list")
