"""A data folder that remembers all that it has served, and checks that it still does."""

import contextlib
import copy

from tests.support.effort import scaled
from tests.support.release_hosts import sha256
from tests.support.repos import Repo
from tests.support.site import Forge
from tests.support.unpack import files_from_git, files_of

# After each kill. A quick run asks for all of them only at its end.
_MOST_ADDRESSES = scaled(10, None)


class Site(Forge):
    may_fork = True  # also in a long run, or most kills would have to wait for Python to start

    def __init__(self, data, upstreams, rng):
        super().__init__(data)
        self._rng = rng
        self._upstreams = upstreams  # a folder, in which each has the name of its mirror
        self.server = None  # one that outlives the kills
        self.token = "none"
        self.served = {}  # each address, with the checksum of its answer
        self.refs = {}  # of each mirror, when last seen

    def successor(self, data, database_url=""):
        """Another data folder, which will have to serve all that this one has so far."""
        other = copy.copy(self)
        other.data, other.database_url, other.server = data, database_url, None
        other.served, other.refs = dict(self.served), dict(self.refs)
        return other

    def excuse(self, text):
        """Returns the addresses with that text, which need not be served any more."""
        return {url: self.served.pop(url) for url in list(self.served) if text in url}

    def kept_file(self, content):
        return self.data / "files" / sha256(content)[:2] / sha256(content)

    def get(self, url, status=200):
        headers = {"Authorization": f"Bearer {self.token}"}
        response = self.server.get(url, headers=headers)
        assert status in (None, response.status_code), (url, self.server.log.read_text()[-2000:])
        return response

    @contextlib.contextmanager
    def running(self, **options):
        with self.serve(**options) as self.server:
            yield
        self.server = None

    def expect(self, answers):
        """Each address must hold those bytes now, and give this same answer from now on."""
        for url, part in answers.items():
            if url not in self.served:
                content = self.get(url).content
                assert part in content, url
                self.served[url] = sha256(content)

    def check(self, most=_MOST_ADDRESSES):
        """What must hold at every moment, however a command has ended."""
        for url in self._rng.sample([*self.served], len(self.served))[:most]:
            assert sha256(self.get(url).content) == self.served[url], url
        self.check_refs()
        assert self.mirrors().keys() == self.refs.keys()

    def check_refs(self, *synced):
        """Each mirror that shows is as before or as its upstream. The named ones are the latter."""
        projects = self.get("/api/v4/projects?per_page=100").json()
        names = [project["path_with_namespace"] for project in projects]
        earlier, self.refs = self.refs, {name: self.served_refs(name) for name in names}
        for name, refs in self.refs.items():
            if refs not in earlier.values():  # under any name, since it may have been renamed
                self._check_news(name, refs)
        for name in synced:
            assert self.refs[name] == self._upstream(name).branches_and_tags(), name

    def finish(self, arguments, is_done):
        """Repeats a killed command, which may refuse only if nothing is left to do."""
        was_done = is_done()
        result = self.attempt(*arguments)
        assert result.exit_code == 0 or was_done, result.output
        assert is_done()

    def _upstream(self, name):
        return Repo(self._upstreams / f"{name}.git")

    def _check_news(self, name, refs):
        """A mirror that has changed has all of its upstream's refs, and keeps those tips."""
        upstream = self._upstream(name)
        assert refs == upstream.branches_and_tags(), f"{name} is half made"
        for tip in {tip for ref, tip in refs.items() if ref.startswith("refs/heads/")}:
            if (url := f"/{name}/archive/{tip}.tar.gz") not in self.served:
                content = self.get(url).content
                assert files_of(content) == files_from_git(upstream, tip), url
                self.served[url] = sha256(content)
