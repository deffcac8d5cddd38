"""The files and folders of a commit, by their paths."""

from flask import Blueprint, jsonify
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.base.text import from_bytes
from forge.git import trees
from forge.git.trees import Entry
from forge.records.mirrors import Mirror
from forge.store.revisions import Revision
from forge.web.api import parameters
from forge.web.api.values import Json, json_text
from forge.web.github_api import fields, lookup, media
from forge.web.github_api.errors import Refusal
from forge.web.github_api.fields import Urls
from forge.web.repository import README_FOLDERS, Place, Reader, find_readme, reading
from forge.web.routing import REPO
from forge.web.site import site
from forge.web.transfers import resuming
from forge.web.transfers.raw import send_blob
from forge.web.urls import Links, absolute, query_string

blueprint = Blueprint("api_github_contents", __name__, url_prefix=REPO)

# GitHub's own limits. Past them, clients use the raw form and `git/trees`.
MAX_INLINE_BYTES = 2**20
MOST_FOLDER_ENTRIES = 1000

_TYPES = {"folder": "dir", "file": "file", "link": "symlink", "submodule": "submodule"}


def _revision(mirror: Mirror) -> Revision:
    ref = parameters.text("ref")
    if revision := lookup.revision(mirror, ref):
        return revision
    if lookup.is_empty(mirror):
        raise Refusal(404, "This repository is empty.")
    raise Refusal(404, f"No commit found for the ref {ref}")


@blueprint.get("/contents")
@blueprint.get("/contents/<path:path>")
def show(mirror: Mirror, path: str = "") -> ResponseReturnValue:
    place = Place(_revision(mirror), "" if path == "." else path.strip("/"))
    with reading(mirror) as reader:
        entry = place.entry(reader)
    return _send(mirror, place.revision, entry)


@blueprint.get("/readme")
@blueprint.get("/readme/<path:folder>")
def readme(mirror: Mirror, folder: str = "") -> ResponseReturnValue:
    revision = _revision(mirror)
    folders = [folder.strip("/")] if folder else README_FOLDERS
    with reading(mirror) as reader:
        entry = find_readme(reader, revision, folders)
    if entry is None:
        raise NotFound
    return _send(mirror, revision, entry)


def _send(mirror: Mirror, revision: Revision, entry: Entry) -> ResponseReturnValue:
    form = media.requested_form(("raw", "object"))
    with reading(mirror) as reader:
        entry = _through_link(reader, revision, entry)
        if not (form == "raw" and entry.object_type == "blob"):
            return jsonify(_Describer(mirror, revision, reader).whole(entry, form))
    resuming.refuse_blind_resume_if_moved(mirror, revision)
    return send_blob(mirror, entry)


def _through_link(reader: Reader, revision: Revision, entry: Entry) -> Entry:
    """A link to an ordinary file of the commit stands for that file."""
    if entry.kind != "link":
        return entry
    target = trees.link_target(reader.repository, revision.commit_id, entry)
    return target if target and target.kind == "file" else entry


class _Describer:
    """Gives GitHub's JSON for the entries of one revision."""

    def __init__(self, mirror: Mirror, revision: Revision, reader: Reader) -> None:
        self._urls = Urls(mirror)
        self._links = Links(mirror)
        self._revision = revision
        self._repository = reader.repository
        self._query = query_string({"ref": parameters.text("ref") or revision.name})

    def whole(self, entry: Entry, form: str | None) -> Json | list[Json]:
        if entry.kind == "folder":
            listed = self._listing(entry)
            return {**self._summary(entry), "entries": listed} if form == "object" else listed
        described = self._summary(entry)
        if entry.kind == "submodule":
            [found] = site().submodules.described(
                self._repository, self._revision.commit_id, [entry]
            )
            return {**described, "submodule_git_url": json_text(found.url)}
        is_inline = self._repository.size(entry.id) <= MAX_INLINE_BYTES
        content = self._repository.content(entry.id) if is_inline else b""
        if entry.kind == "link":
            return {**described, "target": json_text(from_bytes(content))}
        encoding = "base64" if is_inline else "none"
        return {**described, "encoding": encoding, "content": fields.in_base64(content)}

    def _listing(self, folder: Entry) -> list[Json]:
        entries = trees.list_folder(self._repository, folder)[:MOST_FOLDER_ENTRIES]
        listed = [self._summary(entry) for entry in entries]
        for each in listed:
            if each["type"] == "submodule":  # GitHub lists it as a file, for its oldest clients
                each["type"] = "file"
        return listed

    def _summary(self, entry: Entry) -> Json:
        is_blob = entry.object_type == "blob"
        url = self._urls.api(f"contents/{entry.path}") + self._query
        git_url = html_url = None
        if entry.kind != "submodule":
            git_url = self._urls.api(f"git/{entry.object_type}s/{entry.id}")
            html_url = self._page(entry.object_type, entry)
        return {
            "type": _TYPES[entry.kind],
            "name": json_text(entry.name),
            "path": json_text(entry.path),
            "sha": entry.id,
            "size": self._repository.size(entry.id) if is_blob else 0,
            "url": url,
            "git_url": git_url,
            "html_url": html_url,
            "download_url": self._page("raw", entry) if is_blob else None,
            "_links": {"self": url, "git": git_url, "html": html_url},
        }

    def _page(self, view: str, entry: Entry) -> str:
        return absolute(self._links.code(view, self._revision, entry.path))
