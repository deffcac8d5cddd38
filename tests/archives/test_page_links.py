"""A download link on a page names the commit that the page showed."""

import hashlib

import pytest

from tests.support.unpack import files_from_git, files_of


def link_of(server, page):
    return server.page(page).select_one(".download a, .chosen-archive a")["href"]


@pytest.mark.parametrize("change", ["advance", "rewrite", "delete"])
def test_a_branchs_link_keeps_giving_its_commit(shared, server, publish, upstream, change):
    shown = upstream.commit("topic", {"dir/a": "shown"})
    name = publish(upstream)
    pages = "branches/all?search=topic", "tree/topic", "tree/topic/dir"
    links = [link_of(server, f"/{name}/-/{page}") for page in pages]
    assert links[0] == f"/{name}/-/archive/topic/up-topic.zip?ref_type=heads&commit={shown}"
    before = [server.fetch(link.partition("&commit")[0]) for link in links]
    if change == "advance":
        upstream.commit("topic", {"dir/a": "later"})
    elif change == "rewrite":
        upstream.rewrite("topic", {"dir/a": "later"})
    else:
        upstream.delete("refs/heads/topic")
    shared.run("sync", name)
    for link, earlier in zip(links, before, strict=True):
        now = server.fetch(link)
        assert now.content == earlier.content
        assert now.headers["Content-Disposition"] == earlier.headers["Content-Disposition"]
    assert files_of(before[0].content) == files_from_git(upstream, shown)


def test_a_tags_link_gives_the_checksum_that_its_page_showed(shared, server, publish, upstream):
    upstream.git("tag", "v1")
    name = publish(upstream)
    link = link_of(server, f"/{name}/-/tags/v1")
    assert link.endswith(f"commit={upstream.git('rev-parse', 'v1')}")
    sha256 = hashlib.sha256(server.fetch(link).content).hexdigest()
    page = server.page(f"/{name}/-/tags/v1")
    assert page.select_one(".chosen-archive .checksum code").text == sha256
    assert "commit=" not in page.text  # the snippets
    upstream.set("refs/tags/v1", upstream.commit(files={"f": "moved"}))
    shared.run("sync", name)
    assert hashlib.sha256(server.fetch(link).content).hexdigest() == sha256
    assert server.fetch(f"{link}.sha256").text.startswith(sha256)


def test_no_other_commit_is_given_under_a_refs_name(server, publish, upstream):
    parent = upstream.git("rev-parse", "main")
    tagged = upstream.commit(files={"f": "released"})
    other = upstream.commit("v1", {"f": "a stranger's"})
    upstream.set_many({"refs/tags/v1": tagged, f"refs/tags/{other[:7]}": tagged})
    name = publish(upstream)
    refused = [("v1", parent), ("v1", other), ("main", other), (other[:7], other), (tagged, parent)]
    refused += [("main", parent[:12]), ("main", "0" * 40), ("main", "--all"), ("main", "%ff%00")]
    for ref, commit in [*refused, ("absent", tagged), ("main", f"{'a' * 38}~1")]:
        server.fetch(f"/{name}/-/archive/{ref}/up-{ref}.zip?commit={commit}", 404)
        server.fetch(f"/{name}/archive/{ref}.zip?commit={commit}", 404)


def download_with_checksum(server, link):
    content = server.fetch(link).content
    assert server.fetch(f"{link}.sha256").text.startswith(hashlib.sha256(content).hexdigest())
    return content


@pytest.mark.parametrize("pinned", ["old", "new"])
def test_a_link_gives_a_pin_only_of_its_own_commit(shared, server, publish, upstream, pinned):
    name = publish(upstream, "--alias", f"pinned.example/{pinned}/up")
    address, commits, links = "-/archive/v1/up-v1.zip?ref_type=tags", {}, {}
    for age in ("old", "new"):
        commits[age] = upstream.commit(files={"f": age})
        upstream.set("refs/tags/v1", commits[age])
        shared.run("sync", name)
        links[age] = link_of(server, f"/{name}/-/tags")
        if age == pinned:
            content = server.fetch(f"/{name}/{address}").content
            sha256 = hashlib.sha256(content).hexdigest()
            shared.run("pin", f"https://pinned.example/{pinned}/up/{address}", sha256)

    for age, link in links.items():
        given = download_with_checksum(server, link)
        assert files_of(given) == files_from_git(upstream, commits[age])
        assert (sha256 in server.head(link).headers["ETag"]) == (age == pinned)
    server.fetch(f"/{name}/{address}&commit={'0' * 40}", 404)

    shown = server.page(f"/{name}/-/tags/v1?archive=gitlab-zip").select_one(".chosen-archive")
    assert shown.select_one(".checksum code").text == sha256
    button, *others = (link["href"] for link in shown.select("a"))
    assert download_with_checksum(server, button) == content
    assert others == ([links["new"]] if pinned == "old" else [])
