"""A host that serves git, and lists an owner's repositories as GitHub, GitLab or Gitea does."""

import base64
import json
from urllib.parse import parse_qsl, quote, urlencode

from tests.support.hosts import HttpHost, _Handler
from tests.support.repos import Repo

TOKEN = "owner-secret"
_ROOTS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}


class _OwnerHandler(_Handler):
    def do_GET(self):
        host, (path, _, query) = self.server, self.path.partition("?")
        scheme, _, secret = self.headers.get("Authorization", "").partition(" ")
        if path.startswith("/api/"):
            host.asked.append(self.path)
            query = dict(parse_qsl(query))
            status, headers, data = host.fault(query) or host.api(path, query, secret == TOKEN)
            if secret not in ("", TOKEN):
                status, headers, data = 401, {}, {"message": "Bad credentials"}
            return self.answer(status, headers, json.dumps(data).encode())
        name = path[1:].partition(".git/")[0]
        host.fetched.append(name)
        is_known = scheme == "Basic" and base64.b64decode(secret).decode().endswith(f":{TOKEN}")
        if host.listed.get(name, {}).get("private") and not is_known:
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        return super().do_GET()

    do_POST = do_GET


class OwnerHost(HttpHost):
    flavour, owner, is_user, page_size = "github", "acme", False, 2

    def __init__(self, root):
        super().__init__(root)
        self.RequestHandlerClass = _OwnerHandler
        self.listed, self.asked, self.fetched = {}, [], []
        self.fault = lambda query: None  # may return a status, headers and data
        self._last_id = 0

    @property
    def options(self):
        return "--owner", f"{self.url}/{self.owner}", "--api", self.flavour

    def list_only(self, path, **facts):
        self._last_id += 1
        self.listed[path] = {"id": self._last_id, "private": False, **facts}

    def create(self, path, **facts):
        repo = Repo(self.root / f"{path}.git")
        repo.commit(files={"name": f"{path} {self._last_id}"})
        self.list_only(path, **facts)
        return repo

    def rename(self, old, new):
        (self.root / f"{old}.git").rename(self.root / f"{new}.git")
        self.listed[new] = self.listed.pop(old)

    def api(self, path, query, has_token):
        route, name = path.removeprefix(_ROOTS[self.flavour]), quote(self.owner, safe="")
        group, tail = ("groups", "projects") if self.flavour == "gitlab" else ("orgs", "repos")
        has_own_routes = self.flavour == "github" and self.is_user
        if has_own_routes and has_token and route == "/user":
            return 200, {}, {"login": self.owner}
        if route == f"/{'users' if self.is_user else group}/{name}/{tail}":
            has_token &= not has_own_routes
        elif not (has_own_routes and has_token and route == "/user/repos"):
            return 404, {}, {"message": "Not Found"}
        paths = [p for p, facts in self.listed.items() if has_token or not facts["private"]]
        if self.flavour == "gitlab" and query.get("include_subgroups") != "true":
            paths = [each for each in paths if each.rpartition("/")[0] == self.owner]
        page, headers = int(query.get("page", 1)), {}
        if page * self.page_size < len(paths):
            following = urlencode({**query, "page": page + 1})
            headers["Link"] = f'<{self.url}{path}?{following}>; rel="next"'
        shown = paths[(page - 1) * self.page_size : page * self.page_size]
        return 200, headers, [self._entry(each) for each in shown]

    def _entry(self, path):
        facts = self.listed[path]
        if self.flavour != "gitlab":
            return {"full_name": path, "clone_url": f"{self.url}/{path}.git", **facts}
        entry = {"id": facts["id"], "path_with_namespace": path, "archived": facts.get("archived")}
        entry["visibility"] = "internal" if facts["private"] else "public"
        entry |= facts.get("gitlab", {})
        return entry | ({"forked_from_project": {"id": 99}} if facts.get("fork") else {})
