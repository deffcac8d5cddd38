import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.lfs_host import TRACK_BIN, lfs_host, oid_of
from tests.support.tools import wait_until


class Game:
    """An upstream with Git LFS files, and its mirror `game`."""

    def __init__(self, forge, host):
        self.forge, self.host, self.repo = forge, host, host.repo("game")
        self.repo.commit(files={".gitattributes": TRACK_BIN})

    def commit(self, *contents, branch="main", **options):
        """The first content replaces the first of the last commit, and so on."""
        files = {f"{n}.bin": self.host.add("game", each) for n, each in enumerate(contents)}
        return self.repo.commit(branch, files, **options)

    def add(self, *options, **env):
        result = self.forge.attempt("add", f"{self.host.url}/game.git", "--lfs", *options, **env)
        assert result.exit_code == 0, result.output
        return result.output

    def cron(self):
        result = self.forge.attempt("sync", "--due")
        assert result.exit_code == 0, result.output
        return result.output

    def indexed(self):
        return {oid for (oid,) in self.forge.sql("SELECT oid FROM lfs_pointers")}

    def held(self):
        return {oid for (oid,) in self.forge.sql("SELECT sha256 FROM kept_files WHERE is_held")}

    def wishes(self):
        return self.forge.sql("SELECT oid FROM lfs_fetches WHERE wished_at > 0")

    def path(self, content):
        return self.forge.data / "files" / oid_of(content)[:2] / oid_of(content)

    @property
    def state(self):
        return self.forge.mirrors()["game"]["lfs_objects"]

    def download(self, server, content, status=200, **options):
        """Runs cron while the request waits."""
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(server.fetch, url_of(content), status, **options)
            while wait_until(lambda: answer.done() or self.wishes()) and not answer.done():
                self.cron()
            return answer.result()

    @contextlib.contextmanager
    def stalling(self, *contents, after=0):
        """The host holds these downloads back, but for the first `after` requests of each.

        Gives an event that is set once all are waiting. `go_on` ends the wait early.
        """
        asked, self.go_on, waiting = threading.Event(), threading.Event(), set()
        stalled = oids(*contents)

        def stall(oid):
            if oid in stalled and self.host.downloads.count(oid) > after:
                waiting.add(oid)
                if waiting == stalled:
                    asked.set()
                self.go_on.wait(60)

        self.host.before_download = stall
        try:
            yield asked
        finally:
            self.go_on.set()


def oids(*contents):
    return set(map(oid_of, contents))


def url_of(content):
    return f"/game.git/info/lfs/objects/{oid_of(content)}"


@pytest.fixture
def host(tmp_path):
    with lfs_host(tmp_path / "host") as host:
        yield host


@pytest.fixture
def game(forge, host):
    return Game(forge, host)
