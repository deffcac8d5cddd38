"""Rendered text before its links and images are settled.

Where they lead depends on what the site holds and on who is looking. So rendering takes two jobs:
the first makes a draft, the caller looks up its addresses, and `enrich.finish` does the rest.
"""

from typing import NamedTuple

from forge.markup.tags import pieces_of

# Goes before the ids in a comment, so that none takes the place of one of the page's anchors.
ID_PREFIX = "user-"


class Draft(NamedTuple):
    html: str  # well formed, but not yet sanitised
    links: list[str]  # the web addresses that it links to
    images: list[str]  # its images' addresses, which may also be paths on this site


def draft_of(well_formed: str) -> Draft:
    links: dict[str, None] = {}
    images: dict[str, None] = {}
    for piece in pieces_of(well_formed):
        for attribute, url in piece.attributes.items():
            if attribute in ("src", "srcset") and piece.name != "video":
                images[url] = None
            # An image that cannot be shown becomes a link.
            if attribute in ("href", "src") and url.lower().startswith(("https://", "http://")):
                links[url] = None
    return Draft(well_formed, list(links), list(images))
