"""Demands that cross with each other, or with what the operator does."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.base.locks import locked
from forge.config.settings import Settings
from forge.db.demand import demands
from forge.mirror import aliases, registry
from forge.mirror.demand.meeting import meet
from forge.records.demands import Demand, Want
from forge.store.folder import open_store
from tests.support.tools import wait_until


@pytest.fixture
def store(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store:
        yield store


def wish(store, want, subject):
    mirror = registry.find_mirror(store, "acme/a")
    demand = Demand(want, subject, (mirror.options.upstream.url,), mirror.id)
    with store.db.writing() as connection:
        demands.wish(connection, demand, int(time.time()))
    return demand


def api_requests(host):
    return [each for each in host.requests if "/api/" in each]


def test_two_spellings_at_once_make_one_mirror(forge, host, other, start):
    """The address with a host may not take the bare name, so the two want different names."""
    host.project("acme/a")
    host.before = lambda body: time.sleep(1 if b"want " in body else 0)
    site = start(f"{other.url}/acme/", f"{host.url}/acme/")
    with ThreadPoolExecutor() as pool:
        list(pool.map(site.fetch, ["/acme/a/raw/v1/name", f"/{host.name}/acme/a/raw/v1/name"]))
    assert len(forge.mirrors()) == 1


def test_a_waiting_demand_switches_no_releases_on_after_a_takeover(forge, host, store):
    host.project("acme/a")
    forge.run("add", f"{host.url}/acme/a")
    wish(store, Want.RELEASES, "github")
    forge.run("sync", "--due")
    assert not api_requests(host)


def test_the_operator_acts_during_a_demanded_import(forge, host, site, store):
    host.project("acme/a")
    site.fetch("/acme/a/raw/v1/name")
    host.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        try:
            answer = pool.submit(site.fetch, "/acme/a/releases/latest/download/x.tgz", 404)
            wait_until(lambda: api_requests(host))
            assert not aliases.rename_if_idle(store, forge.mirrors()["acme/a"]["id"], "acme/b")
            forge.run("add", f"{host.url}/acme/a", "--releases")
        finally:
            host.may_answer.set()
        answer.result()
    assert forge.mirrors()["acme/a"]["releases"]


def test_a_login_given_during_the_wait_for_the_lock_is_not_spent(forge, host, store, tmp_path):
    repo = host.project("acme/a")
    forge.run("add", f"{host.url}/acme/a")
    repo.set("refs/tags/v2", repo.commit())
    (tmp_path / "token").write_text("secret")
    key = wish(store, Want.REF, "v2").key

    def has_answer():
        with store.db.reading() as connection:
            return demands.states(connection, [key])[key].has_answer

    with ThreadPoolExecutor() as pool:
        with locked(store.lock("acme/a")):
            met = pool.submit(meet, store, key, lambda _progress: None)
            wait_until(has_answer)
            forge.run("edit", "acme/a", "--token-file", tmp_path / "token", "--public")
        met.result()
    assert forge.mirrors()["acme/a"]["tags"] == 1
