"""The status page and its gauges, on a site with real troubles."""

import re
import shlex
import time

import pytest
from sqlalchemy import event

from forge.config.settings import Settings
from forge.db import misses
from forge.db.status import events, troubles
from forge.db.status.lists import COUNTED_AHEAD, Window
from forge.records.misses import Miss, Reason
from forge.store.folder import open_store
from forge.web.status import disk
from tests.server.test_monitoring import scrape
from tests.support.hosts import silent_host
from tests.support.release_hosts import GitHubReleases
from tests.support.site import text_of
from tests.support.tools import wait_until
from tests.support.troubles import LFS_OBJECT, NEW_ASSET, OLD_ASSET, make_troubles

STATUS = "/-/status"


@pytest.fixture(scope="module")
def troubled(module_forge, tmp_path_factory):
    token = make_troubles(module_forge, tmp_path_factory.mktemp("troubles"))
    with module_forge.serve() as server:
        server.headers["Private-Token"] = token
        yield server


@pytest.fixture
def site(forge, upstream):
    """A healthy site with one mirror, as its operator sees it."""
    forge.run("add", upstream)
    token = forge.run("token", "create", "operator", "--all").strip()
    with forge.serve() as server:
        server.headers["Private-Token"] = token
        yield server


def rows(page, kind):
    return [text_of(row) for row in page.select(f"#{kind} .row")]


def commands(page, kind):
    return [code.text for code in page.select(f"#{kind} .command code")]


def opened(forge):
    return open_store(Settings(forge.data, forge.database_url))


@pytest.mark.parametrize(
    ("kind", "name", "why", "command"),
    [
        ("syncs", "corp/secret", "no git repository", "edit corp/secret --upstream URL"),
        ("overdue", "acme/stays", "Was due 1 day ago", "sync --due"),
        ("owners", "/acme", "acme/broken: there is no git repository", "owners"),
        ("vanished", "acme/goes", "Vanished", "remove acme/goes"),
        ("gaps", "team/holes", "53 in all, such as: <b>odd The address", "sync team/holes"),
        ("lfs", "lib/models", "Object does not exist", "sync lib/models"),
        ("assets", "lib/released", "cannot fetch v1/lost.zip", "sync lib/released"),
    ],
)
def test_each_trouble_has_its_cause_its_cure_and_its_gauge(troubled, kind, name, why, command):
    for page in (troubled.page(STATUS), troubled.page(f"{STATUS}?list={kind}")):
        [row] = rows(page, kind)
        assert name in row
        assert why in row
        assert commands(page, kind)[0] == f"forge {command}"
    assert scrape(troubled)["forge_troubles", kind] == 1


def test_it_shows_what_was_missed_and_what_upstreams_changed(troubled):
    page = troubled.page(STATUS)
    assert "github.com/madler/zlib no mirror Requests: 4 · Addresses: 2" in rows(page, "misses")[0]
    assert sorted(commands(page, "misses")) == [
        "forge edit lib/tagged --releases",
        "forge misses --to-add",
        "forge sync lib/tagged",
    ]
    deleted, moved = rows(page, "changed_tags")
    assert deleted.startswith("lib/tagged <b>v2 deleted")
    assert re.match(r"lib/tagged v1 moved \w{8} → \w{8} forge edit lib/tagged --freeze-tags", moved)
    [asset] = rows(page, "changed_assets")
    assert asset.startswith("lib/released v1/tool.tar.gz replaced The earlier file is kept here.")
    for address in {link["href"] for link in page.select("main a[href^='/']")}:
        assert not troubled.page(address).select(".unapplied"), address


def test_the_disk_agrees_with_forge_list(module_forge, troubled):
    page, gauges, mirrors = troubled.page(STATUS), scrape(troubled), module_forge.mirrors().values()
    assert gauges["forge_disk_bytes", "repository"] == sum(m["repository_bytes"] for m in mirrors)
    assert gauges["forge_disk_bytes", "asset"] == len(OLD_ASSET + NEW_ASSET)
    assert gauges["forge_disk_bytes", "lfs"] == len(LFS_OBJECT)
    assert gauges["forge_disk_bytes", "database"] > 0
    assert rows(page, "kept") == ["lib/released781.2 KiB", "lib/models68.4 KiB"]
    assert "Kept files 849.6 KiB Release assets 781.2 KiB" in text_of(page.select_one(".usage"))
    sizes = {m["name"]: m["repository_bytes"] for m in mirrors}
    shown = [sizes[link.text] for link in page.select("#repositories .subject")]
    assert shown == sorted(sizes.values(), reverse=True)[:5]
    assert page.select_one("#repositories .more").text.startswith(f"and {len(sizes) - 5} more")


def test_only_a_token_for_all_mirrors_learns_anything(module_forge, troubled):
    gauges = scrape(troubled)
    assert gauges["forge_missed_requests", "no_mirror"] == 4
    assert (gauges["forge_owners", "failing"], gauges["forge_owners", "ok"]) == (1, 0)
    assert gauges["forge_vanished_repositories",] == 1
    narrow = module_forge.run("token", "create", "narrow", "--mirror", "corp/secret").strip()
    for token in ("", "forge_wrong", narrow):
        headers = {"Private-Token": token}
        for address in (STATUS, f"{STATUS}?list=syncs"):
            page = troubled.page(address, 403, headers=headers)
            assert page.select_one("[name=next]")["value"] == address
            assert not re.search("corp/|acme/|lib/|KiB", str(page))
        names = " ".join(name for name, *_ in scrape(troubled, headers=headers))
        assert not re.search("forge_(troubles|missed|owners|vanished|disk)", names)
        assert not troubled.page("/", headers=headers).select(f"a[href='{STATUS}']")
    assert troubled.page("/").select(f"a[href='{STATUS}']")
    assert troubled.fetch(STATUS).headers["Cache-Control"] == "private, no-store"


def test_a_trouble_shows_at_once_and_goes_with_its_command(forge, upstream, site):
    assert "All is well" in site.fetch(STATUS).text
    upstream.path.rename(moved := upstream.path.with_name("moved.git"))
    forge.fail("sync")
    [command] = commands(site.page(STATUS), "syncs")
    forge.run(*[moved if word == "URL" else word for word in shlex.split(command)[1:]])
    forge.run("sync")
    assert "All is well" in site.fetch(STATUS).text


def test_a_sync_that_waits_for_its_upstream_is_running(forge, site):
    with silent_host() as url:
        forge.run("edit", "up", "--upstream", f"{url}/up.git")
        with forge.spawn("sync") as sync:
            try:
                wait_until(lambda: rows(site.page(STATUS), "running"))
                assert rows(site.page(STATUS), "running")[0].startswith("up syncing")
            finally:
                sync.terminate()


def test_a_failing_import_counts_only_while_its_option_is_on(forge, upstream, site):
    api = ("--api", "github", "--api-url", f"{site.url}/api/v3/repos/no/such")
    forge.run("edit", "up", "--releases", "--pulls", *api)
    forge.fail("sync")
    page = site.page(STATUS)
    assert [len(rows(page, kind)) for kind in ("releases", "pulls", "syncs")] == [1, 1, 0]
    forge.run("edit", "up", "--no-releases", "--no-pulls")
    assert "All is well" in site.fetch(STATUS).text


def test_a_frozen_tag_and_a_changed_checksum(forge, upstream, site):
    upstream.set("refs/tags/v1", upstream.commit())
    forge.run("edit", "up", "--freeze-tags")
    forge.run("sync")
    upstream.set("refs/tags/v1", upstream.commit())
    forge.run("sync")
    site.fetch("/up/archive/refs/tags/v1.tar.gz")
    forge.sql("UPDATE checksums SET first_sha256 = ?", "0" * 64)
    page = site.page(STATUS)
    [tag], [archive] = rows(page, "changed_tags"), rows(page, "checksums")
    assert "the mirror did not follow" in tag
    assert "up-1.tar.gz" in archive
    [command] = [code.text for code in page.select(".command code")]
    forge.run(*shlex.split(command)[1:])
    assert "All is well" in site.fetch(STATUS).text


@pytest.mark.parametrize("ahead", [True, False])
def test_the_command_for_a_failing_asset_fetches_it_at_once(forge, upstream, site, ahead):
    upstream.set("refs/tags/v1", upstream.commit())
    with GitHubReleases() as host:
        host.release("v1", {"f": b"asset"})
        files, host.files = host.files, {}
        forge.run("edit", "up", *host.options, "--assets", "*" if ahead else "other")
        forge.attempt("sync")
        if not ahead:  # as a request for it does
            wish = "INSERT INTO asset_fetches (mirror_id, asset_id, wished_at, failures)"
            forge.sql(f"{wish} SELECT mirror_id, id, 1, 0 FROM assets")
            forge.attempt("sync")
        [command] = commands(site.page(STATUS), "assets")
        host.files = files
        forge.run(*shlex.split(command)[1:])
    assert "All is well" in site.fetch(STATUS).text


def test_a_long_list_is_cut_and_paged_and_every_reason_has_words(forge, site):
    now, reasons = int(time.time()), list(Reason)
    new = [
        Miss(f"/<i>{n}", reasons[n % len(reasons)], f"<i>{n}", None, 5000 - n, now, now)
        for n in range(COUNTED_AHEAD + 20)
    ]
    with opened(forge) as store, store.db.writing() as connection:
        misses.add(connection, new, now)
    more = site.page(STATUS).select_one("#misses .more")
    assert more.text.startswith("and 995+ more")
    first = site.page(more["href"])
    assert len(rows(first, "misses")) == 50
    assert not first.select(".badge code, main i")
    last = site.page(f"{more['href']}&page={'9' * 30}")
    assert rows(last, "misses")[-1].startswith("<i>1019 ")
    assert len(rows(site.page(f"{STATUS}?list=repositories&page={'9' * 30}"), "repositories")) == 1
    assert "list=bogus" in site.page(f"{STATUS}?list=bogus").select_one(".unapplied").text


def test_sums_of_many_kept_files_are_dated_and_expire(module_forge, troubled, monkeypatch):
    sums = disk.KeptSums()
    with opened(module_forge) as store, store.db.reading() as connection:
        assert sums.read(connection).summed_at is None
        monkeypatch.setattr(disk, "MANY_KEPT_FILES", 2)
        first = sums.read(connection)
        assert first.summed_at
        assert sums.read(connection) is first
        monkeypatch.setattr(disk, "REMEMBERED_SECONDS", 0)
        assert sums.read(connection) is not first


@pytest.mark.sqlite
def test_no_list_of_troubles_or_events_reads_every_mirror(forge, upstream):
    forge.run("add", upstream)
    listings = troubles.listings(int(time.time()), 3600)
    others = troubles.WARNINGS, events.CHANGED_ASSETS
    readers = [each.page for each in (*listings.values(), *others)]
    asked = []
    with opened(forge) as store, store.db.reading() as connection:
        event.listen(connection, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        for read in (*readers, events.changed_tags, events.running):
            read(connection, Window(1, 5))
    steps = [
        row[3] for sql, values in asked for row in forge.sql(f"EXPLAIN QUERY PLAN {sql}", *values)
    ]
    scans = [each for each in steps if re.match("SCAN (?!(?:TABLE )?owners|anon_|SUBQ)", each)]
    partial = {
        name for (name,) in forge.sql("SELECT name FROM sqlite_master WHERE sql LIKE '%WHERE%'")
    }
    assert scans
    assert [each for each in scans if each.split()[-1] not in partial] == []
