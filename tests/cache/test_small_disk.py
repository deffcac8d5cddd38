"""A disk that is smaller than `cache_size`: the cache gives way."""

import hashlib
import random

import pytest

from tests.support.disks import fill, free_bytes, small_disk
from tests.support.file_host import File, file_host
from tests.support.site import Forge
from tests.support.unpack import files_from_git, files_of

MIB = 2**20


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 100 * MIB) as folder:
        yield folder


@pytest.fixture
def forge(disk, upstream):
    upstream.commit(files={"zeros": bytes(15 * MIB)})
    forge = Forge(disk / "data")
    forge.run("add", upstream)
    return forge


def fill_the_cache(forge, upstream, server):
    commits = [upstream.commit() for _ in range(8)]
    forge.run("sync")
    for commit in commits:
        assert len(server.fetch(f"/up/archive/{commit}.tar").content) > 15 * MIB
    assert len(forge.cached()) >= 3


def test_downloads_and_a_large_sync_go_on(forge, upstream, disk):
    with forge.serve() as server:
        fill_the_cache(forge, upstream, server)
    assert 32 * MIB <= free_bytes(disk) < 50 * MIB
    upstream.git("config", "core.compression", "0")
    upstream.commit("large", {"noise": random.Random(1).randbytes(55 * MIB)})
    forge.run("sync")
    assert forge.served_refs("up") == upstream.branches_and_tags()


def test_a_pin_takes_the_caches_room_but_not_the_last_of_the_disk(forge, upstream, disk, tmp_path):
    def pin(path, content):
        return forge.attempt("pin", host.url + path, hashlib.sha256(content).hexdigest())

    with forge.serve() as server:
        fill_the_cache(forge, upstream, server)
    content = bytes(60 * MIB)
    with file_host(tmp_path) as host:
        host.files["/up/releases/download/v1/a"] = File(content)
        assert pin("/up/releases/download/v1/a", content).exit_code == 0
        for has_length in (True, False):
            host.files["/up/releases/download/v1/b"] = File(content + b"b", has_length=has_length)
            assert "the disk is full" in pin("/up/releases/download/v1/b", content + b"b").stderr
        assert "the disk is full" in pin("/up/raw/main/zeros", bytes(15 * MIB)).stderr
    assert len(list(forge.data.glob("files/*/*"))) == 1
    forge.run("doctor")


def test_the_server_starts_with_nothing_free(forge, upstream, disk):
    with forge.serve() as server:
        fill_the_cache(forge, upstream, server)
    fill(disk)
    with forge.serve() as server:
        content = server.fetch("/up/archive/main.zip").content
    assert files_of(content) == files_from_git(upstream, "main")


def test_when_nothing_can_give_way_the_message_says_why(forge, disk):
    with forge.serve() as server:
        fill(disk, leaving=5 * MIB)
        assert "The disk is full" in server.fetch("/up/archive/main.tar", 507).text
        assert forge.cached() == []
        server.fetch("/up/archive/main.zip")
        assert "FAIL  data folder: the disk is full" in forge.attempt("doctor").stdout
    forge.run("list")  # which closes the database, and so removes its side files
    fill(disk)
    assert "the disk is full" in forge.fail("serve", "--port", "0")
