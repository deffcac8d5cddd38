"""Git's own objects by id, to which refs, commits and contents link."""

from flask import Blueprint
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from forge.git import trees
from forge.git.trees import Entry
from forge.records.mirrors import Mirror
from forge.web.api import parameters
from forge.web.api.lookup import content_to_encode, has_object
from forge.web.api.values import Json, json_text
from forge.web.github_api import commit_fields, fields, lookup, media
from forge.web.github_api.fields import Urls
from forge.web.repository import Reader, reading
from forge.web.routing import REPO
from forge.web.transfers.raw import send_blob

blueprint = Blueprint("api_github_objects", __name__, url_prefix=f"{REPO}/git")

MOST_TREE_ENTRIES = 100_000


def _find_object(mirror: Mirror, kind: str, object_id: str) -> str:
    lookup.refuse_if_empty(mirror)
    if not has_object(mirror, kind, object_id):
        raise NotFound
    return object_id.lower()


@blueprint.get("/commits/<sha>")
def commit(mirror: Mirror, sha: str) -> Json:
    commit_id = _find_object(mirror, "commit", sha)
    with reading(mirror) as reader:
        found = reader.repository.full_commit(commit_id)
        return commit_fields.git_commit(Urls(mirror), reader, found)


@blueprint.get("/tags/<sha>")
def tag(mirror: Mirror, sha: str) -> Json:
    tag_id, urls = _find_object(mirror, "tag", sha), Urls(mirror)
    with reading(mirror) as reader:
        found = reader.repository.tag_object(tag_id)
    return {
        "sha": tag_id,
        "node_id": urls.node_id("Tag", tag_id),
        "url": urls.api(f"git/tags/{tag_id}"),
        "tag": json_text(found.name),
        "message": found.message,
        "tagger": fields.person(found.tagger),
        "object": fields.git_object(urls, found.target_type, found.target_id),
        "verification": fields.UNVERIFIED,
    }


@blueprint.get("/blobs/<sha>")
def blob(mirror: Mirror, sha: str) -> ResponseReturnValue:
    blob_id, urls = _find_object(mirror, "blob", sha), Urls(mirror)
    if media.requested_form(["raw"]):
        return send_blob(mirror, Entry(blob_id, 0o100644, blob_id))
    content = content_to_encode(mirror, blob_id)
    return {
        "sha": blob_id,
        "node_id": urls.node_id("Blob", blob_id),
        "url": urls.api(f"git/blobs/{blob_id}"),
        "size": len(content),
        "encoding": "base64",
        "content": fields.in_base64(content),
    }


@blueprint.get("/trees/<path:sha>")
def tree(mirror: Mirror, sha: str) -> Json:
    """A commit's id or a ref stands for its top folder."""
    folder, urls = Entry("", 0o040000, _find_tree(mirror, sha)), Urls(mirror)
    with reading(mirror) as reader:
        if parameters.text("recursive"):  # as on GitHub, even `false` switches it on
            entries = trees.list_recursively(reader.path, folder, reader.limits)
        else:
            entries = trees.list_folder(reader.repository, folder)
        described = [_tree_entry(urls, reader, entry) for entry in entries[:MOST_TREE_ENTRIES]]
    return {
        "sha": folder.id,
        "url": urls.api(f"git/trees/{folder.id}"),
        "tree": described,
        "truncated": len(entries) > len(described),
    }


def _find_tree(mirror: Mirror, name: str) -> str:
    lookup.refuse_if_empty(mirror)
    if has_object(mirror, "tree", name):
        return name.lower()
    if not (revision := lookup.revision(mirror, name)):
        raise NotFound
    with reading(mirror) as reader:
        return reader.repository.tree_of(revision.commit_id)


def _tree_entry(urls: Urls, reader: Reader, entry: Entry) -> Json:
    described: Json = {"path": json_text(entry.path), "mode": f"{entry.mode:06o}"}
    described |= fields.git_object(urls, entry.object_type, entry.id)
    if entry.kind == "submodule":
        del described["url"]  # that commit is in another repository
    elif entry.kind != "folder":
        described["size"] = reader.repository.size(entry.id)
    return described
