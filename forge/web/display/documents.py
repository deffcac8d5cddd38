"""Renders a README or another document, with its links and images kept on this site."""

from collections.abc import Iterable

from flask_babel import gettext
from markupsafe import Markup

from forge.markup import files
from forge.markup.documents import Base
from forge.markup.encodings import Text
from forge.records.mirrors import Mirror
from forge.store.revisions import Revision
from forge.web.addresses import decode
from forge.web.display import local_links
from forge.web.display.upstream import home_or_stand_in, is_on_gitlab
from forge.web.repository import Reader
from forge.web.site import site
from forge.web.urls import Links


def render_document(
    mirror: Mirror, revision: Revision, path: str, text: Text, reader: Reader
) -> Markup | None:
    """None if the file is no document, or cannot be rendered."""
    base = _base(mirror, revision, path)
    if (draft := files.draft_document(site().sandboxes, text, base)) is None:
        return None
    images = local_links.local_images(mirror, (url for url in draft.images if url[:1] != "/"))
    images |= _relative_images(mirror, revision, base, draft.images, reader)
    links = {url: (ours, url) for url, ours in local_links.local_links(mirror, draft.links).items()}
    setting = {"image_title": gettext("image"), "links": links, "images": images}
    finished = site().sandboxes.run("finish", [draft.html], context=[setting])
    return Markup(finished[0]) if finished else None


def _relative_images(
    mirror: Mirror, revision: Revision, base: Base, urls: Iterable[str], reader: Reader
) -> dict[str, str]:
    """For each image that the document names by a path in its own commit, the URL to show."""
    relative = [url for url in urls if url.startswith(f"{base.raw}/")]
    found = {}
    for url in relative[: local_links.MOST_IMAGES]:
        path = decode(url.removeprefix(f"{base.raw}/").partition("#")[0].partition("?")[0])
        if image := local_links.image_at(mirror, reader, revision.commit_id, path):
            found[url] = Links(mirror).code("raw", revision, image.path)
    unchecked = relative[local_links.MOST_IMAGES :]
    return found | {url: url for url in unchecked}


def _base(mirror: Mirror, revision: Revision, path: str) -> Base:
    links = Links(mirror)
    dash = "/-" if is_on_gitlab(mirror) else ""
    return Base(
        pages=links.page(f"blob/{revision.name}"),
        raw=links.page(f"raw/{revision.name}"),
        ref_type=revision.ref_type or "",
        path=path,
        upstream_pages=f"{home_or_stand_in(mirror)}{dash}/blob/",
    )
