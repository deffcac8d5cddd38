"""GitLab's releases. Their assets are only links, with no size and no digest."""

import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from forge.base.text import fold, printable
from forge.records.addresses import split_address
from forge.records.releases import Asset, Listed, Release
from forge.upstreams.client import Client
from forge.upstreams.values import MAX_LINE_CHARS, Value

# An upload's hash is unique on its host, so it is known even under a project's former name.
_UPLOAD = re.compile(r".*/(uploads/[0-9a-f]{10,64}/[^/]+)")
_PACKAGE = re.compile(r".*/api/v4/projects/([^/]+)/(packages/generic/[^/]+/[^/]+/.+)")


class Project(NamedTuple):
    """What tells the project's own links from others."""

    id: int
    path: str
    web_url: str


def read_project(client: Client) -> Project:
    data = client.get(client.project_path).data
    return Project(data["id"].number, data["path_with_namespace"].line, data["web_url"].url)


@dataclass(frozen=True)
class GitLabReleases:
    project: Project
    api_url: str

    latest_path = "releases/permalink/latest"
    is_latest_chosen = False

    def path_of(self, tag: str) -> str:
        return f"releases/{quote(tag, safe='')}"

    def listed(self, item: Value) -> Listed | None:
        if not (tag := item["tag_name"].line):
            return None
        links = item["assets"]["links"]
        release = Release(
            tag=tag,
            title=item["name"].line,
            notes=item["description"].text,
            author=item["author"]["username"].line,
            created_at=item["created_at"].time or item["released_at"].time,
            published_at=item["released_at"].time or item["created_at"].time,
            commit_id=item["commit"]["id"].commit_id or None,
            assets=tuple(self._asset(tag, each) for each in links.each if _url(each["url"])),
        )
        return Listed(release, isinstance(links.raw, list))

    def _asset(self, tag: str, link: Value) -> Asset:
        url, link_type = _url(link["url"]), link["link_type"].line or "other"
        own_hosts = {split_address(each).host for each in (self.api_url, self.project.web_url)}
        is_on_own_host = split_address(url).host in own_hosts
        path, place = _direct_path(tag, link), self._place(url) if is_on_own_host else ""
        return Asset(
            tag=tag,
            name=link["name"].line or _decoded(urlsplit(url).path.rpartition("/")[2]) or "-",
            path=path,
            url=url,
            host_id=link["id"].number,
            place=place,
            link_type=link_type,
            is_external=not (path or place or (is_on_own_host and link_type != "runbook")),
        )

    def _place(self, url: str) -> str:
        path = urlsplit(url).path
        if package := _PACKAGE.fullmatch(path):
            names = str(self.project.id), self.project.path, self.api_url.rpartition("/")[2]
            is_own = fold(unquote(package[1])) in (fold(unquote(name)) for name in names)
            return _decoded(package[2]) if is_own else ""
        return _decoded(upload[1]) if (upload := _UPLOAD.fullmatch(path)) else ""


def _url(value: Value) -> str:
    """GitLab stores a link as it was typed, spaces and all."""
    return Value(value.text.strip().replace(" ", "%20")).url


def _direct_path(tag: str, link: Value) -> str:
    """A link with no direct path has its own URL as `direct_asset_url`."""
    if (direct := _url(link["direct_asset_url"])) == _url(link["url"]):
        return ""
    return _decoded(urlsplit(direct).path, after=f"/releases/{tag}/downloads/")


def _decoded(path: str, after: str = "") -> str:
    """The unescaped path, or its part behind `after`. Empty if this site could not serve it."""
    text = printable(unquote(path))
    if after:
        text = text.partition(after)[2]
    text = "/".join(segment for segment in text.split("/") if segment)
    return "" if len(text) > MAX_LINE_CHARS or {".", ".."} & set(text.split("/")) else text
