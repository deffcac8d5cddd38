"""A change to forge.toml takes effect while syncs are stuck."""

import os

import pytest

from forge.base.locks import locked
from forge.config.settings import Settings
from forge.jobs.config_file import ConfigFollower
from forge.mirror import registry
from forge.store.folder import open_store
from tests.jobs.runners import running
from tests.support.hosts import silent_host
from tests.support.tools import wait_until


def declare(site, *entries, settings=""):
    site.configure(settings + "".join(f"\n[[mirrors]]\n{entry}" for entry in entries))


def private_ones(site):
    return {name for (name,) in site.sql("SELECT name FROM mirrors WHERE private")}


@pytest.mark.parametrize("runner", ["cron", "server", "worker"], indirect=True)
def test_declarations_and_settings_pass_a_stalled_sync(site, runner, upstream):
    with silent_host() as silent:
        healthy, stalled = f'upstream = "{upstream}"\n', f'upstream = "{silent}/stalled"\n'
        declare(site, healthy, stalled)
        site.run("list")
        with running(site, runner):
            is_stalled = "SELECT 1 FROM mirrors WHERE name = 'stalled' AND is_running"
            wait_until(lambda: site.served_refs("up") and site.sql(is_stalled))
            private, new = "private = true", f'{healthy}name = "new"'
            declare(
                site, healthy + private, stalled + private, new, settings='sync_interval = "9d"'
            )
            wait_until(lambda: private_ones(site) == {"up", "stalled"})
            wait_until(lambda: site.served_refs("new"))
            assert site.sql(is_stalled)
    [(delay,)] = site.sql("SELECT next_sync_at - last_success_at FROM mirrors WHERE name = 'new'")
    assert delay > 8 * 86400


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_server_that_does_not_sync_follows_the_file_too(forge, upstream, workers):
    entry = f'upstream = "{upstream}"\n'
    declare(forge, entry)
    forge.run("sync")
    with forge.serve("--workers", workers) as server:
        server.fetch("/up/-/branches")
        declare(forge, entry + "private = maybe")
        wait_until(lambda: "forge.toml" in server.log.read_text())
        declare(forge, entry + "private = true")
        wait_until(lambda: server.get("/up/-/branches").status_code == 404)


@pytest.fixture
def store(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store:
        yield store


@pytest.fixture
def follower(store):
    return ConfigFollower(store, pytest.fail)


def test_a_file_replaced_by_one_of_the_same_date_and_size_is_noticed(forge, follower):
    file = forge.data / "forge.toml"
    for value, private in (("false", set()), ("true ", {"a"})):
        file.with_suffix(".new").write_text(f'[[mirrors]]\nupstream = "/a"\nprivate = {value}')
        os.utime(file.with_suffix(".new"), (1, 1))
        file.with_suffix(".new").replace(file)
        follower.check()
        assert private_ones(forge) == private


def test_a_new_mirror_whose_name_is_locked_is_registered_later(forge, store, follower):
    declare(forge, 'upstream = "/a"')
    with locked(store.lock("a")):
        follower.check()
    assert forge.sql("SELECT name FROM mirrors") == []
    follower.check()
    assert forge.sql("SELECT name FROM mirrors") == [("a",)]


def test_an_edit_does_not_wait_for_many_new_mirrors(forge, follower, monkeypatch):
    declare(forge, 'upstream = "/old"')
    follower.check()
    new, create, seen = [f'upstream = "/new{n}"' for n in range(3)], registry.create_pending, []

    def edit_meanwhile(*arguments):
        seen.append(private_ones(forge))
        if len(seen) == 1:
            declare(forge, *new, 'upstream = "/old"\nprivate = true')
        return create(*arguments)

    monkeypatch.setattr(registry, "create_pending", edit_meanwhile)
    declare(forge, *new, 'upstream = "/old"')
    follower.check()
    assert seen == [set(), {"old"}, {"old"}]
