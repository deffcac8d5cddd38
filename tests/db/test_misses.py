"""The record of misses: its sums, its bounds, and what counts as mended."""

import time

import pytest

from forge.config.settings import Settings
from forge.db import misses
from forge.records.misses import Miss, Reason
from forge.store.folder import open_store

NOW = int(time.time())


@pytest.fixture
def db(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store:
        yield store.db


def miss(repository, file="info/refs", requests=1, at=NOW):
    return Miss(f"/{repository}/{file}", Reason.NO_MIRROR, repository, None, requests, at, at)


def add(db, *new):
    with db.writing() as connection:
        misses.add(connection, new, NOW)
        return misses.top(connection)


def test_batches_add_up_and_a_repository_reads_as_one(db):
    add(db, miss("o/r", requests=2), miss("O/R", "archive/v1.zip"), miss("o/other"))
    assert add(db, miss("o/r", at=NOW - 9))[0] == miss("o/r", requests=3)._replace(first_at=NOW - 9)
    with db.reading() as connection:
        [first] = misses.top_repositories(connection, 1)
        assert first[:6] == ("O/R", Reason.NO_MIRROR, 4, 2, NOW - 9, NOW)
        assert misses.totals(connection) == dict.fromkeys(Reason, 0) | {Reason.NO_MIRROR: 5}


def test_a_flood_pushes_out_neither_the_frequent_nor_the_latest(db, monkeypatch):
    monkeypatch.setattr(misses, "MAX_ROWS", 10)
    add(db, miss("fleet/r", requests=3, at=NOW - 999))
    add(db, *(miss(f"flood/{n}", requests=2, at=NOW - 5) for n in range(100)))
    left = [each.repository for each in add(db, miss("new/r"))]
    assert (len(left), left[0], left[-1]) == (10, "fleet/r", "new/r")


def test_an_old_miss_is_hidden_and_then_dropped(db, forge):
    assert add(db, miss("o/r", at=NOW - misses.KEPT_SECONDS - 1)) == []
    add(db)
    assert forge.sql("SELECT * FROM misses") == []


def test_a_miss_is_mended_by_its_mirror(forge, upstream):
    forge.run("add", upstream, "--name", "o/r", "--alias", "o/alias")
    forge.sql("INSERT INTO other_places VALUES (1, 'example.org/old/name')")
    names = "O/R", "o/alias", "github.com/o/r", "example.org:8443/old/name", "o/other"
    with open_store(Settings(forge.data, forge.database_url)) as store:
        assert add(store.db, *map(miss, names)) == [miss("o/other")]
