"""Upstreams that have everything a mirror can hold, and that say what their mirror must serve."""

import contextlib

from tests.support.github_api import GitHubApi
from tests.support.lfs_host import TRACK_BIN
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import linking
from tests.support.tools import wait_until

_NOISE_BYTES = 100_000  # so that a kill can land inside a download


class Api(GitHubApi, GitHubReleases):
    """A mirror has one API for its pull requests and its releases."""

    def route(self, request):
        is_release = "/releases" in request.path or request.path in self.files
        return (GitHubReleases if is_release else GitHubApi).route(self, request)


class Project:
    """Enter its `api` with `with`."""

    def __init__(self, host, name, rng):
        self._host, self._rng = host, rng
        self.name, self.library = name, f"{name}-lib"
        self.url = f"{host.url}/{name}"
        self.repo, self._library = host.repo(name), host.repo(self.library)
        self.repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
        self.api = Api(self.repo, name)
        self.options = *self.api.options, "--assets", "*", "--submodules", "--lfs"
        self.version = 0
        self.code, self.extras = {}, {}  # each address, with bytes that its answer must hold
        self.release()
        self.push()

    def word(self):
        return self._rng.randbytes(8).hex()

    def noise(self):
        return self._rng.randbytes(_NOISE_BYTES)

    def lfs_file(self, content):
        return {".gitattributes": TRACK_BIN, "model.bin": self._host.add(self.name, content)}

    def push(self):
        """Rewrites one branch, replaces another, and moves a tag."""
        tip = self.repo.commit("topic", {"f": self.word()}, parents=[self._main])
        gone = dict.fromkeys(self.repo.refs("refs/heads/short"))
        new = ("refs/tags/nightly", f"refs/heads/short/{self.word()}")
        self.repo.set_many(gone | dict.fromkeys(new, tip))

    def release(self):
        """A tag with an asset, a Git LFS object and a newer submodule, and a pull request."""
        self.version += 1
        tag, model, asset = f"v{self.version}", self.noise(), self.noise()
        inner, change, remark = self.word(), self.word(), self.word()
        link = f"{self.url}-lib.git", self._library.commit(files={"f": inner})
        self._main = self.repo.commit(files=linking(lib=link) | self.lfs_file(model))
        self.repo.git("tag", "-m", "A release", tag, "main")
        self.api.release(tag, {"tool.tgz": asset})
        head = self.repo.commit("pull", {"f": change}, parents=[self._main])
        self.api.open(self.version, head).comment(remark)
        self._model = model
        self._whole_archive = f"/{self.name}/archive/{self._main}.tar?submodules=1"
        self.code |= {
            f"/{self.name}/raw/{tag}/model.bin": model,
            self._whole_archive: inner.encode(),
            f"/{self.name}/pull/{self.version}.patch": change.encode(),
        }
        notes = f"{self.name.replace('/', '%2F')}/merge_requests/{self.version}/notes"
        self.extras |= {
            f"/{self.name}/releases/download/{tag}/tool.tgz": asset,
            f"/api/v4/projects/{notes}": remark.encode(),
        }

    @property
    def answers(self):
        return self.code | self.extras

    def lacking_on(self, site):
        """What the site's background work has yet to bring. Asking requests none of it."""
        has_model = site.kept_file(self._model).exists()  # nothing is waiting before it is planned
        mirror = site.mirrors()[self.name]
        has = {
            "the tag": f"refs/tags/v{self.version}" in site.served_refs(self.name),
            "the asset": mirror["releases"]["assets_held"] == self.version,
            "the pull request": mirror["pulls"]["open"] == self.version,
            "its conversation": not mirror["pulls"]["unread"],
            "the Git LFS object": has_model and not mirror["lfs_objects"]["waiting"],
            "the submodule": site.get(self._whole_archive, None).is_success,
        }
        return [part for part, is_there in has.items() if not is_there]

    def wait_for(self, site):
        with contextlib.suppress(AssertionError):  # the next line says more
            wait_until(lambda: not self.lacking_on(site))
        assert not self.lacking_on(site), site.mirrors()[self.name]
