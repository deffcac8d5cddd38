"""Asks either host's API for releases."""

from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

from forge.records.releases import Asset, Listed
from forge.upstreams.client import Answer, Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.values import Value

FIRST_PAGE = "releases"


class Dialect(Protocol):
    """What differs between the hosts."""

    @property
    def latest_path(self) -> str: ...

    @property
    def is_latest_chosen(self) -> bool:
        """Whether people choose the latest release. Otherwise it is the first of the list."""

    def path_of(self, tag: str) -> str: ...

    def listed(self, item: Value) -> Listed | None:
        """None for a draft, or for an item that is no release."""


@dataclass(frozen=True)
class ReleaseReader:
    client: Client
    dialect: Dialect

    def on_page(self, page: Answer) -> list[Listed]:
        return [listed for item in page.items if (listed := self.dialect.listed(item))]

    def by_tag(self, tag: str) -> Listed | None:
        """None if the host says that there is no such release."""
        try:
            data = self.client.get(self.dialect.path_of(tag)).data
        except RefusedError as error:
            if error.status != 404:
                raise
            return None
        if data["tag_name"].line != tag:
            raise RefusedError(200, f"the API's answer for the release {tag} is not that release")
        return self.dialect.listed(data)


def api_path_of(asset: Asset) -> str | None:
    """Where below its project the API gives the file to a token.

    A link's own address is never used, since it could name anything that the token can read.
    """
    if asset.link_type:
        return quote(asset.place) or None
    return f"releases/assets/{asset.host_id}" if asset.host_id else None
