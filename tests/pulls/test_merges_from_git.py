"""What git proves of a merge, once the API no longer tells."""

from contextlib import closing

import pytest
from sqlalchemy import MetaData

from forge.db.admin.migrate import migrate
from forge.db.pulls import queries as pulls
from forge.db.sqlite import SqliteDatabase
from tests.pulls.test_search_migration import add, fill
from tests.support.rest import Reply
from tests.support.site import text_of


def states(forge):
    return dict(forge.sql("SELECT number, state FROM pulls"))


def merge(repo, head, into="main"):
    return repo.commit(into, {}, parents=[repo.git("rev-parse", into), head], message="Merge")


@pytest.mark.parametrize("api", ["switched off", "switched off later", "gone"])
def test_merges_are_followed_without_the_api(forge, github, upstream, api):
    root = upstream.git("rev-parse", "main")
    upstream.set("refs/heads/release", root)
    heads = {
        n: upstream.commit(f"topic-{n}", {f"f{n}": "x\n"}, parents=[root]) for n in range(1, 8)
    }
    for number, head in heads.items():
        target = "release" if number in (3, 4) else "main"
        github.open(number, head, base={"ref": target, "sha": root})
    github.pulls[5].close()
    forge.run("add", upstream, *github.options)

    upstream.set("refs/heads/main", heads[1])
    for number in (2, 4, 5):  # 4 is meant for another branch, and 5 was closed
        merge(upstream, heads[number])
    merge(upstream, heads[3], "release")
    upstream.set("refs/pull/6/head", upstream.commit())  # its author reset it to main
    github.before = lambda _: Reply({}, 404)
    if api == "switched off later":
        github.before = lambda _: Reply({}, 429)
        forge.run("sync")
    if api == "gone":
        forge.fail("sync")
    else:
        forge.run("edit", "up", "--api", "none")
        forge.run("sync")
    expected = ["merged", "merged", "merged", "open", "closed", "open", "open"]
    assert states(forge) == dict(enumerate(expected, start=1))
    assert forge.mirrors()["up"]["pulls"]["merged"] == 3


def test_the_page_of_such_a_merge_and_the_apis_return(shared, server, publish, github, upstream):
    pull = github.open(1, upstream.commit("topic", {"new": "text\n"}))
    name = publish(upstream, *github.options)
    shared.run("edit", name, "--api", "none")
    merged = merge(upstream, pull.head)
    shared.run("sync", name)
    page = server.page(f"/{name}/pull/1")
    assert text_of(page.select_one(".summary")).startswith("Merged Someone merged 1 commit")
    assert "deleted user" not in page.text
    assert "as it was last imported" in page.text
    assert "as they were imported" in server.page(f"/{name}/pulls").select_one(".source").text
    assert "+text" in server.fetch(f"/{name}/pull/1.diff").text

    pull.merge(merged)
    shared.run("edit", name, "--api", "github", *github.options)
    shared.run("sync", name)
    assert "maintainer merged 1 commit" in text_of(server.page(f"/{name}/pull/1"))


def test_the_upgrade_takes_back_a_merge_that_git_cannot_prove(tmp_path):
    with closing(SqliteDatabase(tmp_path / "forge.db")) as database:
        with database.writing() as connection:
            fill(connection, "0003")
            schema = MetaData()
            schema.reflect(connection, only=["pulls", "pull_states"])
            add(connection, schema.tables["pull_states"], mirror_id=1, labels="[]")
            merged = {"mirror_id": 1, "state": "merged", "head_id": "a", "landed_by": "a"}
            add(connection, schema.tables["pulls"], number=4, **merged)
            add(connection, schema.tables["pulls"], number=5, landed_after="b", **merged)
            add(connection, schema.tables["pulls"], number=6, is_imported=True, **merged)
        migrate(database)
        with database.reading() as connection:
            assert pulls.state_of(connection, 1).counts == {"open": 2, "merged": 3, "unknown": 1}
