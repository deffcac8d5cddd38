"""No request does slow work on a thread that answers pages."""

import contextlib
import select

import pytest
from flask import Flask

from forge.base.errors import TooLargeError
from forge.config.settings import Settings
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.store.folder import open_store
from forge.web.gate import Gate, GateError, GuardedStore
from tests.support.clients import stalled
from tests.support.tools import shim, wait_until


@contextlib.contextmanager
def pausing(forge, tmp_path, command, urls, **env):
    """A server with a request for each URL under way, whose `git COMMAND` waits for the end."""
    go, started = tmp_path / "go", tmp_path / "started"
    pause = f"echo >>{started}; until [ -e {go} ]; do sleep 0.1; done"
    # Only in a mirror: the server's self-test at its start runs the same commands.
    script = f'case "$GIT_DIR $1" in */repos/*.git\\ {command}) {pause};; esac; exec "$REAL" "$@"'
    with (
        forge.serve(PATH=shim(tmp_path / "bin", "git", script), **env) as server,
        contextlib.ExitStack() as clients,
    ):
        server.timeout = 20
        clients.callback(go.touch)
        waiting = [stalled(server.url + url) for url in urls]
        for each in waiting:
            clients.callback(each.close)
        wait_until(lambda: started.exists() and len(started.read_text()) >= 2)
        yield server
        assert not select.select([each.sock for each in waiting], [], [], 0)[0]
        go.touch()
        assert {each.getresponse().status for each in waiting} == {200}


def test_pages_answer_while_git_resolves_names(forge, upstream, tmp_path):
    short = upstream.commit()[:8]
    forge.run("add", upstream)
    urls = ["/up/-/tree/main~1", f"/up/-/commit/{short}", f"/up/archive/{short}.zip"] * 2
    with pausing(forge, tmp_path, "rev-parse", urls) as server:
        server.fetch("/-/healthz")
        assert server.names("/up/-/branches") == ["main"]
        server.fetch("/up/-/blob/main/f")


def test_lists_and_cached_archives_do_not_queue_behind_costly_reads(forge, upstream, tmp_path):
    first = upstream.git("rev-parse", "main")
    tip = upstream.commit(message=f"Revert {first}")
    forge.run("add", upstream)
    with pausing(forge, tmp_path, "blame", ["/up/-/blame/main/f"] * 4, FORGE_READS="2") as server:
        assert server.page("/up/-/branches").select_one(".reference")["href"].endswith(first)
        for ref in ("main", tip, tip[:8]) * 2:
            server.fetch(f"/up/archive/{ref}.tar.gz")


def test_a_view_cannot_reach_a_repository_or_a_lock_outside_the_gate(forge, upstream):
    forge.run("add", upstream)
    with open_store(Settings(forge.data, forge.database_url)) as plain:
        gate = Gate(plain.settings, contextlib.nullcontext)
        store = GuardedStore.around(plain, gate)
        with Flask(__name__).test_request_context():
            for reach in (lambda: store.repository(1), lambda: store.import_lock("up")):
                with gate.costly_read(), gate.costly_read():
                    reach()
                with pytest.raises(GateError):
                    reach()


def test_all_reading_of_one_request_shares_a_deadline(upstream, monkeypatch):
    tip, now = upstream.git("rev-parse", "main"), 100
    monkeypatch.setattr("forge.git.repository.time.monotonic", lambda: now)
    with open_repository(upstream.path, Limits(30)) as repository:
        now += 20
        assert repository.limits.seconds == 10
        assert repository.commit(tip).id == tip
        now += 10
        with pytest.raises(TooLargeError, match="takes too long"):
            repository.commit(tip)
