"""Answers a pinned address with its kept file, before any view is asked."""

import hashlib
from urllib.parse import parse_qsl

from flask import Response, g, request

from forge.base.errors import NotFoundError
from forge.base.text import to_bytes
from forge.db import lookup, pins
from forge.records.pins import Pin
from forge.web import addresses
from forge.web.access import visitor_token
from forge.web.routing import request_path, route_request
from forge.web.site import site
from forge.web.transfers import checksums, kept
from forge.web.transfers.checksums import CHECKSUM_SUFFIX

# Any other argument may change the bytes, and so makes another address.
_NOT_PART_OF_AN_ADDRESS = {"sha256", "lang", "private_token", "access_token", "job_token", "token"}


def key_of(address: str, query: str = "") -> str:
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    shaping = sorted(pair for pair in pairs if pair[0] not in _NOT_PART_OF_AN_ADDRESS)
    return hashlib.sha256(to_bytes("\0".join([address, *map("=".join, shaping)]))).hexdigest()[:32]


def request_keys(*, without: str = "") -> tuple[str | None, str]:
    """Of the address below its mirror, if one was found, and of the whole URL."""
    query, address = request.query_string.decode("latin-1"), g.get("address")
    if address and address.startswith(addresses.PROJECT):  # this one is still escaped
        address = addresses.decode(address)
    whole = key_of(request_path().removesuffix(without), query)
    return address and key_of(address.removesuffix(without), query), whole


def route_or_answer() -> Response | None:
    """Routes the request. A mirror that has no pins pays no query for them."""
    try:
        route_request()
    except NotFoundError:
        if answer := _answer_if_pinned():  # its mirror may have been given another upstream
            return answer
        raise
    return _answer_if_pinned() if "mirror" in g and g.mirror.has_pins else None


def _answer_if_pinned() -> Response | None:
    if request.method not in ("GET", "HEAD"):
        return None
    if pin := _find_pin():
        # With another checksum, the view may still have what the address gave before the pin.
        if not (wanted := checksums.wanted_digest()) or pin.has(wanted):
            checksums.note_made_from(pin.commit_ids)
            return kept.send_kept(pin.sha256, pin.file_name, pin.content_type)
    elif _asks_for_archives_checksum() and (pin := _find_pin(without=CHECKSUM_SUFFIX)):
        return checksums.send_line(pin.sha256, pin.file_name)
    return None


def _asks_for_archives_checksum() -> bool:
    is_checksum = request.blueprint == "downloads" and request.path.endswith(CHECKSUM_SUFFIX)
    return is_checksum and not checksums.wanted_digest()


def _find_pin(*, without: str = "") -> Pin | None:
    key, url_key = request_keys(without=without)
    token = visitor_token()
    with site().store.db.reading() as connection:
        if key:
            return pins.find(connection, g.mirror.id, key)
        found = pins.by_url(connection, url_key)
        return next((pin for owner, pin in found if lookup.by_id(connection, owner, token)), None)
