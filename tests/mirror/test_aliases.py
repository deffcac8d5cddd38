"""Aliases and renaming."""

import hmac
import subprocess

import pytest

from forge.backup.create import create_backup
from forge.base.locks import locked, shared
from forge.config.settings import load_settings
from forge.db.releases.fetches import work_name
from forge.jobs.kinds import FETCHES, KINDS, SYNC, Work
from forge.jobs.scheduler import Scheduler
from forge.mirror import aliases
from forge.mirror.registry import find_mirror
from forge.store.folder import open_store
from tests.support.repos import Repo, git
from tests.support.site import Forge


def names(forge):
    return {name: mirror["aliases"] for name, mirror in forge.mirrors().items()}


def declare(forge, upstream, *entries):
    tables = (
        f"[[mirrors]]\nupstream = '{upstream}'\nname = '{name}'\naliases = {others!r}\n"
        for name, *others in entries
    )
    forge.configure("".join(tables))


@pytest.fixture
def store(forge, upstream, monkeypatch):
    forge.run("add", upstream, "--name", "old")
    monkeypatch.setenv("FORGE_DATABASE_URL", forge.database_url)
    with open_store(load_settings(forge.data, {})) as store:
        yield store


def test_a_renamed_mirror_answers_to_every_name_with_the_same_bytes(forge, upstream, tmp_path):
    upstream.git("tag", "v1")
    forge.run("add", upstream, "--name", "a/old", "--alias", "Other", "--private")
    token = forge.run("token", "create", "t", "--mirror", "other").strip()
    archives = ("archive/v1.tar.gz", "zipball/v1", "-/archive/v1/old-v1.zip", "archive/main.zip")
    with forge.serve(FORGE_WEBHOOK_SECRET="secret") as server:
        server.fetch("/other", 404)
        server.headers["Private-Token"] = token
        before = [server.fetch(f"/a/old/{each}").content for each in archives]
        forge.run("edit", "OTHER.git", "--name", "b/new")
        assert names(forge) == {"b/new": ["a/old", "Other"]}
        forge.delete_cache()
        for name in ("b/new", "a/old", "other", "github.com/a/old"):
            assert [server.fetch(f"/{name}/{each}").content for each in archives] == before
        assert server.fetch("/api/v4/projects/a%2Fold").json()["path_with_namespace"] == "b/new"
        assert server.fetch("/api/v3/repos/a/old").json()["full_name"] == "b/new"
        url = server.url.replace("://", f"://x:{token}@")
        git("clone", "-q", "--bare", f"{url}/a/old.git", tmp_path / "clone")
        assert Repo(tmp_path / "clone").branches_and_tags() == upstream.branches_and_tags()

        signature = {
            "X-Hub-Signature-256": "sha256=" + hmac.new(b"secret", b"", "sha256").hexdigest()
        }
        [(asked,)] = forge.sql("SELECT sync_requests FROM mirrors")
        assert server.post("/-/hooks/other", headers=signature).status_code == 202
        assert forge.sql("SELECT sync_requests FROM mirrors") == [(asked + 1,)]
    forge.run("sync", "a/old")
    forge.run("remove", "other")
    assert forge.sql("SELECT * FROM aliases") == []


def test_editing_aliases(forge, upstream):
    forge.run("add", upstream, "--alias", "a", "--alias", "b", "--alias", "UP")
    for options, expected in [
        (["--alias", "c", "--alias", "A"], {"up": ["A", "b", "c"]}),
        (["--no-alias", "B"], {"up": ["A", "c"]}),
        (["--name", "Up"], {"Up": ["A", "c"]}),
        (["--name", "a"], {"a": ["c", "Up"]}),
        (["--name", "up", "--no-alias", "a"], {"up": ["c"]}),
        (["--alias", "", "--alias", "d"], {"up": ["d"]}),
        (["--no-alias"], {"up": []}),
    ]:
        forge.run("edit", "up", *options)
        assert names(forge) == expected


def test_names_and_aliases_share_one_namespace(forge, upstream):
    forge.run("add", upstream, "--name", "one", "--alias", "x/first")
    forge.run("add", upstream, "--name", "two")
    is_alias = "'x/first' is already an alias of the mirror 'one'"
    for arguments, complaint in [
        (["add", upstream, "--name", "X/First"], is_alias),
        (["add", upstream, "--alias", "x/first"], is_alias),
        (["edit", "two", "--name", "x/first"], is_alias),
        (["edit", "two", "--alias", "free", "--alias", "ONE"], "already a mirror named 'one'"),
        (["edit", "two", "--name", "one", "--private"], "already a mirror named 'one'"),
        (["edit", "two", "--alias", "x/first/tags"], "would collide with those of 'x/first'"),
        (["edit", "two", "--alias", "api/x"], "cannot be a mirror's name"),
        (["edit", "two", "--no-alias", "x/first"], "'x/first' is not an alias of two"),
        (["edit", "two", "--no-alias", "two"], "--name changes that"),
    ]:
        assert complaint in forge.fail(*arguments)
    assert names(forge) == {"one": ["x/first"], "two": []}
    assert not forge.mirrors()["two"]["private"]


def test_a_declared_mirror_is_renamed_and_not_cloned_again(forge, upstream):
    declare(forge, upstream, ["old", "x"], ["second"])
    forge.run("sync")
    before = forge.mirrors()["old"]
    declare(forge, upstream, ["new", "old"], ["second", "x"])
    assert names(forge) == {"new": ["old"], "second": ["x"]}
    after = forge.mirrors()["new"]
    assert (after["id"], after["archive_name"], after["state"]) == (before["id"], "old", "ok")
    assert "is declared in" in forge.fail("edit", "old", "--alias", "y")

    for source, entries, complaint in [
        (upstream, [["new", "old", "y"], ["second", "y"]], "mirror 2: the name 'y' is used twice"),
        (upstream, [["third", "x"]], "mirror 1: 'x' is already an alias of the mirror 'second'"),
        ("/another", [["third", "second"]], "a mirror named 'second', with another upstream"),
    ]:
        declare(forge, source, *entries)
        assert complaint in forge.fail("list")
    forge.configure("")
    assert names(forge) == {"new": ["old"], "second": ["x"]}


def test_a_declared_rename_holds_up_nothing_while_a_sync_runs(forge, upstream, store):
    declare(forge, upstream, ["new", "old"])
    with locked(store.lock("old")):
        assert names(forge) == {"old": ["new"]}
    assert names(forge) == {"new": ["old"]}


def test_the_command_waits_for_running_work(forge, store):
    with shared(store.name_lock("old")):
        renaming = forge.spawn("edit", "old", "--name", "new", stdout=subprocess.PIPE)
        assert "Waiting" in renaming.stdout.readline()
        assert names(forge) == {"old": ["new"]}
    with renaming:
        assert renaming.wait() == 0
    assert names(forge) == {"new": ["old"]}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_no_kind_of_job_runs_beside_a_rename(store, monkeypatch, kind):
    monkeypatch.setattr(type(kind.timetable), "is_due", lambda *_: True)
    outcomes = []

    def body(*_):
        outcomes.append(aliases.rename_if_idle(store, 1, "new"))

    name = work_name("old", 1) if kind in FETCHES else "old"
    Scheduler(store, print).run_if_due(Work(kind, name), print, body)
    assert outcomes == [False]
    assert aliases.rename_if_idle(store, 1, "new")


def test_work_that_was_queued_under_the_old_name(forge, upstream, store):
    scheduler = Scheduler(store, print)
    forge.sql("UPDATE mirrors SET next_sync_at = 1")
    [chosen] = scheduler.sync_jobs(
        [find_mirror(store, "old")], only_due=False, allow_deletions=False
    )
    forge.run("edit", "old", "--name", "new")
    assert scheduler.run_if_due(Work(SYNC, "old"), print) is None
    assert list(scheduler.due()) == [Work(SYNC, "new")]

    upstream.commit()
    assert chosen.work(print).summary.advanced == 1


def test_a_backup_beside_renames_has_every_mirror(forge, upstream, store, tmp_path):
    forge.run("add", upstream, "--name", "second", "--alias", "kept")
    forge.run("add", upstream, "--name", "third")
    forge.run("edit", "old", "--alias", "passed")

    def rename_after_the_first(step):
        if step.startswith("Copying second"):
            forge.run("edit", "old", "--name", "first", "--no-alias", "old", "--no-alias", "passed")
            forge.run("edit", "second", "--name", "old", "--alias", "passed")

    create_backup(store, tmp_path / "backup", rename_after_the_first)
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup", "--sqlite")
    assert names(restored) == {"first": [], "old": ["kept", "passed", "second"], "third": []}
