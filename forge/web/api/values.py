"""Values as JSON can hold them."""

from forge.base.text import to_bytes

Json = dict[str, object]


def json_text(from_git: str) -> str:
    """JSON has no way to hold bytes that are not UTF-8, so they become U+FFFD."""
    return to_bytes(from_git).decode("utf-8", "replace")
