"""Reads the parts of one pull request, with conditional requests where it was read before."""

import zlib
from dataclasses import dataclass, field

import msgspec

from forge.records.conversations import Part, Refusal
from forge.upstreams.client import Answer, Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.paging import MAX_LIST_ITEMS, Page, PageSize, size_in
from forge.upstreams.values import Value


@dataclass
class Revalidator:
    client: Client
    _earlier: dict[str, Answer]
    _current: dict[str, Answer] = field(default_factory=dict)
    refusals: dict[Part, Refusal] = field(default_factory=dict)

    @classmethod
    def resume(cls, client: Client, saved: bytes | None) -> "Revalidator":
        packed = zlib.decompress(saved) if saved else b"{}"
        return cls(client, msgspec.json.decode(packed, type=dict[str, Answer]))

    def save(self) -> bytes:
        return zlib.compress(msgspec.json.encode(self._current))

    def get(self, path: str) -> Answer:
        earlier = self._earlier.get(path)
        # A full last page is always read again: when a new page is added after it, its ETag stays
        # the same, and a 304 would hide the link to the new one.
        if earlier and (earlier.next_page or len(earlier.data.each) < size_in(path)):
            answer = self.client.get_if_changed(path, earlier.etag) or earlier
        else:
            answer = self.client.get(path)
        self._current[path] = answer
        return answer

    def all(self, path: str, key: str = "") -> list[Value]:
        """Every item of a list, once. `key` names the list if each page wraps it in an object."""
        found: dict[str, Value] = {}
        page, page_size, asked_for = Page(path), PageSize(), 0
        may_be_capped = False
        while asked_for < MAX_LIST_ITEMS:
            answer, size = page_size.read(page, self.get)
            if key and not isinstance(answer.data[key].raw, list):
                raise RefusedError(200, f"the API's answer for {path} has no list of {key}")
            items = answer.data[key].each if key else answer.items
            found |= {_identity(item): item for item in items}
            if answer.next_page is None:
                return list(found.values())
            # On a host that caps its pages, a larger size would lead back to a page that failed.
            may_be_capped |= len(items) < size
            if may_be_capped:
                page_size.good_pages = 0
            page, asked_for = Page(answer.next_page, size, len(items)), asked_for + size
        raise RefusedError(200, f"{path} has over {MAX_LIST_ITEMS:,} entries")

    def optional(self, part: Part, path: str, key: str = "") -> list[Value] | None:
        """None if the list is refused, as by an older host or to a narrow token."""
        try:
            return self.all(path, key)
        except RefusedError as error:
            # A bad token or a failing host would refuse the other parts too, so stop here.
            if not 401 < error.status < 500:
                raise
            self.note(part, path, error)
            return None

    def note(self, part: Part, path: str, error: RefusedError) -> None:
        self.refusals.setdefault(part, Refusal(part, path, error.status, str(error)))


def _identity(item: Value) -> str:
    """Pages may overlap. In GitHub's timeline an id is unique only within a kind, or absent."""
    return repr((item["event"].raw, item["id"].raw) if item["id"] else item.raw)
