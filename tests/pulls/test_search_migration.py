"""Pull requests that were stored in an earlier format can be searched after the migration."""

from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import JSON, MetaData, insert, inspect, select

from forge.base.resources import resource_dir
from forge.db.admin.migrate import migrate
from forge.db.admin.opening import postgresql_at
from forge.db.pulls import facts
from forge.db.pulls import queries as pulls
from forge.db.pulls.filters import Has, Within, Words
from forge.db.pulls.states import as_json
from forge.db.pulls.tables import pull_facts
from forge.db.sqlite import SqliteDatabase
from forge.records.conversations import Check, Comment, Conversation, Review, Thread, Verdict
from forge.records.pulls import Details, PullsState, State, User

WIDE = "".join(map(chr, range(0x20000, 0x20000 + 600)))  # four bytes each, and hard to compress
# The mirror, number, state and time of update of pull requests that all have one label.
ROWS = [(1, 1, "open", 30), (1, 2, "merged", 10), (1, 3, "open", 20), (2, 1, "closed", 5)]

DETAILS = Details(
    1,
    state=State.MERGED,
    ended_at=40,
    ended_by=User("Merger"),
    merge_id="a" * 40,
    milestone=WIDE,
    assignees=(User("Straße"), User()),
    reviewers=(User("asked"),),
)
SAID = Conversation(
    comments=(Comment(1, User("first"), 1),),
    threads=(Thread((Comment(2, User("second"), 2),)),),
    reviews=(
        Review(Comment(5, User("content"), 5), Verdict.COMMENTED),
        Review(Comment(4, User("content"), 4, "Good"), Verdict.APPROVED),
        Review(Comment(3, User("content"), 3), Verdict.CHANGES_REQUESTED),
    ),
    checks=(Check("a", "passed"), Check("b", "running")),
)


def add(connection, table, **values):
    """Gives every other column that needs a value an empty one."""
    required = (column for column in table.c if not column.nullable)
    blank = {c.name: [] if isinstance(c.type, JSON) else c.type.python_type() for c in required}
    connection.execute(insert(table), blank | values)


def fill(connection, revision):
    config, schema = Config(), MetaData()
    config.set_main_option("script_location", str(resource_dir("migrations")))
    config.attributes["connection"] = connection
    command.upgrade(config, revision)
    schema.reflect(
        connection, only=["mirrors", "pulls", "pull_labels", "pull_blocks", "pull_texts"]
    )
    for mirror_id, name in enumerate("ab", start=1):
        add(connection, schema.tables["mirrors"], id=mirror_id, name=name, name_key=name)
        add(connection, schema.tables["pull_blocks"], mirror_id=mirror_id)
    longest = {"search_text": WIDE, "search_author": WIDE, "target_branch": WIDE[:500].encode()}
    for mirror_id, number, state, updated_at in ROWS:
        key = {"mirror_id": mirror_id, "number": number}
        values = {"state": state, "updated_at": updated_at, "labels": "[]", **longest}
        add(connection, schema.tables["pulls"], **key, **values)
        add(connection, schema.tables["pull_labels"], **key, key="bug")
        texts = {
            "details": as_json(DETAILS),
            "conversation": as_json(SAID) if number == 1 else None,
        }
        add(connection, schema.tables["pull_texts"], **key, **texts)


@pytest.fixture(params=["sqlite-0002", "sqlite-0003", "postgresql-0003"])
def migrated(request, tmp_path):
    engine, revision = request.param.split("-")
    if engine == "sqlite":
        database = SqliteDatabase(tmp_path / "forge.db")
    else:
        database = postgresql_at(request.getfixturevalue("database_url"))
    with closing(database):
        with database.writing() as connection:
            fill(connection, revision)
        migrate(database)
        with database.writing() as connection:
            yield connection


def test_filters_count_and_sort_the_rows_of_an_earlier_format(migrated):
    assert not inspect(migrated).has_table("pull_blocks")
    for query in (
        [Has("label", ("Bug",))],
        [Words((WIDE[-3:],))],
        [Has("author", (WIDE,)), Has("target", (WIDE[:500],))],
        [Has("milestone", (WIDE,)), Within("ended_at", 40, 40)],
    ):
        matches = pulls.matching(migrated, 1, query, "updated_at", PullsState())
        assert matches.counts == {State.OPEN: 2, State.MERGED: 1}
        page = pulls.page(migrated, matches, list(State), descending=False, number=1, size=20)
        assert [pull.number for pull in page.items] == [2, 3, 1]


def test_the_facts_are_those_that_an_import_would_store(migrated):
    query = select(pull_facts.c.kind, pull_facts.c.value).filter_by(mirror_id=1, number=1)
    filled = set(migrated.execute(query))
    assert {("assignee", "strasse"), ("review", "approved"), ("status", "running")} < filled
    facts.store_details(migrated, 1, DETAILS)
    facts.store_conversation(migrated, 1, 1, SAID)
    assert set(migrated.execute(query)) == filled
