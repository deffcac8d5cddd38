"""The cache's limit, its order of eviction, and what they cost."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.cache import space, sweeping
from forge.cache.folder import Cache, Key, Shelf
from forge.cache.header import HEADER_BYTES

SHELF = Shelf(1, 0)
SIZE = 10_000  # of each file, with its header


def put(cache, name, shelf=SHELF):
    content = bytes(SIZE - HEADER_BYTES)
    cache.get(Key(shelf, name), lambda draft: draft.write([content]), lambda _: True).close()


def names(folder):
    return {path.name for path in folder.glob("*-*/*")}


def let_the_clock_tick():
    time.sleep(0.011)  # file times are only as fine as the kernel's tick


def test_processes_share_the_limit_and_evict_what_was_used_longest_ago(tmp_path):
    one, two = Cache(tmp_path, 4 * SIZE + SIZE // 2), Cache(tmp_path, 4 * SIZE + SIZE // 2)
    for cache, name in zip((one, two) * 3, "abcdef", strict=True):
        put(cache, name)
        let_the_clock_tick()
    assert names(tmp_path) == set("cdef")
    one.find(Key(SHELF, "c")).close()  # `two` has queued it for eviction by now
    let_the_clock_tick()
    put(two, "g")
    assert names(tmp_path) == set("cefg")
    assert one.space.used() == 4 * SIZE


def test_threads_that_see_the_same_shortfall_evict_for_it_once(tmp_path, monkeypatch):
    for name in "abcdef":
        put(Cache(tmp_path, 100 * SIZE), name)
    smaller = Cache(tmp_path, 4 * SIZE).space
    both_have_looked, used, looks = threading.Barrier(2, timeout=60), smaller.used, []

    def look_together():
        found, thread = used(), threading.get_ident()
        if thread not in looks:
            looks.append(thread)
            both_have_looked.wait()
        return found

    monkeypatch.setattr(smaller, "used", look_together)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(smaller.make_room, [0, 0]))
    assert len(names(tmp_path)) == 4


def test_builds_and_evictions_do_not_list_the_cache(tmp_path, monkeypatch):
    (tmp_path / str(SHELF)).mkdir()
    for number in range(500):
        (tmp_path / str(SHELF) / f"old{number}").write_bytes(bytes(SIZE))
    cache = Cache(tmp_path, 500 * SIZE)
    cache.space.recount()
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    for number in range(50):
        put(cache, f"new{number}")
    assert set(listed) == {tmp_path / space.DRAFTS}
    assert {f"new{number}" for number in range(50)} <= names(tmp_path)
    assert 450 <= len(names(tmp_path)) <= 500


def test_the_queue_is_refilled_when_it_runs_out(tmp_path, monkeypatch):
    monkeypatch.setattr(space, "_QUEUE_LENGTH", 3)
    for number in range(20):
        put(Cache(tmp_path, 100 * SIZE), f"{number}")
    Cache(tmp_path, 2 * SIZE).space.make_room()
    assert len(names(tmp_path)) == 2


@pytest.mark.parametrize("lost", ["everything", "the ledger", "the ledger's text", "the files"])
def test_the_limit_holds_whatever_is_deleted(tmp_path, lost):
    folder = tmp_path / "cache"
    cache = Cache(folder, 3 * SIZE + SIZE // 2)
    [put(cache, name) for name in "abc"]
    if lost == "the ledger":
        (folder / space.LEDGER).unlink()
    elif lost == "the ledger's text":
        (folder / space.LEDGER).write_text("?" * 99)
    else:
        shutil.rmtree(folder if lost == "everything" else folder / str(SHELF))
    for name in "defg":
        let_the_clock_tick()
        put(cache, name)
    assert names(folder) == set("efg")


def test_files_of_other_generations_and_earlier_releases_are_swept(tmp_path):
    cache = Cache(tmp_path, 100 * SIZE)
    (tmp_path / f"1-{'a' * 40}-{'b' * 32}.zip").write_bytes(bytes(SIZE))
    for name, shelf in {"old": Shelf(1, 0), "now": Shelf(1, 2), "other": Shelf(11, 0)}.items():
        put(cache, name, shelf)
    sweeping.keep_only(cache, lambda: {Shelf(1, 2), Shelf(11, 0)})
    assert (names(tmp_path), cache.space.used()) == ({"now", "other"}, 2 * SIZE)
    sweeping.remove_mirror(cache, 1)
    assert {path.name for path in tmp_path.iterdir()} == {"11-0", space.DRAFTS, space.LEDGER}
