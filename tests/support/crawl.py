"""Follows the links of a site."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

_LINK = re.compile(r'(?:href|src|action)="([^"#]+)')
# Every page links to itself in the other language, and to the sign-in form. These are followed
# only from the first page.
_FRAME_LINK = re.compile(r"[?&]lang=|/-/sign-in")


def _links_on(client, url):
    response = client.get(url, follow_redirects=True)
    assert response.status_code == 200, url
    has_links = response.headers["Content-Type"].startswith(("text/html", "application/atom"))
    return set(map(html.unescape, _LINK.findall(response.text))) if has_links else set()


def _traits(link):
    """The link's view, paired with each name and suffix in its path, and with each argument."""
    url = urlsplit(link)
    view = url.path.partition("/-/")[2].partition("/")[0]
    parts = [*re.split("[/.]", url.path), *url.query.split("&")]
    if view != "commit":  # elsewhere one commit's id stands for all, as names lead to them too
        parts = [re.sub("[0-9a-f]{40}", "ID", part) for part in parts]
    return {(view, part) for part in parts}


def _with_new_traits(links, known):
    for link in links:
        if not _traits(link) <= known:
            known |= _traits(link)
            yield link


def crawl(client, start, *, every_link=True):
    """Every link found. Those to other hosts are not followed.

    Without `every_link`, each view gets each ref, each file and each argument at least once, but
    not every combination of them.
    """
    origin = str(client.base_url).rstrip("/")
    seen, waiting = {start}, _links_on(client, start)
    known_traits = set()
    with ThreadPoolExecutor(3) as pool:
        while waiting:
            seen |= waiting
            ours = sorted(link for link in waiting if link.startswith(("/", f"{origin}/")))
            ours = ours if every_link else _with_new_traits(ours, known_traits)
            found = set().union(*pool.map(partial(_links_on, client), ours))
            waiting = {link for link in found - seen if not _FRAME_LINK.search(link)}
    return seen
