"""Objects that are fetched because a visitor asks for them."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.records.fetching import SMALL_BYTES
from tests.lfs.fetching.conftest import oids, url_of
from tests.support.lfs_host import MEDIA_TYPE, oid_of, pointer_text, pointer_to
from tests.support.site import Forge
from tests.support.tools import wait_until


@pytest.fixture(scope="module")
def large():
    return random.Random(1).randbytes(SMALL_BYTES + 1)


def bury(game, *contents):
    """Leaves these in the history alone."""
    game.commit(*contents)
    game.repo.commit(files={f"{number}.bin": None for number in range(len(contents))})


def ask_batch(server, *contents):
    objects = [{"oid": oid_of(each), "size": len(each)} for each in contents]
    answer = server.post(
        "/game.git/info/lfs/objects/batch",
        json={"operation": "download", "objects": objects},
        headers={"Content-Type": MEDIA_TYPE},
    )
    assert answer.status_code == 200
    return answer.json()["objects"]


def test_a_crowd_shares_one_batch_and_one_download_of_each(game):
    contents = [b"old %d" % number for number in range(6)]
    bury(game, *contents)
    game.add()
    with game.forge.serve() as server, ThreadPoolExecutor(18) as pool:
        answers = pool.map(lambda each: server.fetch(url_of(each)).content, contents * 3)
        wait_until(lambda: len(game.wishes()) == 6)
        server.fetch("/game")  # no page thread is waiting
        game.cron()
        assert list(answers) == contents * 3
    assert [set(batch) for batch in game.host.batches] == [oids(*contents)]
    assert len(game.host.downloads) == 6
    assert game.forge.sql("SELECT part FROM lfs_jobs") == []


def test_a_wish_passes_downloads_that_hang(game, large):
    bury(game, b"small", large)
    game.add()
    game.commit(b"ahead")
    with game.forge.serve(sync=True) as server, game.stalling(large, b"ahead") as asked:
        game.forge.sql("UPDATE mirrors SET next_sync_at = 1")
        ask_batch(server, large)
        assert asked.wait(60)
        assert server.fetch(url_of(b"small")).content == b"small"
        assert game.held() == oids(b"small")


def test_a_wish_joins_the_download_ahead(game, large):
    game.add()
    game.commit(large)
    game.forge.sql("UPDATE mirrors SET next_sync_at = 1")
    with ThreadPoolExecutor(1) as pool, game.forge.serve(sync=True) as server:
        with game.stalling(large) as asked:
            assert asked.wait(60)
            answer = pool.submit(server.fetch, url_of(large))
            wait_until(lambda: len(game.host.batches) == 2)
        assert answer.result().content == large
        wait_until(lambda: not game.forge.sql("SELECT part FROM lfs_jobs"))
    assert game.host.downloads == [oid_of(large)]


def test_a_large_object_is_sent_before_all_of_it_is_here(game, large):
    bury(game, large)
    game.add()
    game.host.cuts = [SMALL_BYTES // 2]
    with game.forge.serve(sync=True) as server, game.stalling(large, after=1) as asked:
        with server.stream("GET", url_of(large)) as answer:
            pieces = answer.iter_raw()
            first = next(pieces)
            assert asked.wait(60)
            assert game.held() == set()
            game.go_on.set()
            assert first + b"".join(pieces) == large
        assert game.held() == oids(large)


@pytest.mark.parametrize(("option", "status"), [("--private", 200), ("--public", 502)])
def test_only_a_private_mirrors_visitor_spends_its_login(game, tmp_path, option, status):
    bury(game, b"old")
    game.commit(b"new")
    game.host.password = "hush-hush"
    (tmp_path / "token").write_text("hush-hush")
    game.add("--token-file", tmp_path / "token", option)
    assert game.held() == oids(b"new")
    token = game.forge.run("token", "create", "reader", "--all").split()[-1]
    with game.forge.serve() as server:
        game.download(server, b"old", status, auth=("reader", token))
    assert ("Authorization" in game.host.batch_headers[-1]) == (status == 200)


def test_with_the_upstream_down_a_wish_fails_and_is_not_repeated_at_once(game):
    bury(game, b"old")
    game.commit(b"new")
    game.add()
    game.host.stop()
    with game.forge.serve() as server:
        assert server.fetch(url_of(b"new")).content == b"new"
        assert "unreachable" in game.download(server, b"old", 502).text
        game.forge.sql("UPDATE lfs_fetches SET held_until = ?", int(time.time()) + 600)
        server.fetch(url_of(b"old"), 502)
    assert (game.wishes(), game.state["failing"]) == ([], 1)


def test_an_object_that_was_missing_is_asked_for_again_after_its_hold(game):
    game.repo.commit(files={"0.bin": pointer_text(b"late")})
    game.commit(b"new")
    game.add()
    with game.forge.serve() as server:
        game.download(server, b"late", 404)
        game.host.add("game", b"late")
        game.forge.sql("UPDATE lfs_fetches SET held_until = 1")
        assert game.download(server, b"late").content == b"late"
    assert game.state["failing"] == 0


def test_a_wish_that_nobody_takes_up_is_refused_and_left_for_cron(game):
    bury(game, b"old")
    game.add()
    with game.forge.serve() as server:
        ask_batch(server, b"old")
        game.forge.sql("UPDATE lfs_jobs SET wait_until = 1")
        assert "no sync or worker" in server.fetch(url_of(b"old"), 503).text
        game.cron()
        assert server.fetch(url_of(b"old")).content == b"old"


def test_a_lie_does_not_answer_for_the_true_pointer(game):
    game.repo.commit(files={"0.bin": pointer_to(oid_of(b"true"), 3)})
    bury(game, b"true")
    game.add()
    with game.forge.serve() as server:
        ask_batch(server, b"true")
        assert game.download(server, b"true").content == b"true"


def test_a_damaged_object_is_fetched_again_for_its_visitor(game):
    game.commit(b"sound")
    game.add()
    game.path(b"sound").write_bytes(b"SOUND")
    with game.forge.serve() as server:
        assert game.download(server, b"sound").content == b"sound"


def test_a_worker_fulfils_a_wish_after_a_move_to_postgresql(game, tmp_path, database_url):
    game.forge = Forge(tmp_path / "moved")
    bury(game, b"old")
    game.commit(b"new")
    game.add()
    game.forge = Forge(game.forge.data, database_url)
    game.forge.run("move-database")
    with game.forge.spawn("worker") as worker:
        try:
            wait_until(
                lambda: game.forge.sql("SELECT 1 FROM pg_tables WHERE tablename LIKE 'procr%%'")
            )
            with game.forge.serve() as server:
                assert server.fetch(url_of(b"old")).content == b"old"
        finally:
            worker.terminate()
    assert game.held() == oids(b"old", b"new")
