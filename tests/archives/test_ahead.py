"""New tags are built before anyone asks, in the forms in which earlier ones were downloaded."""

import hashlib
import os
import random
import re
from contextlib import closing, nullcontext

import pytest

from forge.archives import ahead, forms
from forge.archives.addresses import ArchiveAddress, Style, current_archive
from forge.archives.formats import Format
from forge.archives.service import Archives
from forge.cache import ahead as room
from forge.config.settings import load_settings
from forge.mirror import registry
from forge.store.folder import open_store
from tests.support.tools import shim, wait_until

GITHUB = ArchiveAddress(Style.GITHUB, "v1", Format.TAR_GZ)


def waiting(forge):
    return [
        path
        for path in forge.cached()
        if path.match("*-*/*.ahead") and "building" not in path.parts
    ]


def recorded(forge):
    return sorted(os.fsdecode(name) for (name,) in forge.sql("SELECT file_name FROM checksums"))


def counted(server, outcome):
    pattern = rf'forge_archives_ahead_total{{outcome="{outcome}"}} (\S+)'
    return sum(map(float, re.findall(pattern, server.fetch("/-/metrics").text)))


def release(forge, upstream, *names, files=None):
    commit = upstream.commit(files=files)
    upstream.set_many({f"refs/tags/{name}": commit for name in names})
    forge.run("sync")
    return commit


def test_a_server_builds_a_new_tag_once_and_records_it_when_it_is_asked_for(
    forge, upstream, builds
):
    with forge.serve("--workers", "2", PATH=builds.path) as server:
        server.fetch("/up/archive/refs/tags/v1.tar.gz")
        server.fetch("/up/-/archive/v1/up-v1.zip")
        server.fetch("/up/archive/main.zip")
        before = recorded(forge)
        release(forge, upstream, "v2")
        wait_until(lambda: counted(server, "built") == 2)
        assert (builds.count, recorded(forge)) == (5, before)

        for path in ("/up/archive/v2.tar.gz", "/up/-/archive/v2/up-v2.zip"):
            answer = server.fetch(path)
            assert {"Content-Length", "Repr-Digest"} <= set(map(str.title, answer.headers))
            sha256 = hashlib.sha256(answer.content).hexdigest()
            assert forge.sql("SELECT 1 FROM checksums WHERE first_sha256 = ?", sha256)
        assert (builds.count, waiting(forge)) == (5, [])
        forge.delete_cache()
        assert server.fetch(path).content == answer.content
        assert "CHECKSUM" not in server.log.read_text()


def test_a_request_does_not_wait_for_a_starved_build(forge, upstream, builds, tmp_path):
    script = f"""case "$*" in archive*up-2/*) if [ $(nice) = 19 ]; then
        touch {tmp_path}/starved
        while [ -e {tmp_path}/starved ]; do sleep 0.02; done
      fi; esac
      exec "$REAL" "$@" """
    if os.nice(0) == 19:
        script = script.replace("[ $(nice) = 19 ]", f"mkdir {tmp_path}/first")
    with forge.serve(
        PATH=shim(tmp_path / "slow", "git", script), FORGE_ARCHIVE_BUILDS="1"
    ) as server:
        server.fetch("/up/archive/v1.tar.gz")
        release(forge, upstream, "v2")
        wait_until((tmp_path / "starved").exists)
        server.fetch("/up/archive/v2.tar.gz")
        (tmp_path / "starved").unlink()
        wait_until(lambda: counted(server, "overtaken") == 1)
        assert not waiting(forge)


class Site:
    """What a server and its child do, in this process."""

    def __init__(self, store, archives):
        self.store, self.archives = store, archives

    def order(self, address):
        mirror = registry.find_mirror(self.store, "up")
        return self.archives.order(mirror, current_archive(self.store, mirror, address))

    def download(self, address):
        order = self.order(address)
        (self.archives.find(order) or self.archives.build(order)).close()

    def is_ready(self, address):
        return bool(self.store.cache.last_used(self.order(address).ahead_key))

    def build_ahead(self):
        with self.store.db.reading() as connection:
            arrivals = ahead.arrivals(connection, range(1000))
        builder = ahead.AheadBuilder(self.store, self.archives)
        return [outcome for arrival in arrivals for outcome in builder.build(arrival)]


@pytest.fixture
def site(forge, upstream):
    upstream.git("tag", "-a", "-m", "One", "v1")
    forge.run("add", upstream)
    settings = load_settings(forge.data, {"database_url": forge.database_url, "cache_size": "2MB"})
    with (
        open_store(settings) as store,
        closing(Archives(store, lambda _: nullcontext())) as archives,
    ):
        yield Site(store, archives)


@pytest.mark.parametrize(
    ("style", "spelled", "archive_format"),
    [
        (Style.GITHUB, "tags/{}", Format.ZIP),
        (Style.GITHUB_LEGACY, "{}", Format.TAR_GZ),
        (Style.GITLAB, "{0}/up-{0}", Format.TAR_BZ2),
        (Style.GITLAB_API, "{}", Format.TAR),
    ],
)
def test_only_the_form_that_was_asked_for_is_built(
    forge, upstream, site, style, spelled, archive_format
):
    site.download(ArchiveAddress(style, spelled.format("v1"), archive_format))
    release(forge, upstream, "v2")
    assert site.build_ahead() == ["built"]
    assert site.is_ready(ArchiveAddress(style, spelled.format("v2"), archive_format))
    assert site.build_ahead() == ["overtaken"]  # as for a second server


def test_other_downloads_and_old_ones_ask_for_nothing(forge, upstream, site):
    site.download(ArchiveAddress(Style.GITHUB, "main", Format.ZIP))
    site.download(ArchiveAddress(Style.GITLAB, "v1", Format.ZIP, path="f"))
    site.download(ArchiveAddress(Style.GITHUB, upstream.git("rev-parse", "main"), Format.ZIP))
    release(forge, upstream, "v2")
    assert site.build_ahead() == []

    site.download(GITHUB)
    assert site.build_ahead() == ["built"]
    release(forge, upstream, "v3")
    forge.sql("UPDATE checksums SET first_built_at = first_built_at - 366 * 86400")
    assert site.build_ahead() == []  # what was only built ahead keeps no form alive


def test_a_flood_of_tags_causes_few_builds(forge, upstream, site):
    for each in Format:
        site.download(ArchiveAddress(Style.GITHUB, "v1", each))
    release(forge, upstream, *(f"v2.{number}" for number in range(500)))
    site.download(ArchiveAddress(Style.GITHUB, "v2.0", Format.TAR))
    assert site.build_ahead() == ["built"] * ahead.MOST_TAGS * forms.MOST_FORMS
    assert site.is_ready(ArchiveAddress(Style.GITHUB, "v2.499", Format.TAR))


def test_export_subst_is_left_to_the_first_request(forge, upstream, site):
    site.download(GITHUB)
    release(forge, upstream, "v2", files={".gitattributes": "f export-subst", "f": "$Format:%D$"})
    assert site.build_ahead() == ["export_subst"]
    assert (waiting(forge), recorded(forge)) == ([], ["up-1.tar.gz"])
    assert not forge.sql("SELECT 1 FROM kept_files")


def test_it_takes_a_share_of_the_cache_and_evicts_only_what_is_idle(
    forge, upstream, site, monkeypatch
):
    site.download(GITHUB)
    noise = random.Random(1).randbytes
    release(forge, upstream, "v2", "v3", files={"noise": noise(150_000)})
    assert site.build_ahead() == ["built", "no_room"]

    forge.sql("DELETE FROM syncs")
    site.store.cache.discard(
        site.order(ArchiveAddress(Style.GITHUB, "v3", Format.TAR_GZ)).ahead_key
    )
    for branch in ("a", "b", "c"):
        upstream.commit(branch, {"noise": noise(590_000)})
    release(forge, upstream, "v4")
    for branch in ("a", "b", "c"):
        site.download(ArchiveAddress(Style.GITHUB, branch, Format.ZIP))
    in_use = forge.cached()
    assert len(in_use) == 4
    assert site.build_ahead() == ["no_room"]
    assert forge.cached() == in_use

    monkeypatch.setattr(room, "IDLE_DAYS", 0)
    assert site.build_ahead() == ["built"]
    room.share_left(site.store.cache)
    assert not waiting(forge)


def test_forget_removes_what_was_built_ahead(forge, upstream, site):
    site.download(GITHUB)
    commit = release(forge, upstream, "v2")
    assert site.build_ahead() == ["built"]
    upstream.set_many({"refs/tags/v2": None, "refs/heads/main": f"{commit}^"})
    forge.run("sync")
    forge.run("forget", "up", commit)
    assert site.build_ahead() == []
    assert not waiting(forge)
