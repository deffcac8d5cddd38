"""Webhooks from GitHub, GitLab and Gitea. They only make a mirror due; a sync does the rest."""

import json
import logging
import re
import time

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from forge.base.text import fold, printable
from forge.db import mirrors
from forge.records.mirrors import Mirror
from forge.web.operations.signatures import is_authentic
from forge.web.site import site

blueprint = Blueprint("webhooks", __name__)

# The wait that lets a burst of pushes become one sync.
SETTLE_SECONDS = 2

_URL_FIELDS = ("clone_url", "ssh_url", "html_url", "git_http_url", "git_ssh_url", "web_url")

log = logging.getLogger(__name__)


@blueprint.post("/-/hooks")
@blueprint.post("/-/hooks/<path:name>")
def receive(name: str | None = None) -> ResponseReturnValue:
    if not site().shared.webhook_secret:
        return {"message": "webhooks are off: the server has no webhook secret"}, 403
    if not is_authentic(request.headers, request.get_data(), site().shared.webhook_secret):
        return {"message": "the signature is missing or wrong"}, 401
    urls = [] if name else _repository_urls()
    with site().store.db.writing() as connection:
        if name:
            found = list(
                filter(None, [mirrors.find(connection, name.strip("/").removesuffix(".git"))])
            )
        else:
            found = _following(mirrors.every(connection), urls)
        for mirror in found:
            mirrors.request_sync(connection, mirror.id, int(time.time()) + SETTLE_SECONDS)
    if not found:
        log.warning("a webhook names no mirror: %s", printable(name or " ".join(urls))[:300])
    # A private mirror answers like a missing one here too.
    shown = [mirror.name for mirror in found if not (mirror.options.private or mirror.pending)]
    return {"message": "accepted", "public_mirrors": shown}, 202


def _repository_urls() -> list[str]:
    try:
        payload = json.loads(request.form.get("payload") or request.get_data())
    except (ValueError, RecursionError):
        return []
    parts = [payload.get("repository"), payload.get("project")] if isinstance(payload, dict) else []
    urls = (part.get(field) for part in parts if isinstance(part, dict) for field in _URL_FIELDS)
    return [url for url in urls if isinstance(url, str)]


def _following(candidates: list[Mirror], urls: list[str]) -> list[Mirror]:
    places = set(map(_place, urls))
    return [mirror for mirror in candidates if _place(mirror.options.upstream) in places]


def _place(url: str) -> str:
    """Host and path, which are the same whichever protocol a mirror uses."""
    place = re.sub(r"^(\w+://)?([^/@]*@)?([^/:]*)(:\d+/|:/?|/)", r"\3/", fold(url[:2000]))
    return place.rstrip("/").removesuffix(".git")
