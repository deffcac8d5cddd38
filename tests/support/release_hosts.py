"""Stand-ins for the releases of GitHub and GitLab, after their documentation.

Each also serves the files. A private one answers a visitor with no token as the real host does.
"""

import hashlib
import itertools
import time
from urllib.parse import quote, unquote

from tests.support.repos import APRIL_2023
from tests.support.rest import Reply, RestApi, iso

NOT_FOUND = Reply({"message": "Not Found"}, 404)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class _ReleaseHost(RestApi):
    project = "acme/widgets"
    token = None  # if set, the project is private

    def __init__(self):
        super().__init__()
        self.ids = itertools.count(1000)
        self.releases = {}  # by tag, oldest first
        self.files = {}  # by the path that gives the bytes

    def _now(self):
        return iso(APRIL_2023 + 3600 * next(self.ids))

    def _is_hidden(self, request):
        return self.token not in (None, request.token)

    def _respond(self, request, reply):
        """A sync also asks for the project's name, at times of its own. That is left uncounted."""
        answer = super()._respond(request, reply)
        if "/releases" not in request.path:
            self.statuses.pop()
        return answer

    @property
    def downloads(self):
        return [request for request in self.requests if request.path in self.files]


class GitHubReleases(_ReleaseHost):
    most_listed = 1000
    chosen_latest = None

    @property
    def options(self):
        return "--releases", "--api-url", f"{self.url}/api/v3/repos/{self.project}"

    def release(self, tag, files=(), **fields):
        times = dict.fromkeys(("created_at", "published_at"), self._now())
        self.releases[tag] = {
            "id": next(self.ids),
            "tag_name": tag,
            "target_commitish": "main",
            "name": f"Release {tag}",
            "body": f"Notes of {tag}",
            "draft": False,
            "prerelease": False,
            "author": {"login": "maintainer"},
            "assets": [],
            **times,
            **fields,
        }
        for name, content in dict(files).items():
            self.upload(tag, name, content)
        return self.releases[tag]

    def upload(self, tag, name, content, **fields):
        """Replaces any asset of that name, as `gh release upload --clobber` does."""
        self.delete_asset(tag, name)
        asset_id = next(self.ids)
        self.files[f"/signed/{asset_id}"] = content
        asset = {
            "id": asset_id,
            "name": name,
            "label": None,
            "state": "uploaded",
            "content_type": "text/html",
            "size": len(content),
            "digest": f"sha256:{sha256(content)}",
            "download_count": 0,
            **dict.fromkeys(("created_at", "updated_at"), self._now()),
            "url": f"{self.url}/api/v3/repos/{self.project}/releases/assets/{asset_id}",
            "browser_download_url": self.url + quote(self._browser_path(tag, name)),
            **fields,
        }
        self.releases[tag]["assets"].append(asset)
        return asset

    def delete_asset(self, tag, name):
        release = self.releases[tag]
        release["assets"] = [asset for asset in release["assets"] if asset["name"] != name]

    def _browser_path(self, tag, name):
        return f"/{self.project}/releases/download/{tag}/{name}"

    def is_free(self, request, status):
        is_counted = request.path.startswith("/api/") and "/releases" in request.path
        return not is_counted or (status == 304 and request.token)

    def route(self, request):
        path, api = unquote(request.path), f"/api/v3/repos/{self.project}/releases"
        if path in self.files:
            return Reply(self.files[path])
        if self._is_hidden(request) or (self.token and not path.startswith(api)):
            return NOT_FOUND
        published = {tag: each for tag, each in self.releases.items() if not each["draft"]}
        if path == api:
            return self._list(request, self.releases if request.token else published)
        if path == f"{api}/latest":
            full = [tag for tag, each in published.items() if not each["prerelease"]]
            return Reply(published[self.chosen_latest or full[-1]]) if full else NOT_FOUND
        for tag, release in published.items():
            if path == f"{api}/tags/{tag}":
                return Reply(release)
            for asset in release["assets"] or ():
                if path in (f"{api}/assets/{asset['id']}", self._browser_path(tag, asset["name"])):
                    return Reply(b"", 302, {"Location": f"{self.url}/signed/{asset['id']}"})
        return NOT_FOUND

    def _list(self, request, releases):
        page, size = int(request.query.get("page", 1)), int(request.query.get("per_page", 30))
        if (page - 1) * min(size, self.largest_page) >= self.most_listed:
            return Reply({"message": "Only the first 1000 results are available."}, 422)
        return self.paged(request, [*releases.values()][::-1])


class GitLabReleases(_ReleaseHost):
    limit_prefix, limit_status = "RateLimit-", 429
    project_id = 4711
    has_permalink = True

    @property
    def options(self):
        return "--releases", "--api-url", f"{self.url}{self._api(self.project)}"

    def _api(self, project):
        return f"/api/v4/projects/{quote(str(project), safe='')}"

    def release(self, tag, **fields):
        self.releases[tag] = {
            "name": f"Release {tag}",
            "tag_name": tag,
            "description": f"Notes of {tag}",
            **dict.fromkeys(("created_at", "released_at"), self._now()),
            "author": {"username": "maintainer"},
            "assets": {"sources": [], "links": []},
            **fields,
        }
        self.releases[tag]["upcoming_release"] = self.releases[tag]["released_at"] > iso(
            time.time()
        )
        return self.releases[tag]

    def link(self, tag, name, url, path=None):
        page = f"{self.url}/{self.project}/-/releases/{quote(tag, safe='')}"
        link = {"id": next(self.ids), "name": name, "url": url, "link_type": "other"}
        link["direct_asset_url"] = f"{page}/downloads/{quote(path)}" if path else url
        self.releases[tag]["assets"]["links"].append(link)
        return link

    def package(self, place, content, project=None):
        """Returns its URL."""
        path = f"{self._api(project or self.project_id)}/packages/generic/{quote(place)}"
        self.files[path] = content
        return self.url + path

    def upload(self, name, content):
        """Returns its URL. Only the API's address for it takes a token."""
        place = f"uploads/{sha256(content)[:32]}/{quote(name)}"
        self.files[f"{self._api(self.project_id)}/{place}"] = content
        self.files[f"/-/project/{self.project_id}/{place}"] = content
        return f"{self.url}/-/project/{self.project_id}/{place}"

    def route(self, request):
        api = self._api(self.project_id)
        path = request.path.replace(self._api(self.project), api)
        if path == "/users/sign_in":
            return Reply(b"<!DOCTYPE html>\n<title>Sign in</title>")
        if self.token and not path.startswith("/api/"):
            return Reply(b"", 302, {"Location": "/users/sign_in"})
        if self._is_hidden(request):
            return NOT_FOUND
        if path in self.files:
            return Reply(self.files[path])
        if path == api:
            names = {"path_with_namespace": self.project, "web_url": f"{self.url}/{self.project}"}
            return Reply({"id": self.project_id, **names})
        newest = sorted(self.releases.values(), key=lambda each: each["released_at"], reverse=True)
        if path == f"{api}/releases":
            return self.paged(request, newest)
        if path == f"{api}/releases/permalink/latest" and newest and self.has_permalink:
            tag = quote(newest[0]["tag_name"], safe="")
            return Reply(b"", 302, {"Location": f"{api}/releases/{tag}"})
        release = self.releases.get(unquote(path.removeprefix(f"{api}/releases/")))
        return Reply(release) if release else NOT_FOUND
