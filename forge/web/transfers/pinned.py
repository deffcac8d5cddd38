"""Answers a pinned address with its kept file, before any view is asked."""

import hashlib
from collections.abc import Collection
from urllib.parse import parse_qsl

from flask import Response, g, request

from forge.base.errors import DamagedFileError, NotFoundError
from forge.base.text import to_bytes
from forge.db import lookup, pins
from forge.records.github_hosts import RAW_HOSTS
from forge.records.hosts import Host
from forge.records.pins import Pin
from forge.upstreams.links import TOKEN_ARGUMENTS
from forge.web import addresses
from forge.web.access import visitor_token
from forge.web.routing import request_path, route_request
from forge.web.site import site
from forge.web.transfers import checksums, kept
from forge.web.transfers.checksums import CHECKSUM_SUFFIX
from forge.web.urls import LINKED_COMMIT

# Any other argument may change the bytes, and so makes another address.
_NOT_PART_OF_AN_ADDRESS = {"sha256", "lang", *TOKEN_ARGUMENTS}
# Whoever adds .sha256 to a link copied from a page adds it to one of these.
_LAST_IN_A_LINK = ("ref_type", LINKED_COMMIT)


def key_of(address: str, query: str = "", without: str = "", ignored: Collection[str] = ()) -> str:
    """`without` is a suffix that was added to the address, or to its query."""
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    ignored = {*_NOT_PART_OF_AN_ADDRESS, *ignored}
    shaping = sorted(
        (name, value.removesuffix(without) if name in _LAST_IN_A_LINK else value)
        for name, value in pairs
        if name not in ignored
    )
    parts = [address.removesuffix(without), *map("=".join, shaping)]
    return hashlib.sha256(to_bytes("\0".join(parts))).hexdigest()[:32]


def request_keys(*, without: str = "", ignored: Collection[str] = ()) -> tuple[str | None, str]:
    """Two keys: of the address below its mirror, if one was found, and of the whole URL."""
    query, address = request.query_string.decode("latin-1"), g.get("address")
    if address and address.startswith(addresses.PROJECT):  # this one is still escaped
        address = addresses.decode(address)
    if address and g.meaning.file_host in RAW_HOSTS:
        address = f"raw host {address}"  # for a Git LFS file, it has other bytes than /raw/ has
    whole = key_of(request_path(), query, without, ignored)
    below_mirror = key_of(address, query, without, ignored) if address else None
    return below_mirror, whole


def route_or_answer() -> Response | None:
    """Routes the request. A mirror that has no pins pays no query for them under its own name."""
    try:
        route_request()
    except NotFoundError:
        if answer := _answer_if_pinned():
            return answer
        raise
    return _answer_if_pinned() if "mirror" in g else None


def _answer_if_pinned() -> Response | None:
    if request.method not in ("GET", "HEAD"):
        return None
    if not _ends_query_with_checksum_suffix() and (pin := _find_pin()):
        # With another checksum, the view may still have what the address gave before the pin.
        if not (wanted := checksums.wanted_digest()) or pin.has(wanted):
            checksums.note_made_from(pin.commit_ids)
            try:
                return kept.send_kept(pin.sha256, pin.file_name, pin.content_type)
            except DamagedFileError:
                if not checksums.is_pinning():  # which mends it, if the view has the same bytes
                    raise
    elif _asks_for_archives_checksum() and (pin := _find_pin(without=CHECKSUM_SUFFIX)):
        return checksums.send_line(pin.sha256, pin.file_name)
    return None


def _asks_for_archives_checksum() -> bool:
    is_checksum = request.blueprint == "downloads" and request.path.endswith(CHECKSUM_SUFFIX)
    return (is_checksum or _ends_query_with_checksum_suffix()) and not checksums.wanted_digest()


def _link_argument(name: str) -> str:
    return request.args.get(name, "") if request.blueprint == "downloads" else ""


def _ends_query_with_checksum_suffix() -> bool:
    return any(_link_argument(name).endswith(CHECKSUM_SUFFIX) for name in _LAST_IN_A_LINK)


def _find_pin(*, without: str = "") -> Pin | None:
    """A page's link names a commit, so it gives its address's pin only if that has this commit."""
    commit_id = _link_argument(LINKED_COMMIT).removesuffix(without).lower()
    if (pin := _pin_of_address(without)) or not commit_id:
        return pin
    pin = _pin_of_address(without, ignored=[LINKED_COMMIT])
    return pin if pin and commit_id in pin.commit_ids else None


def _pin_of_address(without: str, ignored: Collection[str] = ()) -> Pin | None:
    """A pinned `/HOST/PATH` holds even if that has come to mean another mirror, or none."""
    has_pins = "mirror" in g and g.mirror.has_pins
    host = Host.parse(request_path().lstrip("/").partition("/")[0])
    is_by_host = host and host.is_certain
    if not (has_pins or is_by_host):
        return None
    key, url_key = request_keys(without=without, ignored=ignored)
    token = visitor_token()
    with site().store.db.reading() as connection:
        if has_pins and key and (pin := pins.find(connection, g.mirror.id, key)):
            return pin
        found = pins.by_url(connection, url_key) if is_by_host else []
        return next((pin for owner, pin in found if lookup.by_id(connection, owner, token)), None)
