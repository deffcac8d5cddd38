"""Finds this site's own address for a link or an image that a text gives at an upstream's.

The answers depend on which mirrors the visitor may see, so whatever remembers a rendered text must
have them in its key.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from forge.base.errors import BadObjectError, NotFoundError, TooLargeError
from forge.base.text import fold
from forge.git.lfs import pointer_in
from forge.git.trees import Entry, find_entry, link_target
from forge.markup.files import image_type
from forge.records.addresses import split_address
from forge.records.hosts import Host
from forge.records.mirrors import Mirror
from forge.store.finding import Finder, Project
from forge.store.lfs_absences import absences
from forge.web.access import visitor_token
from forge.web.display.holdings import Holdings
from forge.web.display.project_urls import ProjectUrl, readings_of
from forge.web.display.upstream import NO_HOST, home_or_stand_in
from forge.web.repository import Reader, reading
from forge.web.site import site
from forge.web.urls import Links

MOST_ADDRESSES = 2000  # in one text
MOST_MIRRORS = 200
MOST_IMAGES = 200


def local_links(mirror: Mirror, urls: Iterable[str]) -> dict[str, str]:
    """For each address of something that this site holds, its URL here.

    `mirror` is the one that the text belongs to. An address below `NO_HOST` that the site does not
    hold leads nowhere, and gets an empty URL.
    """
    urls = list(urls)
    found = {url: "" for url in urls if url.startswith(f"{NO_HOST}/")}
    for _, holdings, pages in _by_mirror(mirror, urls):
        found |= {url: ours for url, page in pages.items() if (ours := holdings.url_of(page))}
    return found


def local_images(mirror: Mirror, urls: Iterable[str]) -> dict[str, str]:
    """For each address of an image that this site can show, the URL of its raw file."""
    found = {}
    for holder, holdings, pages in _by_mirror(mirror, islice(urls, MOST_IMAGES)):
        files = {
            url: file
            for url, page in pages.items()
            if page.view in ("raw", "blob") and (file := holdings.file_of(page))
        }
        if files:
            with reading(holder) as reader:
                for url, (ref, commit_id, path) in files.items():
                    if image := image_at(holder, reader, commit_id, path):
                        found[url] = Links(holder).page(f"raw/{ref}/{image.path}")
    return found


def image_at(mirror: Mirror, reader: Reader, commit_id: str, path: str) -> Entry | None:
    """The file that a browser can show for that path, which may be a symbolic link to it.

    Git LFS content counts only if it is held, so that no view of a page asks the upstream.
    """
    repository = reader.repository
    with suppress(NotFoundError, BadObjectError, TooLargeError):
        entry = find_entry(repository, commit_id, path)
        if entry.kind == "link":
            entry = link_target(repository, commit_id, entry) or entry
        if entry.kind == "file" and image_type(entry.name):
            pointer = pointer_in(repository, entry.id)
            return None if pointer and absences(site().store, mirror, [pointer]) else entry
    return None


def mirrors_of(mirror: Mirror, projects: Iterable[Project]) -> dict[Project, Mirror]:
    """The projects' mirrors that the visitor may see. `mirror` wins over others of its upstream."""
    homes = map(split_address, (home_or_stand_in(mirror), mirror.options.upstream.url))
    own = {Project(host, fold(each.path)) for each in homes if (host := Host.parse(each.host))}
    if mirror.upstream_id:  # GitLab's addresses of uploads have the project's number
        own |= {each._replace(path=f"-/project/{mirror.upstream_id}") for each in own}
    found = dict.fromkeys(own, mirror)
    if others := set(projects) - own:
        token = visitor_token()
        with site().store.db.reading() as connection:
            found |= Finder(connection, token).of_projects(others)
    return found


def _by_mirror(
    mirror: Mirror, urls: Iterable[str]
) -> Iterator[tuple[Mirror, Holdings, dict[str, ProjectUrl]]]:
    """Each mirror that the addresses name, with the page that each address is there."""
    readings = {url: readings_of(url) for url in islice(urls, MOST_ADDRESSES)}
    holders = mirrors_of(mirror, (page.project for each in readings.values() for page in each))
    groups: dict[int, tuple[Mirror, dict[str, ProjectUrl]]] = {mirror.id: (mirror, {})}
    for url, candidates in readings.items():
        if page := next((each for each in candidates if each.project in holders), None):
            holder = holders[page.project]
            _, pages = groups.setdefault(holder.id, (holder, {}))
            pages[url] = page
    for holder, pages in islice(groups.values(), MOST_MIRRORS):
        yield holder, Holdings(holder, list(pages.values())), pages
