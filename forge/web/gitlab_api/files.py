"""Trees, files, blobs and archives."""

import base64
import hashlib
from collections.abc import Sequence

from flask import Blueprint, Response, jsonify, request
from werkzeug.exceptions import BadRequest, NotFound

from forge.archives.addresses import ArchiveAddress, Style
from forge.archives.formats import split_format
from forge.base.errors import AmbiguousIdError, BadObjectError, NoCommitError, NotFoundError
from forge.git import trees, walks
from forge.git.trees import Entry
from forge.records.mirrors import Mirror
from forge.web import arguments
from forge.web.api import parameters
from forge.web.api.lookup import content_to_encode, has_object
from forge.web.api.values import Json, json_text
from forge.web.gitlab_api import lookup
from forge.web.gitlab_api.errors import Missing
from forge.web.gitlab_api.pagination import paged_list
from forge.web.repository import Place, Reader, reading
from forge.web.routing import PROJECT
from forge.web.transfers import resuming
from forge.web.transfers.downloads import send_archive
from forge.web.transfers.raw import send_blob, send_checked_out
from forge.web.urls import encode

blueprint = Blueprint("api_files", __name__, url_prefix=f"{PROJECT}/repository")

_TYPE_ORDER = ("tree", "blob", "commit")


def _describe_entries(entries: Sequence[Entry]) -> list[Json]:
    return [
        {
            "id": entry.id,
            "type": entry.object_type,
            "mode": f"{entry.mode:06o}",
            "name": json_text(entry.name),
            "path": json_text(entry.path),
        }
        for entry in entries
    ]


@blueprint.get("/tree")
def tree(mirror: Mirror) -> Response:
    is_whole = parameters.choice("pagination", ("legacy", "keyset", "none"), "legacy") == "none"
    if is_whole and not parameters.flag("recursive"):
        raise BadRequest('pagination cannot be "none" unless "recursive" is true')
    place = Place(lookup.revision(mirror, parameters.text("ref"), "Tree"), parameters.path())
    with reading(mirror) as reader:
        try:
            folder = place.entry(reader)
        except NotFoundError:
            raise Missing("Tree") from None
        if folder.kind != "folder":
            raise Missing("Tree")
        if parameters.flag("recursive"):
            entries = trees.list_recursively(reader.path, folder, reader.limits)
        else:
            entries = trees.list_folder(reader.repository, folder)
        entries.sort(key=lambda entry: _TYPE_ORDER.index(entry.object_type))
        if is_whole:  # still behind the gate, since the list may be long
            return jsonify(_describe_entries(entries))
    # The page token is a path. GitLab uses the object id, but two files can share one.
    return paged_list(entries, _describe_entries, token_of=lambda entry: entry.path)


def _find_file(mirror: Mirror, path: str, ref: str) -> tuple[Entry, Json]:
    place = Place(lookup.revision(mirror, ref), path.lstrip("/"))
    with reading(mirror) as reader:
        entry = place.entry(reader)
        if entry.object_type != "blob":
            raise Missing("File")
        return entry, {
            "file_name": json_text(entry.name),
            "file_path": json_text(entry.path),
            "size": reader.repository.size(entry.id),
            "encoding": "base64",
            "ref": json_text(ref or place.revision.name),
            "blob_id": entry.id,
            "commit_id": place.revision.commit_id,
            "last_commit_id": _last_commit_id(reader, place),
            "execute_filemode": entry.is_program,
            "content_sha256": _sha256(reader, entry.id),
        }


def _last_commit_id(reader: Reader, place: Place) -> str:
    query = walks.LogQuery([place.revision.commit_id], path=place.path)
    found = walks.log(reader.path, query, 0, 1, reader.limits)
    if not found:
        raise BadObjectError("malformed", f"git cannot find {place.path} in its tree")
    return found[0]


def _sha256(reader: Reader, blob_id: str) -> str:
    digest = hashlib.sha256()
    for chunk in trees.stream_blob(reader.path, blob_id, reader.limits):
        digest.update(chunk)
    return digest.hexdigest()


def _with_headers(response: Response, facts: Json) -> Response:
    for name, value in facts.items():
        shown = str(value).lower() if isinstance(value, bool) else str(value)
        response.headers[f"X-Gitlab-{name.replace('_', '-').title()}"] = (
            shown if shown.isascii() and shown.isprintable() else encode(shown)
        )
    return response


def _encoded(mirror: Mirror, blob_id: str) -> Json:
    data = content_to_encode(mirror, blob_id)
    return {"size": len(data), "encoding": "base64", "content": base64.b64encode(data).decode()}


@blueprint.get("/files/<encoded:path>")
def file(mirror: Mirror, path: str) -> Response:
    entry, facts = _find_file(mirror, path, parameters.text("ref", required=True))
    content = {} if request.method == "HEAD" else _encoded(mirror, entry.id)
    return _with_headers(jsonify(facts | content), facts)


@blueprint.get("/files/<encoded:path>/raw")
def raw_file(mirror: Mirror, path: str) -> Response:
    ref = parameters.text("ref")
    entry, facts = _find_file(mirror, path, ref)
    if resuming.is_blind_resume():
        resuming.refuse_blind_resume_if_moved(mirror, lookup.revision(mirror, ref))
    send = send_checked_out if parameters.flag("lfs") else send_blob
    return _with_headers(send(mirror, entry), facts)


def _find_blob(mirror: Mirror, sha: str) -> str:
    if not has_object(mirror, "blob", sha):
        raise Missing("Blob")
    return sha.lower()


@blueprint.get("/blobs/<encoded:sha>")
def blob(mirror: Mirror, sha: str) -> Json:
    return {**_encoded(mirror, _find_blob(mirror, sha)), "sha": sha.lower()}


@blueprint.get("/blobs/<encoded:sha>/raw")
def raw_blob(mirror: Mirror, sha: str) -> Response:
    return send_blob(mirror, Entry(sha, 0o100644, _find_blob(mirror, sha)))


@blueprint.get("/archive")
@blueprint.get("/archive.<encoded:suffix>")
def archive(mirror: Mirror, suffix: str = "") -> Response:
    parts = split_format(f".{suffix or parameters.text('format') or 'tar.gz'}")
    if parts is None or parts[0]:
        raise NotFound
    if parameters.text("exclude_paths"):  # ignoring it would hand over files that are not wanted
        raise BadRequest("exclude_paths is not supported")
    ref, ref_type, path = parameters.text("sha"), arguments.ref_type(), parameters.path()
    try:
        return send_archive(mirror, ArchiveAddress(Style.GITLAB_API, ref, parts[1], ref_type, path))
    except (NotFoundError, NoCommitError, AmbiguousIdError):
        raise Missing("File") from None
