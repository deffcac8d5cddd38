"""A remembered branches page is never stale, and never reaches a visitor it was not made for.

Each change is made by this process, which is not the server's.
"""

import re
import time
from contextlib import nullcontext

import pytest

from forge.base.rates import RateLimit
from forge.config.settings import load_settings
from forge.jobs.syncs import run_import
from forge.store.folder import open_store
from forge.web.app import create_app
from forge.web.display import whole_pages
from forge.web.pages import branches
from forge.web.site import Shared, open_site
from tests.support.github_api import GitHubApi

PAGES = pytest.mark.parametrize("path", ["-/branches", "-/branches/all"])


def seen_twice(server, url, **options):
    server.fetch(url, **options)
    return server.fetch(url, **options).text


def token_for(shared, name, *mirrors):
    secret = shared.run("token", "create", name, *(f"--mirror={each}" for each in mirrors))
    return {"Private-Token": secret.strip()}


@PAGES
def test_a_sync_and_an_edit_show_at_once(server, shared, publish, upstream, path):
    upstream.commit("topic", message="First words")
    name = publish(upstream)
    url = f"/{name}/{path}"
    assert "First words" in seen_twice(server, url)
    upstream.commit("topic", message="Second words")
    shared.run("sync", name)
    assert "Second words" in seen_twice(server, url)
    shared.run("edit", name, "--description", "Newly described")
    assert "Newly described" in server.fetch(url).text


@PAGES
def test_a_change_to_private_and_a_revoked_token_show_at_once(
    server, shared, publish, upstream, path
):
    name = publish(upstream)
    url = f"/{name}/{path}"
    seen_twice(server, url)
    shared.run("edit", name, "--private")
    server.fetch(url, 404)
    headers = token_for(shared, "short-lived", name)
    seen_twice(server, url, headers=headers)
    server.fetch(url, 404)
    shared.run("token", "revoke", "short-lived")
    server.fetch(url, 404, headers=headers)


def test_a_link_to_another_mirror_follows_that_mirror_and_the_token(
    server, shared, publish, upstream
):
    tip = upstream.commit("topic")
    other = publish(upstream)
    upstream.commit("topic", message=f"Take {other}@{tip}")
    url, link = f"/{publish(upstream)}/-/branches/all", f'href="/{other}/-/commit/{tip}"'
    assert link in seen_twice(server, url)
    shared.run("edit", other, "--private")
    opening, unrelated = token_for(shared, "opens", other), token_for(shared, "other", "acme/odd")
    for _ in range(2):
        assert link not in server.fetch(url).text
        assert link in server.fetch(url, headers=opening).text
        page = server.fetch(url, headers=unrelated).text
        assert link not in page
        assert 'title="other"' in page
    for token in ("opens", "other"):
        shared.run("token", "revoke", token)


def test_an_import_of_pull_requests_shows_at_once(server, shared, publish, upstream):
    with GitHubApi(upstream) as github:
        pull = github.open(1, upstream.commit("topic"))
        name = publish(upstream, *github.options)
        url = f"/{name}/-/branches/all"
        upstream.set(f"refs/heads/{pull.as_listed()['head']['ref']}", pull.head)
        shared.run("sync", name)
        assert "badge pull open" in seen_twice(server, url)
        pull.close()
        # Only the import runs, as it does in a server some time after the sync.
        settings = load_settings(shared.data, {"database_url": shared.database_url})
        with open_store(settings) as store:
            run_import(store, name, lambda _progress: None)
        assert "badge pull open" not in server.fetch(url).text
        shared.run("remove", name)


def test_each_language_gets_its_own_page(server, publish, upstream):
    url = f"/{publish(upstream)}/-/branches/all"
    for _ in range(2):
        for headers, language, word in (
            ({}, "en", "Syncs"),
            ({"Accept-Language": "zh"}, "zh-CN", "分支"),
            ({"Cookie": "forge_language=zh-CN"}, "zh-CN", "分支"),
        ):
            page = server.page(url, headers=headers)
            assert page.html["lang"] == language
            assert word in page.select_one(".sections").text


@pytest.fixture
def renderings(monkeypatch):
    """The templates that the branches' views have rendered in this process."""
    done, render = [], branches.render
    monkeypatch.setattr(
        branches, "render", lambda name, **context: done.append(name) or render(name, **context)
    )
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    return done


@pytest.fixture
def visit(forge, upstream):
    forge.run("add", upstream)
    settings = load_settings(forge.data, {"database_url": forge.database_url})
    shared = Shared("", RateLimit(settings.rate_limit))
    with open_store(settings) as store, open_site(store, shared, nullcontext, list) as site:
        client = create_app(site).test_client()
        yield lambda query="", **options: client.get(f"/up/-/branches/all{query}", **options).text


@pytest.mark.sqlite  # on PostgreSQL, another test's writes would end the remembering too
def test_a_page_is_rendered_once_for_each_address_and_minute(visit, renderings, monkeypatch):
    sites = ["http://a.test", "https://a.test", "http://b.test", "http://a.test/prefix"]
    for _ in range(2):
        pages = [visit(base_url=site) for site in sites]
        assert len(renderings) == len(sites)
        assert ['href="/prefix/up/-/tags"' in page for page in pages] == [False, False, False, True]
    later = time.time() + 150
    monkeypatch.setattr(time, "time", lambda: later)
    assert "Synced 2 minutes ago" in re.sub("<[^>]*>", "", visit(base_url=sites[0]))


@pytest.mark.sqlite
def test_the_memory_for_pages_is_bounded(monkeypatch, request, renderings):
    monkeypatch.setattr(whole_pages, "MAX_BYTES", 100_000)
    visit = request.getfixturevalue("visit")
    size = len(visit().encode())
    for number in range(100_000 // size):
        visit(f"?utm_source={number}")
    renderings.clear()
    visit(f"?utm_source={number}")
    assert not renderings
    visit()
    assert renderings
