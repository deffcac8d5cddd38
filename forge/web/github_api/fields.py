"""The small values that many of GitHub's answers have: URLs, times, ids and people."""

import base64
from datetime import UTC, datetime
from urllib.parse import quote

from flask import request

from forge.records.mirrors import Mirror
from forge.records.refs import Person
from forge.web.api.values import Json
from forge.web.routing import GITHUB_API, api_entry, mirror_path
from forge.web.urls import Links, absolute, encode, site_url

# A mirror checks no signature. This is GitHub's reason for when it could not check one.
UNVERIFIED: Json = {
    "verified": False,
    "reason": "gpgverify_unavailable",
    "signature": None,
    "payload": None,
    "verified_at": None,
}
_ACCOUNT_LISTS = ("followers", "following", "gists", "starred", "subscriptions", "repos", "events")


class Urls:
    """A mirror's absolute URLs. Those of the API start as the client spelled them."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self.home = absolute(Links(mirror).home)
        self.repo = absolute(request.script_root + mirror_path())

    def api(self, path: str) -> str:
        return f"{self.repo}/{encode(path)}"

    def page(self, path: str) -> str:
        return f"{self.home}/-/{encode(path)}"

    def node_id(self, kind: str, key: str | int) -> str:
        """GraphQL's name for a thing. Typed clients require one, and treat it as opaque."""
        return base64.b64encode(f"{kind}:{self.mirror.id}:{encode(str(key))}".encode()).decode()


def time(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def person(who: Person) -> Json:
    return {"name": who.name, "email": who.email, "date": time(who.at)}


def account(urls: Urls, login: str, kind: str = "User") -> Json:
    """A mirror knows only an account's name, but typed clients require all of these fields."""
    root = quote(entry.root, safe="/:") if (entry := api_entry()) else GITHUB_API
    url = absolute(f"{request.script_root}{root}/users/{encode(login)}")
    is_group = kind == "Organization"  # a mirror's owner; another account may own nothing here
    page = site_url(f"/{login}") if is_group else site_url("/", search=f"^{login}/")
    return {
        "login": login,
        "id": 0,
        "node_id": urls.node_id(kind, login),
        "type": kind,
        "site_admin": False,
        "gravatar_id": "",
        "avatar_url": absolute(site_url("/-/static/icon.svg")),
        "html_url": absolute(page),
        "url": url,
        "organizations_url": f"{url}/orgs",
        "received_events_url": f"{url}/received_events",
        **{f"{name}_url": f"{url}/{name}" for name in _ACCOUNT_LISTS},
    }


def git_object(urls: Urls, kind: str, object_id: str) -> Json:
    """`kind` is git's name for its type: commit, tag, tree or blob."""
    return {"type": kind, "sha": object_id, "url": f"{urls.repo}/git/{kind}s/{object_id}"}


def in_base64(content: bytes) -> str:
    """In lines of 60 characters, as on GitHub."""
    text = base64.b64encode(content).decode()
    return "".join(f"{text[start : start + 60]}\n" for start in range(0, len(text), 60))
