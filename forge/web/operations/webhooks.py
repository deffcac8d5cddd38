"""Webhooks from GitHub, GitLab and Gitea. They only make a mirror due; a sync does the rest."""

import json
import logging
import re
import time

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from forge.base.errors import InvalidInputError
from forge.base.text import printable
from forge.db import mirrors
from forge.records.addresses import split_address
from forge.records.mirrors import Mirror
from forge.upstreams.address import MAX_ADDRESS_CHARS
from forge.web.operations.signatures import is_authentic
from forge.web.site import site

blueprint = Blueprint("webhooks", __name__)

# A requested sync starts this much later, so that a burst of pushes causes only one.
SETTLE_SECONDS = 2

_URL_FIELDS = ("clone_url", "ssh_url", "html_url", "git_http_url", "git_ssh_url", "web_url")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell one, but UTF-8 cannot

log = logging.getLogger(__name__)


@blueprint.post("/-/hooks")
@blueprint.post("/-/hooks/<path:name>")
def receive(name: str | None = None) -> ResponseReturnValue:
    if not site().shared.webhook_secret:
        return {"message": "webhooks are off: the server has no webhook secret"}, 403
    if not is_authentic(request.headers, request.get_data(), site().shared.webhook_secret):
        return {"message": "the signature is missing or wrong"}, 401
    try:
        urls = [] if name else _repository_urls()
    except InvalidInputError as error:
        return {"message": str(error)}, 400
    found = _named(name) if name else _following(urls)
    if found:
        request_syncs(found)
    else:
        log.warning("a webhook names no mirror: %s", printable(name or " ".join(urls))[:300])
    # The answer for a private mirror must be the same as for a missing one.
    shown = [mirror.name for mirror in found if not (mirror.options.private or mirror.pending)]
    return {"message": "accepted", "public_mirrors": shown}, 202


def request_syncs(wanted: list[Mirror]) -> None:
    """Call this only for an authenticated request: it waits for the database's other writers."""
    with site().store.db.writing() as connection:
        for mirror in wanted:
            mirrors.request_sync(connection, mirror.id, int(time.time()) + SETTLE_SECONDS)


def _repository_urls() -> list[str]:
    # Some releases of Werkzeug refuse a form above 500 kB. The server has limited this body.
    request.max_form_memory_size = len(request.get_data())
    try:
        payload = json.loads(request.form.get("payload") or request.get_data())
    except RecursionError:
        raise InvalidInputError("the payload is nested too deeply") from None
    except ValueError:
        raise InvalidInputError("the payload is not valid JSON") from None
    parts = [payload.get("repository"), payload.get("project")] if isinstance(payload, dict) else []
    values = (part.get(field) for part in parts if isinstance(part, dict) for field in _URL_FIELDS)
    urls = [value for value in values if isinstance(value, str)]
    if any(map(_LONE_SURROGATE.search, urls)):
        raise InvalidInputError("the repository's address is not valid Unicode")
    return urls


def _named(name: str) -> list[Mirror]:
    with site().store.db.reading() as connection:
        mirror = mirrors.find_by_any_name(connection, name.strip("/").removesuffix(".git"))
    return [mirror] if mirror else []


def _following(urls: list[str]) -> list[Mirror]:
    with site().store.db.reading() as connection:
        return mirrors.following(
            connection, [split_address(url[:MAX_ADDRESS_CHARS]) for url in urls]
        )
