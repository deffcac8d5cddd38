"""SQLite 3.26 is enough, and an older one is refused. See also `scripts/test-old-sqlite`."""

import os
import sqlite3
from pathlib import Path

import pytest

from forge.config.settings import Settings
from forge.db.pulls import imports
from forge.store.folder import open_store
from tests.support.repos import Repo

pytestmark = pytest.mark.sqlite

OLD_SQLITE = str(Path(__file__).parents[1] / "support/old_sqlite")
MANY = 1100  # more than the 999 parameters that one statement may have


@pytest.mark.parametrize("command", ["list", "doctor", "sync", "serve --port 0"])
def test_an_older_library_is_refused_before_it_touches_anything(forge, monkeypatch, command):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 25, 3))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.25.3")
    message = forge.fail(*command.split())
    assert "SQLite 3.26 or newer is needed, but this Python uses SQLite 3.25.3" in message
    assert not (forge.data / "forge.db").exists()


@pytest.fixture(scope="module")
def crowded(module_forge, tmp_path_factory):
    """A mirror with many pull requests, and a commit that mentions them all."""
    upstream = Repo(tmp_path_factory.mktemp("crowded") / "up.git")
    upstream.commit()
    head = upstream.commit("topic")
    upstream.set_many({f"refs/pull/{number}/head": head for number in range(1, MANY + 1)})
    upstream.commit(message="All\n\n" + " ".join(f"#{number}" for number in range(1, MANY + 1)))
    module_forge.run("add", upstream, "--pulls")
    with module_forge.serve(PYTHONPATH=OLD_SQLITE) as server:
        yield server


def test_a_server_loads_the_same_library_as_the_tests(crowded):
    def libraries(pid):
        mapped = Path(f"/proc/{pid}/maps").read_text().split()
        return {Path(word) for word in mapped if "/libsqlite3" in word}

    assert libraries(crowded.process.pid) == libraries(os.getpid())
    if chosen := os.environ.get("TEST_SQLITE_LIBRARY"):
        assert libraries(crowded.process.pid) == {Path(chosen).resolve()}


def test_a_message_with_many_references(crowded):
    assert len(crowded.page("/up/-/commit/main").select("a.reference")) == MANY


def test_a_search_for_many_numbers(crowded):
    numbers = "&".join(f"iids[]={1 + 1024 * step}" for step in range(1000))
    found = crowded.fetch(f"/api/v4/projects/up/merge_requests?{numbers}").json()
    assert sorted(each["iid"] for each in found) == [1, 1025]


def test_many_pull_requests_are_marked_to_be_read_at_once(crowded, module_forge):
    with open_store(Settings(module_forge.data)) as store, store.db.writing() as connection:
        connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        imports.mark_unread(connection, 1, range(2, MANY + 1), at=7)
    assert module_forge.sql("SELECT number FROM pulls WHERE read_at != 7") == [(1,)]
