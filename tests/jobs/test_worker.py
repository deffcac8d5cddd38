"""`forge worker`, as real processes on a real PostgreSQL."""

import asyncio
import contextlib
import signal
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from procrastinate.schema import SchemaManager

from forge.base.errors import ForgeError
from forge.config.settings import Settings
from forge.db.admin.job_schema import install_job_schema
from forge.db.admin.opening import postgresql_at
from forge.db.engine import UnavailableError
from forge.db.postgresql import connection_options
from forge.jobs.queue.app import create_app
from forge.jobs.queue.dispatch import dispatch
from forge.jobs.queue.runner import Runner
from forge.jobs.queue.service import cancel
from forge.jobs.scheduler import Scheduler
from forge.mirror import index
from forge.store.folder import open_store
from tests.support.github_api import GitHubApi
from tests.support.hosts import http_host, silent_host
from tests.support.site import Forge
from tests.support.tools import processes_mentioning, wait_until

MIGRATIONS = Path(SchemaManager.get_migrations_path())


@pytest.fixture
def forge(tmp_path, migrated_database_url):
    return Forge(tmp_path / "data", migrated_database_url)


@contextlib.contextmanager
def workers(forge, count=1):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(forge.spawn("worker", **pipes)) for _ in range(count)]
        for worker in started:
            stack.callback(worker.kill)
        for worker in started:
            assert worker.stdout.readline().startswith("Working"), worker.stderr.read()
        yield started


def stop(worker):
    worker.terminate()
    assert worker.wait(60) == 0
    return worker.stderr.read()


def jobs(forge):
    return forge.sql("SELECT args->>'mirror', status::text FROM procrastinate_jobs ORDER BY id")


def make_due(forge):
    """As a webhook does. Without the count, a sync under way would overwrite the time."""
    forge.sql("UPDATE mirrors SET next_sync_at = 0, sync_requests = sync_requests + 1")


def wait_for_sync(forge, upstream, name="up"):
    wait_until(lambda: forge.served_refs(name) == upstream.branches_and_tags())


@pytest.fixture
def gate(forge, upstream, tmp_path):
    """The host of the mirror `up`, which is due. It answers nothing until `opened` is set."""
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/up.git")
        upstream.commit("fresh")
        make_due(forge)
        host.logins.clear()
        host.opened = threading.Event()
        host.before = lambda _: host.opened.wait()
        yield host
        host.opened.set()


def test_a_worker_needs_postgresql(tmp_path):
    assert "a worker needs PostgreSQL" in Forge(tmp_path / "data").fail("worker")
    assert not (tmp_path / "data").exists()


def test_workers_follow_declarations_requests_and_back_off(database_url, upstream, tmp_path):
    forge = Forge(tmp_path / "data", database_url)
    with workers(forge, 3) as started:  # together, on an empty database
        declare = f'[[mirrors]]\nupstream = "{upstream}"\n'
        forge.configure(f'{declare}[[mirrors]]\nupstream = "{tmp_path}/no.git"\n')
        wait_for_sync(forge, upstream)
        wait_until(lambda: forge.mirrors().get("no", {}).get("failures"))
        forge.configure("this is no TOML")
        said = ""
        while "forge.toml" not in said:  # the file is read only now and then
            said += (line := started[0].stderr.readline())
            assert line
        upstream.rewrite("main")
        forge.sql("UPDATE mirrors SET next_sync_at = 0 WHERE name = 'up'")
        wait_for_sync(forge, upstream)
        wait_until(lambda: not jobs(forge))
        said += "".join(map(stop, started))
    assert said.count("forge: no: there is no git repository") == 1
    assert "forge.toml" in said
    assert "Traceback" not in said
    assert forge.sql("SELECT count(*) FROM syncs") == [(2,)]
    assert forge.sql("SELECT * FROM procrastinate_workers") == []


def test_one_worker_syncs_a_mirror_and_another_takes_over_when_it_dies(forge, upstream, gate):
    with workers(forge) as [first]:
        wait_until(lambda: gate.logins)
        with workers(forge) as [second]:
            forge.configure(f'[[mirrors]]\nupstream = "{upstream}"\nname = "other"\n')
            wait_for_sync(forge, upstream, "other")
            wait_until(lambda: jobs(forge) == [("up", "doing")])
            assert len(gate.logins) == 1

            first.kill()
            gate.opened.set()
            wait_for_sync(forge, upstream)
            wait_until(lambda: not jobs(forge))
            assert stop(second) == ""


def test_the_job_of_a_silent_worker_runs_again_though_it_is_not_due(forge, upstream, gate):
    with workers(forge) as [worker]:
        wait_until(lambda: gate.logins)
        worker.kill()
    gate.opened.set()
    forge.sql("UPDATE mirrors SET next_sync_at = 9999999999")
    forge.sql("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 minute'")
    with workers(forge):
        wait_for_sync(forge, upstream)
        wait_until(lambda: not jobs(forge))


def test_a_worker_and_its_sync_outlive_an_outage(forge, upstream, gate, postgresql):
    with workers(forge) as [worker]:
        wait_until(lambda: gate.logins)
        with postgresql.stopped(crash=True):
            gate.opened.set()
            assert "is unavailable; waiting for it" in worker.stderr.readline()
        wait_for_sync(forge, upstream)
        upstream.commit("later")
        wait_until(lambda: not jobs(forge))
        make_due(forge)
        wait_for_sync(forge, upstream)
        wait_until(lambda: not jobs(forge))
        with postgresql.stopped():
            assert "Traceback" not in stop(worker)
    assert forge.sql("SELECT failure_count, cut_offs, is_running FROM mirrors") == [(0, 0, False)]


def test_a_task_that_loses_its_cancellation_is_cancelled_again():
    async def lose_one():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def start_and_cancel():
        task = asyncio.create_task(lose_one())
        await asyncio.sleep(0)
        await asyncio.wait_for(cancel(task, again_after=0.01), 60)
        return task

    assert asyncio.run(start_and_cancel()).cancelled()


def test_a_job_whose_end_could_not_be_recorded_leaves_the_queue(forge, upstream, gate):
    with workers(forge):
        wait_until(lambda: gate.logins)
        # A sequence counts even in a transaction that fails.
        forge.sql(
            "CREATE SEQUENCE deletions; CREATE FUNCTION refuse() RETURNS trigger AS $$ BEGIN"
            " IF nextval('deletions') <= 2 THEN RAISE 'lost'; END IF; RETURN OLD;"
            " END $$ LANGUAGE plpgsql; CREATE TRIGGER refuse BEFORE DELETE ON procrastinate_jobs"
            " FOR EACH ROW EXECUTE FUNCTION refuse()"
        )
        gate.opened.set()
        wait_for_sync(forge, upstream)
        wait_until(lambda: not jobs(forge))
    assert forge.sql("SELECT last_value FROM deletions") == [(3,)]


def test_a_request_during_a_sync_causes_another(forge, upstream, gate):
    def push_once_listed(body):
        if b"command=fetch" in body and "refs/heads/later" not in upstream.refs():
            upstream.commit("later")
            make_due(forge)

    gate.before = push_once_listed
    with workers(forge):
        wait_until(lambda: "refs/heads/later" in forge.served_refs("up"))
        wait_until(lambda: not jobs(forge))
    assert forge.sql("SELECT count(*) FROM syncs WHERE NOT first") == [(2,)]


def test_an_outage_is_not_the_mirrors_failure(forge, upstream, monkeypatch):
    def lose_the_connection(*_):
        raise UnavailableError("the database is unavailable")

    forge.run("add", upstream)
    upstream.commit()
    make_due(forge)
    monkeypatch.setattr(index, "write_rows", lose_the_connection)
    for _ in range(2):
        assert "the database is unavailable" in forge.fail("sync")
    assert forge.sql("SELECT failure_count, cut_offs, next_sync_at FROM mirrors") == [(0, 0, 0)]


def test_each_piece_of_due_work_has_one_job_at_its_present_priority(forge):
    names = ("failing", "regular", "started")
    forge.configure("".join(f'[[mirrors]]\nupstream = "/{name}"\n' for name in names))
    forge.run("list")
    times = "last_success_at = 0, next_sync_at = 3500, failure_count = (name = 'failing')::int"
    forge.sql(f"UPDATE mirrors SET {times}")
    queue = "SELECT args->>'mirror', status::text, priority FROM procrastinate_jobs ORDER BY 1"

    async def dispatch_twice(scheduler):
        runner = Runner(scheduler, pytest.fail)
        async with create_app(connection_options(forge.database_url), runner).open_async() as app:
            await dispatch(app, scheduler, runner)
            assert [priority for _, _, priority in forge.sql(queue)] == [-1, 0, 0]
            # A worker has taken this job, but not yet the mirror's lock.
            taken = "status = 'doing', worker_id = ? WHERE queueing_lock = 'syncs:started'"
            worker_id = await app.job_manager.register_worker()
            forge.sql(f"UPDATE procrastinate_jobs SET {taken}", worker_id)
            make_due(forge)
            await dispatch(app, scheduler, runner)

    with open_store(Settings(forge.data, forge.database_url)) as store:
        install_job_schema(store.db, SchemaManager.get_schema(), MIGRATIONS)
        asyncio.run(dispatch_twice(Scheduler(store, pytest.fail)))
    expected = [("failing", "todo", -1), ("regular", "todo", 1), ("started", "doing", 0)]
    assert forge.sql(queue) == expected


def test_a_signal_cuts_off_a_stuck_sync_and_leaves_its_job_to_others(forge, upstream, gate):
    with workers(forge) as [worker]:
        wait_until(lambda: gate.logins)
        forge.sql("UPDATE mirrors SET next_sync_at = 9999999999")  # as once its branches are in
        assert stop(worker) == ""
    wait_until(lambda: not processes_mentioning(gate.url))
    assert forge.sql("SELECT status::text, worker_id FROM procrastinate_jobs") == [("doing", None)]
    assert forge.sql("SELECT is_running, cut_offs FROM mirrors") == [(False, 0)]
    gate.opened.set()
    with workers(forge) as [worker]:
        wait_for_sync(forge, upstream)
        wait_until(lambda: not jobs(forge))
        worker.send_signal(signal.SIGINT)
        assert worker.wait(60) == 0


def test_neither_imports_nor_silent_upstreams_delay_a_sync(forge, upstream):
    with GitHubApi(upstream) as github, silent_host() as silent:
        github.open(1)
        forge.run("add", upstream, *github.options)
        github.open(2)
        stuck = f'upstream = "{upstream}"\npulls = true\napi = "github"\napi_url = "{silent}"\n'
        entries = [f'{stuck}name = "stuck{n}"' for n in range(4)]
        entries += [f'upstream = "{silent}/silent{n}"' for n in range(2)]
        make_due(forge)
        imports = "SELECT status::text FROM procrastinate_jobs WHERE queue_name = 'imports'"
        two_of_each = [("doing",)] * 2 + [("todo",)] * 2
        forge.configure("sync_jobs = 1\n")
        with workers(forge):
            wait_until(lambda: forge.sql("SELECT 1 FROM pulls WHERE is_imported AND number = 2"))
            wait_until(lambda: not jobs(forge))
            forge.run("edit", "up", "--api", "none")  # or each of its syncs adds a fifth import
            forge.configure("".join(f"[[mirrors]]\n{each}\n" for each in entries))
            wait_until(lambda: sorted(forge.sql(imports)) == two_of_each)
            upstream.commit("fresh")
            make_due(forge)
            wait_for_sync(forge, upstream)
            assert sorted(forge.sql(imports)) == two_of_each


def test_the_queue_of_an_older_release_is_upgraded_and_a_newer_is_refused(forge, tmp_path):
    forge.run("list")
    older = tmp_path / "older"
    older.mkdir()
    scripts = sorted(MIGRATIONS.glob("*.sql"))
    (older / scripts[0].name).symlink_to(scripts[0])
    with closing(postgresql_at(forge.database_url)) as database:
        install_job_schema(database, scripts[0].read_text(), older)
        with workers(forge, 2) as started:
            wait_until(lambda: len(forge.sql("SELECT * FROM procrastinate_workers")) == 2)
            assert [*map(stop, started)] == ["", ""]
        assert len(forge.sql("SELECT * FROM procrastinate_applied")) == len(scripts)
        with pytest.raises(ForgeError, match="a newer Procrastinate"):
            install_job_schema(database, "", older)
