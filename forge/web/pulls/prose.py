"""Renders a page's comments, in a few batches sent to a sandbox process."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from flask_babel import gettext
from markupsafe import Markup

from forge.markup.drafts import ID_PREFIX, Draft
from forge.records.conversations import Thread
from forge.records.mirrors import Mirror
from forge.web.display.local_links import local_images
from forge.web.display.references import References
from forge.web.display.upstream import is_on_gitlab
from forge.web.pulls.excerpts import Excerpt
from forge.web.site import site

MOST_RENDERED_CHARS = 2**21  # on one page; the rest is shown as it was typed
MOST_FAILED_BATCHES = 2
_BATCH_CHARS = 50_000

_Piece = tuple[str, str]  # a text, and the id of its thread if it has one


@dataclass(frozen=True)
class Prose:
    """What templates call to show a text. One that was not rendered is shown as it was typed."""

    _rendered: dict[_Piece, str]

    def __call__(self, text: str, thread_id: str = "") -> Markup:
        if (text, thread_id) in self._rendered:
            return Markup(self._rendered[text, thread_id])
        return Markup('<p class="as-typed">{}</p>').format(text)


def render_prose(
    mirror: Mirror,
    references: References,
    base_url: str,
    texts: Iterable[str],
    threads: Iterable[Thread],
    excerpts: Mapping[str, Excerpt],
) -> Prose:
    pieces = [(text, "") for text in texts]
    pieces += [(comment.body, thread.id) for thread in threads for comment in thread.comments]
    setting = {
        "base_url": base_url,
        "is_github": not is_on_gitlab(mirror),
        "suggestion_title": gettext("Suggested change"),
    }

    def arguments(text: str, thread_id: str) -> tuple[str, list[str], int, int]:
        excerpt = excerpts.get(thread_id) if "suggestion" in text else None
        return (text, excerpt.source, excerpt.start, excerpt.end) if excerpt else (text, [], 0, 0)

    rendered: dict[_Piece, str] = {}
    failures = 0
    for batch in _batches(dict.fromkeys(piece for piece in pieces if piece[0])):
        results = site().sandboxes.run("comments", setting, [arguments(*piece) for piece in batch])
        pairs = zip(batch, results or (), strict=False)
        drafts = {piece: Draft(*result) for piece, result in pairs if result}
        finished = _finished(mirror, references, drafts) if results else None
        if finished is not None:
            rendered.update(zip(drafts, finished, strict=True))
        else:
            failures += 1
            if failures == MOST_FAILED_BATCHES:
                break
    return Prose(rendered)


def _finished(
    mirror: Mirror, references: References, drafts: Mapping[_Piece, Draft]
) -> list[str] | None:
    links = dict.fromkeys(url for draft in drafts.values() for url in draft.links)
    images = dict.fromkeys(url for draft in drafts.values() for url in draft.images)
    setting = {
        "image_title": gettext("image"),
        "links": references.of_urls(links),
        "references": references.prepare(text for text, _ in drafts),
        "images": local_images(mirror, images),
        "id_prefix": ID_PREFIX,
    }
    html = [draft.html for draft in drafts.values()]
    finished: list[str] | None = site().sandboxes.run("finish", html, context=[setting])
    return finished


def _batches(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    size = total = 0
    for piece in pieces:
        if batch and size + len(piece[0]) > _BATCH_CHARS:
            yield batch
            batch, size = [], 0
        total += len(piece[0])
        if total > MOST_RENDERED_CHARS:
            break
        batch.append(piece)
        size += len(piece[0])
    if batch:
        yield batch
