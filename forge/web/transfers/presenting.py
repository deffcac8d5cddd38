"""Chooses a raw file's type, so that a browser never runs one as a page of this site."""

from flask import request

from forge.markup.encodings import is_binary
from forge.markup.files import image_type
from forge.web.transfers.files import BINARY, attachment

START_BYTES = 8000  # as far as git looks to tell text from binary
UNREAD = b"\0"  # stands for the start of a file that is not at hand, and counts as binary

_TEXT = "text/plain; charset=utf-8"


def presentation(name: str, start: bytes) -> dict[str, str]:
    kind = image_type(name) or (BINARY if is_binary(start) else _TEXT)
    # An SVG can hold scripts, so its address gives a download. An <img> still shows it.
    is_download = kind in (BINARY, "image/svg+xml")
    if is_download or request.args.get("inline") == "false":
        return {"Content-Type": kind, "Content-Disposition": attachment(name)}
    return {"Content-Type": kind}
