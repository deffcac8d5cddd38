"""The routes for the server's version, the current user, projects, and pull mirroring."""

import hmac
import time

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Forbidden, Unauthorized

from forge import __version__
from forge.db import mirror_lists, tokens
from forge.db.mirror_lists import MirrorQuery
from forge.db.search import Search
from forge.records.mirrors import Mirror
from forge.store.tokens import looks_like_token
from forge.web.access import offered_secrets, visitor_token
from forge.web.api import parameters
from forge.web.api.paging import Window
from forge.web.api.values import Json, json_text
from forge.web.gitlab_api import fields
from forge.web.gitlab_api.pagination import paged
from forge.web.operations.signatures import is_authentic
from forge.web.operations.webhooks import SETTLE_SECONDS, request_syncs
from forge.web.routing import API, PROJECT
from forge.web.site import site
from forge.web.urls import absolute, site_url

blueprint = Blueprint("api_projects", __name__)

# The GitLab release whose fields this API gives. Clients compare it to choose features.
GITLAB_VERSION = "18.9.0"

_ORDERS = {
    **dict.fromkeys(("id", "created_at"), "id"),
    **dict.fromkeys(("name", "path"), "name_key"),
    **dict.fromkeys(("updated_at", "last_activity_at"), "last_success_at"),
}


@blueprint.get(f"{API}/version")
@blueprint.get(f"{API}/metadata")
def version() -> Json:
    return {"version": GITLAB_VERSION, "revision": f"forge-{__version__}", "enterprise": False}


@blueprint.get(f"{API}/user")
def user() -> Json:
    """Answers "anonymous" to a token that is not forge's.

    Clients call this route first whenever they have a token, even one that is meant for the
    upstream.
    """
    token, offered = visitor_token(), offered_secrets()
    if token is None and (not offered or any(map(looks_like_token, offered))):
        raise Unauthorized
    name = token.name if token else "anonymous"
    return {
        "id": token.id if token else 0,
        **dict.fromkeys(("username", "name"), name),
        "state": "active",
        "locked": False,
        "avatar_url": None,
        "web_url": absolute(site_url(f"/{name}")),
    }


@blueprint.get(f"{API}/projects")
def index() -> Response:
    order = _ORDERS[parameters.choice("order_by", _ORDERS, "created_at")]
    descending = parameters.is_descending()
    words, window = Search.parse(parameters.pattern("search")).words, Window.requested()
    query = MirrorQuery(visitor_token(), words, order_by=order, descending=descending)
    with site().store.db.reading() as connection:
        page = mirror_lists.page(connection, query, window.number, window.size)
    items = page.items if page.number == window.number else []
    return paged([fields.project(mirror) for mirror in items], window, page.total)


@blueprint.get(PROJECT)
def show(mirror: Mirror) -> Json:
    return fields.project(mirror)


def _update_status(mirror: Mirror) -> str:
    if mirror.next_sync_at <= time.time() + SETTLE_SECONDS:
        return "scheduled"
    if mirror.last_error:
        return "failed"
    return "finished" if mirror.last_success_at else "none"


@blueprint.get(f"{PROJECT}/mirror/pull")
def pull_state(mirror: Mirror) -> Json:
    return {
        "id": fields.project_id(mirror),
        "url": json_text(mirror.options.upstream.url),
        "enabled": True,
        "update_status": _update_status(mirror),
        "last_error": mirror.last_cause,  # git's own message may hold private detail
        "last_update_at": fields.time(mirror.last_attempt_at),
        "last_update_started_at": fields.time(mirror.last_attempt_at),
        "last_successful_update_at": fields.time(mirror.last_success_at),
        "mirror_trigger_builds": False,
        "only_mirror_protected_branches": False,
        "mirror_overwrites_diverged_branches": True,
        "mirror_branch_regex": None,
    }


@blueprint.post(f"{PROJECT}/mirror/pull")
def start_pull(mirror: Mirror) -> ResponseReturnValue:
    if not _is_signed():
        _require_token_for(mirror)
    request_syncs([mirror])
    return Response("200", mimetype="application/json")


def _require_token_for(mirror: Mirror) -> None:
    if (token := visitor_token()) is None:
        raise Unauthorized
    with site().store.db.reading() as connection:
        if not (token.all_mirrors or mirror.name in tokens.mirror_names(connection, token.id)):
            raise Forbidden


def _is_signed() -> bool:
    """Whether the webhook secret signs the request.

    As on GitLab, GitHub's older SHA-1 signature counts too.
    """
    secret, body = site().shared.webhook_secret, request.get_data()
    legacy = b"sha1=" + hmac.new(secret.encode(), body, "sha1").hexdigest().encode()
    offered = request.headers.get("X-Hub-Signature", "").encode("latin-1")
    return bool(secret) and (
        hmac.compare_digest(offered, legacy) or is_authentic(request.headers, body, secret)
    )
