import html
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support.odd import BRANCHES

LINK = re.compile(r'(?:href|src|action)="([^"#]+)')
# Each page has these two, which lead to itself and to one form. Those of the home are followed.
FRAME_LINK = re.compile(r"[?&]lang=|/-/sign-in")


def links_on(server, url):
    response = server.get(url, follow_redirects=True)
    assert response.status_code == 200, (url, server.log.read_text())
    is_page = response.headers["Content-Type"].startswith("text/html")
    return set(map(html.unescape, LINK.findall(response.text))) if is_page else set()


def test_no_link_from_the_awkward_mirrors_home_is_broken(forge, odd):
    forge.run("add", odd)
    with forge.serve() as server, ThreadPoolExecutor(3) as clients:
        seen, waiting = {"/odd"}, links_on(server, "/odd")
        while waiting:
            seen |= waiting
            found = set().union(*clients.map(partial(links_on, server), sorted(waiting)))
            waiting = {link for link in found - seen if not FRAME_LINK.search(link)}
    for view in ("tree", "blob", "raw", "blame", "commits", "commit", "compare", "archive"):
        assert sum(f"/-/{view}/" in link for link in seen) >= len(BRANCHES)
    assert server.log.read_text() == ""
