"""Work on one mirror, and an idle run, must not read all the others."""

import contextlib
import re

import pytest
from sqlalchemy import Engine, event

from forge.config.settings import Settings
from forge.db import mirror_lists, mirrors
from forge.db.mirror_lists import MirrorQuery
from forge.db.submodules import queries as submodules
from forge.store.folder import open_store

SCAN_OF_MIRRORS = re.compile(r"SCAN (TABLE )?(mirrors|parents|named|owning)\b")
PARTIAL_INDEX = re.compile("INDEX ix_mirrors_(pending|private)")


@pytest.fixture
def planning(forge, upstream):
    """Gathers the steps of SQLite's plan for each query that is run inside it."""
    if forge.database_url:
        pytest.skip("PostgreSQL scans any table that is this small")
    forge.run("add", upstream)

    @contextlib.contextmanager
    def plans():
        steps = []

        def explain(_connection, cursor, statement, parameters, *_):
            if statement.startswith(("SELECT", "UPDATE", "DELETE")):
                one = parameters[0] if isinstance(parameters, list) else parameters
                plan = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", one)
                steps.extend(step for *_, step in plan)

        event.listen(Engine, "before_cursor_execute", explain)
        try:
            yield steps
        finally:
            event.remove(Engine, "before_cursor_execute", explain)
        assert steps

    return plans


def scans(steps):
    return [s for s in steps if SCAN_OF_MIRRORS.match(s) and not PARTIAL_INDEX.search(s)]


def test_adding_and_syncing_read_no_other_mirror(forge, upstream, planning):
    for command in (("add", upstream, "--name", "other"), ("sync", "--due"), ("sync", "other")):
        with planning() as steps:
            forge.run(*command)
        assert scans(steps) == []


def test_what_pages_ask_about_other_mirrors_is_indexed(forge, planning):
    with open_store(Settings(forge.data)) as store, store.db.reading() as connection:
        with planning() as steps:
            assert not mirrors.any_is_private(connection)
            assert submodules.gaps(connection, 1) == []
        assert scans(steps) == []
        with planning() as steps:
            query = MirrorQuery(None, order_by="last_success_at", descending=True)
            mirror_lists.page(connection, query, 1, total=1)
        assert "COVERING INDEX ix_mirrors_synced" in steps[0]


@pytest.mark.parametrize("most", [1, 2])
def test_a_search_lists_the_same_whether_or_not_it_is_narrowed(forge, upstream, monkeypatch, most):
    for name in ("a/lib", "b/lib", "b/app"):
        forge.run("add", upstream, "--name", name)
    monkeypatch.setattr(mirror_lists, "MOST_NARROWED", most)
    with open_store(Settings(forge.data, forge.database_url)) as store, store.db.reading() as rows:
        query = mirror_lists.narrowed(rows, MirrorQuery(None, ("/lib",)))
        assert bool(query.words) == (most == 1)
        assert mirror_lists.counts(rows, query) == (2, 0)
        assert [each.name for each in mirror_lists.page(rows, query, 1).items] == ["a/lib", "b/lib"]
