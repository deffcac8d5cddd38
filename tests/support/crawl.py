"""Follows every link of a site."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

_LINK = re.compile(r'(?:href|src|action)="([^"#]+)')
# Each page has these two, which lead to itself and to one form. Those of the start are followed.
_FRAME_LINK = re.compile(r"[?&]lang=|/-/sign-in")


def _links_on(client, url):
    response = client.get(url, follow_redirects=True)
    assert response.status_code == 200, url
    has_links = response.headers["Content-Type"].startswith(("text/html", "application/atom"))
    return set(map(html.unescape, _LINK.findall(response.text))) if has_links else set()


def crawl(client, start):
    """Every link found. Those to other hosts are not followed."""
    origin = str(client.base_url).rstrip("/")
    seen, waiting = {start}, _links_on(client, start)
    with ThreadPoolExecutor(3) as pool:
        while waiting:
            seen |= waiting
            ours = sorted(link for link in waiting if link.startswith(("/", f"{origin}/")))
            found = set().union(*pool.map(partial(_links_on, client), ours))
            waiting = {link for link in found - seen if not _FRAME_LINK.search(link)}
    return seen
