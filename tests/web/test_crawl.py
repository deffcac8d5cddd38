from tests.support.crawl import crawl
from tests.support.effort import LONG
from tests.support.odd import BRANCHES


def test_no_link_from_the_awkward_mirrors_home_is_broken(forge, odd):
    forge.run("add", odd)
    with forge.serve(FORGE_RATE_LIMIT="off") as server:
        seen = crawl(server, "/odd", every_link=LONG)
    for view in ("tree", "blob", "raw", "blame", "commits", "commit", "compare", "archive"):
        assert sum(f"/-/{view}/" in link for link in seen) >= len(BRANCHES)
    assert [link for link in seen if not link.startswith(("/", "http://", "https://"))] == []
    assert server.log.read_text() == ""
