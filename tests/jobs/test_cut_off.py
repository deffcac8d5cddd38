"""Work that kills its process, as by running out of memory, and the work that dies beside it."""

import os
import signal
import socket
import time

import pytest

from forge.config.settings import Settings
from forge.db import mirrors
from forge.mirror.schedule import FIRST_RETRY, SyncTimetable
from forge.store.folder import open_store
from tests.jobs.runners import COMMANDS, running
from tests.support.repos import Repo
from tests.support.site import text_of
from tests.support.tools import children_of, shim, wait_until


class Holds:
    """Holds each sync where it first calls the upstream, and tells which process runs it."""

    def __init__(self, folder):
        self._folder = folder
        script = f"""
            for name in killer innocent; do
              case "$*" in *ls-remote*/$name.git*)
                echo $PPID > {folder}/$name.new && mv {folder}/$name.new {folder}/$name.pid
                until [ -e {folder}/$name.go ]; do sleep 0.05; done
              esac
            done
            exec "$REAL" "$@"
        """
        self.path = shim(folder, "git", script)

    def held(self):
        return [file.stem for file in self._folder.glob("*.pid")]

    def process_of(self, name):
        """Waits for the next attempt."""
        file = self._folder / f"{name}.pid"
        wait_until(file.exists)
        pid = int(file.read_text())
        file.unlink()
        return pid

    def release(self, name):
        (self._folder / f"{name}.go").touch()


@pytest.fixture
def holds(tmp_path):
    return Holds(tmp_path / "holds")


@pytest.fixture
def innocent(site, tmp_path):
    """The upstream of one of two due mirrors. The other is `killer`."""
    for name in ("killer", "innocent"):
        upstream = Repo(tmp_path / f"{name}.git")
        upstream.commit()
        site.run("add", upstream)
        upstream.commit("fresh")
    site.sql("UPDATE mirrors SET next_sync_at = 0")
    return upstream


def row_of(site, name):
    columns = "is_running, cut_offs, failure_count, last_cause"
    return site.sql(f"SELECT {columns} FROM mirrors WHERE name = ?", name)[0]


def store_of(site):
    return open_store(Settings(site.data, site.database_url))


def seconds_to_next_sync(site):
    [(at,)] = site.sql("SELECT next_sync_at FROM mirrors WHERE name = 'killer'")
    return at - time.time()


def assert_only_the_killer_fails(site, innocent, cut_offs):
    wait_until(lambda: row_of(site, "killer") == (False, cut_offs, 1, "cut_off"))
    wait_until(lambda: row_of(site, "innocent") == (False, 0, 0, None))
    assert site.served_refs("innocent") == innocent.refs()
    assert FIRST_RETRY / 2 < seconds_to_next_sync(site) <= FIRST_RETRY
    listed = site.mirrors()["killer"]
    assert listed["state"] == "failing"
    assert listed["last_error"].startswith(f"cut off {cut_offs} times: its process was killed")


@pytest.mark.parametrize("runner", COMMANDS, indirect=True)
def test_a_sync_that_killed_one_worker_does_not_kill_the_next(site, runner, innocent, holds):
    with running(site, runner, PATH=holds.path) as started:
        worker = holds.process_of("killer")
        assert holds.process_of("innocent") == worker
        os.kill(worker, signal.SIGKILL)
        started.restart_after_kill()

        os.kill(holds.process_of("killer"), signal.SIGKILL)
        holds.process_of("innocent")
        wait_until(lambda: "killer: cut off 2 times" in started.log.read_text())
        assert started.process.poll() is None
        holds.release("innocent")
        assert_only_the_killer_fails(site, innocent, 2)
        assert holds.held() == []  # so neither had to start again
        if runner == "cron":
            assert started.process.wait(60) == 1
    assert "Traceback" not in started.log.read_text()


@pytest.mark.parametrize("runner", ["cron", "worker"], indirect=True)
def test_a_sync_that_takes_its_whole_container_down_is_found_out(site, runner, innocent, holds):
    with running(site, runner, PATH=holds.path) as started:
        for _ in range(2):
            holds.process_of("killer"), holds.process_of("innocent")
            started.process.kill()
            started.restart_after_kill()

        if wait_until(holds.held) == ["innocent"]:  # they now take turns, in either order
            holds.release("innocent")
        holds.process_of("killer")
        assert not row_of(site, "innocent")[0]
        started.process.kill()
        if runner == "worker":  # or a job that was waiting its turn is missed for 15 seconds
            site.sql("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 hour'")
        holds.release("innocent")
        started.restart_after_kill()
        assert_only_the_killer_fails(site, innocent, 3)
        assert "killer" not in holds.held()


@pytest.mark.parametrize("runner", ["cron", "server"], indirect=True)  # see also test_worker.py
def test_an_orderly_stop_is_not_counted_and_leaves_the_sync_due(site, runner, innocent, holds):
    with running(site, runner, PATH=holds.path) as started:
        holds.process_of("killer"), holds.process_of("innocent")
        # As when the branches are in, and pull requests' heads are still being fetched.
        site.sql("UPDATE mirrors SET next_sync_at = 9999999999")
        started.process.terminate()
        assert started.process.wait(60) == (-signal.SIGTERM if runner == "cron" else 0)
    assert row_of(site, "killer") == row_of(site, "innocent") == (False, 0, 0, None)
    site.run("sync", "--due")
    assert site.served_refs("innocent") == innocent.refs()


def cut_off(site, times):
    """Leaves the row as that many kills in a row would."""
    site.sql("UPDATE mirrors SET next_sync_at = 9999999999 WHERE name = 'innocent'")
    marks = "is_running = true, cut_offs = ?"
    site.sql(f"UPDATE mirrors SET {marks} WHERE name = 'killer'", times - 1)


def test_the_wait_doubles_and_only_the_operator_can_shorten_it(site, innocent):
    cut_off(site, 5)
    assert site.fail("sync", "--due").startswith("forge: killer: cut off 5 times")
    with store_of(site) as store, store.db.writing() as connection:
        mirrors.request_sync(connection, mirrors.find(connection, "killer").id, int(time.time()))
        assert not SyncTimetable().is_due(connection, "killer")
    assert 2 * FIRST_RETRY < seconds_to_next_sync(site) <= 4 * FIRST_RETRY
    with site.serve() as server:
        notice = text_of(server.page("/killer/-/branches").select_one(".notice"))
        assert notice.endswith("It may have run out of memory.")

    site.run("edit", "killer", "--branches", "main")
    assert site.run("sync", "--due") == ""
    assert row_of(site, "killer") == (False, 0, 0, None)


def test_an_ordinary_failure_in_a_process_of_its_own_is_reported_as_usual(site, innocent, tmp_path):
    cut_off(site, 1)
    (tmp_path / "killer.git").rename(tmp_path / "away")
    assert site.fail("sync", "--due").startswith("forge: killer: there is no git repository")
    assert row_of(site, "killer") == (False, 1, 1, "missing")

    (tmp_path / "away").rename(tmp_path / "killer.git")
    assert site.run("sync", "killer", "--verbose") == "killer: 1 created\n"
    assert row_of(site, "killer") == (False, 0, 0, None)


def next_import(api):
    """The connection of the next import. A sync also asks the API, for the upstream's name."""
    while b"/pulls" not in (connection := api.accept()[0]).recv(4096):
        connection.close()
    return connection


@pytest.mark.parametrize("runner", ["cron", "worker"], indirect=True)
def test_an_import_that_kills_backs_off_while_its_mirror_syncs(site, runner, upstream):
    import_row = "SELECT cut_offs, import_cause, next_import_at FROM pull_states"
    with socket.create_server(("127.0.0.1", 0)) as api:
        api.settimeout(60)
        address = f"http://127.0.0.1:{api.getsockname()[1]}"
        options = f'pulls = true\napi = "github"\napi_url = "{address}"'
        site.configure(f'[[mirrors]]\nupstream = "{upstream}"\n{options}')
        with running(site, runner) as started:
            with next_import(api):
                wait_until(lambda: not row_of(site, "up")[0])
                started.process.kill()
                started.restart_after_kill()
            with next_import(api):
                site.run("sync")  # which asks for another import
                # The import's process and the watchdog that leads its group.
                os.killpg(os.getpgid(min(children_of(started.process.pid))), signal.SIGKILL)
                wait_until(lambda: "up: pull requests: cut off 2 times" in started.log.read_text())
        [(cut_offs, cause, retry_at)] = site.sql(import_row)
        assert (cut_offs, cause) == (2, "cut_off")
        assert retry_at > time.time() + FIRST_RETRY / 2

        upstream.commit("fresh")
        assert site.run("sync") == ""  # which asks for an import, in vain
    assert site.served_refs("up") == upstream.refs()
    assert site.sql(import_row) == [(2, "cut_off", retry_at)]
    assert "pull requests: cut off 2 times" in site.run("list")
