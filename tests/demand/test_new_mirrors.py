"""A build's request creates a mirror, within the operator's prefixes and limits."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from forge.config.prefixes import prefixes
from tests.demand.conftest import stop, try_git
from tests.support.repos import git
from tests.support.site import text_of
from tests.support.tools import children_of, run, wait_until

REFS = "info/refs?service=git-upload-pack"


def missed(forge):
    return {(m["repository"], m["reason"]) for m in json.loads(forge.run("misses", "--json"))}


def test_each_kind_of_request_creates_its_mirror(forge, host, site, tmp_path):
    kinds = {
        "a": "/{host}/acme/a/archive/refs/tags/v1.tar.gz",
        "b": "/acme/b/-/archive/v1/b-v1.zip",
        "c": "/{host}/acme/c/raw/v1/name",
        "d": "/{host}/acme/d/commit/{commit}.patch",
        "e": "/{host}/api/v3/repos/acme/e/commits/v1",
        "f": "/api/v4/projects/acme%2Ff/repository/tags",
        "g": "/acme/g/tar.gz/v1",
        "sub/h": "/{host}/acme/sub/h/-/raw/v1/name",
        "i": "/{host}/acme/i?go-get=1",
    }
    for name, address in kinds.items():
        commit = host.project(f"acme/{name}").git("rev-parse", "v1")
        site.fetch(address.format(host=host.name, commit=commit))
    host.project("acme/j")
    git("clone", f"{site.url}/{host.name}/acme/j.git", tmp_path / "j")
    assert (tmp_path / "j/name").read_text() == f"{host.name}/acme/j"
    mirrors = forge.mirrors()
    assert sorted(mirrors) == sorted(f"acme/{name}" for name in (*kinds, "j"))
    assert all(each["on_demand"] and not each["private"] for each in mirrors.values())
    assert "ok, on demand" in forge.run("list")
    assert "on demand" in text_of(site.page("/acme/a").h1)
    tar = host.repo("acme/a").output("archive", "--prefix=a-1/", "v1")
    assert site.fetch(kinds["a"].format(host=host.name)).content == run("gzip", "-cn", input=tar)


def test_nothing_is_fetched_until_the_operator_asks(forge, host):
    host.project("acme/a")
    with forge.serve(sync=True) as site:
        site.fetch(f"/{host.name}/acme/a/archive/v1.zip", 404)
        assert "on demand" not in site.fetch(f"/{host.name}/acme/a", 404).text
    assert not host.requests


def test_only_a_build_under_a_prefix_creates_anything(forge, host, other, start):
    site = start(f"{host.url}/acme", f"!{host.url}/acme/huge")
    for name in ("acme/a", "acme-evil/a", "acme/huge", "secret"):
        host.project(name)
    other.project("acme/a")
    archive = f"/{host.name}/acme/a/archive/v1.zip"
    assert site.head(archive).status_code == 404
    site.fetch(archive, 404, headers={"User-Agent": "Mozilla/5.0 (compatible; Googlebot/2.1)"})
    site.fetch(archive, 404, headers={"User-Agent": "Slackbot-LinkExpanding 1.0"})
    site.fetch(archive, 404, headers={"Sec-Purpose": "prefetch"})
    site.fetch("/acme/a/info/refs?service=git-receive-pack", 404)
    for path in (
        "acme-evil/a",
        "%EF%BD%81cme/a",  # a full-width "a"
        "acme/huge",
        "acme/HUGE.git",
        "acme/%2e%2e/secret",
        "acme%2F..%2Fsecret",
    ):
        site.fetch(f"/{host.name}/{path}/{REFS}", 404)
        site.fetch(f"/{path}/{REFS}", 404)
    site.fetch(f"/{other.name}/acme/a/{REFS}", 404)
    for page in ("", "/tree/main/src", "/-/branches", "/releases"):
        for name in ("acme/a", f"{host.name}/acme/a"):
            hint = site.page(f"/{name}{page}", 404).select_one(".empty code")
            assert hint.text == f"git clone {site.url}/{name}.git"
    assert not site.page("/acme-evil/a", 404).select(".empty code")
    assert (host.requests, other.requests, forge.mirrors()) == ([], [], {})


def test_a_crowd_causes_one_fetch_and_holds_up_no_page(forge, host, site):
    host.project("acme/a")
    host.may_answer.clear()
    addresses = ["/acme/a/archive/v1.zip", f"/{host.name}/acme/a/raw/v1/name"] * 20
    addresses += [f"/{host.name}/ACME/A/archive/v1.tar.gz"]
    with ThreadPoolExecutor(len(addresses)) as crowd:
        first = crowd.submit(site.fetch, addresses[0])
        wait_until(lambda: host.requests)
        answers = [first, *(crowd.submit(site.fetch, each) for each in addresses[1:-1])]
        site.fetch("/")
        assert not any(each.done() for each in answers)
        host.may_answer.set()
        assert len({each.result().content for each in answers}) == 2
    site.fetch(addresses[-1])
    assert (len(host.packs), list(forge.mirrors())) == (1, ["acme/a"])


def test_past_the_wait_the_answer_is_503_and_the_work_goes_on(forge, host, start, tmp_path):
    site = start(on_demand_wait="1s")
    host.project("acme/a")
    host.may_answer.clear()
    assert site.fetch("/acme/a/archive/v1.zip", 503).headers["Retry-After"] == "10"
    assert "still being fetched" in try_git("clone", f"{site.url}/acme/a", cwd=tmp_path).stderr
    host.may_answer.set()
    wait_until(forge.mirrors)
    site.fetch("/acme/a/archive/v1.zip")


def test_a_typo_costs_one_request_until_it_is_forgotten(forge, host, site):
    for address in ("archive/v1.zip", "raw/v1/name", REFS) * 3:
        site.fetch(f"/acme/tpyo/{address}", 404)
    assert len(host.requests) == 1
    host.project("acme/tpyo")
    forge.sql("UPDATE demands SET expires_at = 1")
    site.fetch("/acme/tpyo/archive/v1.zip")


def test_an_address_without_a_host_tries_each_entry_in_order(forge, host, other, start):
    site = start(f"{host.url}/acme/", f"{other.url}/")
    for name in ("acme/both", "acme/late"):
        host.project(name)
    for name in ("acme/both", "acme/late", "acme/second", "else/where", "acme/outage"):
        other.project(name)

    def served_by(name):
        return site.fetch(f"/{name}/raw/v1/name").text.partition("/")[0]

    assert served_by("acme/both") == host.name
    assert served_by("acme/second") == served_by("else/where") == other.name
    assert not any("else/" in each for each in host.requests)
    assert served_by(f"{other.name}/acme/both") == other.name
    # Asking by host first must not win the name for the later entry.
    assert served_by(f"{other.name}/acme/late") == other.name
    assert served_by("acme/late") == host.name
    host.stop()
    assert "could not be reached" in site.fetch("/acme/outage/raw/v1/name", 502).text
    assert "acme/outage" not in forge.mirrors()


def test_a_repository_may_nest_below_a_mirror(forge, host, site):
    for name in ("acme/src", "acme/src/build"):
        host.project(name)
        site.fetch(f"/{name}/{REFS}")
    site.fetch(f"/acme/src/gone/{REFS}", 404)
    site.fetch("/api/v3/repos/acme/src/stargazers", 404)
    stop(site)
    assert sorted(forge.mirrors()) == ["acme/src", "acme/src/build"]
    assert missed(forge) == {("acme/src/gone", "no_mirror")}


def test_a_renamed_repository_is_fetched_once(forge, host, site):
    host.project("acme/new")
    host.renamed = {"acme/old": "acme/new", "acme/older": "acme/new"}
    for name in (f"{host.name}/acme/old", "acme/older", "acme/old", "acme/new"):
        site.fetch(f"/{name}.git/{REFS}")
    assert (list(forge.mirrors()), len(host.packs)) == (["acme/new"], 1)


def test_a_redirect_leads_to_no_host_outside_the_prefixes(forge, host, other, site):
    other.project("acme/a")
    host.moved["/acme/a/info/refs"] = f"{other.url}/acme/a/{REFS}"
    site.fetch("/acme/a/archive/v1.zip", 502)
    assert (other.requests, forge.mirrors()) == ([], {})
    wait_until(lambda: "redirects to another host" in site.log.read_text())


def test_a_private_mirror_is_neither_copied_nor_waited_for(forge, host, start):
    host.project("acme/a")
    forge.run("add", f"{host.url}/acme/a", "--name", "corp/a", "--private")
    forge.run("add", host.project("acme/b"), "--name", "acme/b", "--private")
    site, asked = start(), len(host.requests)
    for name in ("acme/a", f"{host.name}/acme/a", "acme/b"):
        site.fetch(f"/{name}/{REFS}", 401)
    assert (len(host.requests), len(forge.mirrors())) == (asked, 2)


def test_a_repository_that_needs_a_login_is_missing(forge, host, site):
    host.project("acme/a")
    host.password = "s3cret"
    site.fetch("/acme/a/archive/v1.zip", 404, auth=("me", "s3cret"))
    assert (set(host.logins), forge.mirrors()) == ({""}, {})


def test_new_mirrors_an_hour_are_limited(forge, host, start, tmp_path):
    site = start(on_demand_rate="2/1h")
    site.fetch("/acme/typo/archive/v1.zip", 404)  # which does not count
    for name in "abcde":
        host.project(f"acme/{name}")
    with ThreadPoolExecutor(4) as crowd:
        answers = list(crowd.map(lambda name: site.get(f"/acme/{name}/archive/v1.zip"), "abcd"))
    assert sorted(each.status_code for each in answers) == [200, 200, 429, 429]
    assert 3000 < int(site.fetch("/acme/e/raw/v1/name", 429).headers["Retry-After"]) <= 3600
    assert "on_demand_rate" in try_git("clone", f"{site.url}/acme/e", cwd=tmp_path).stderr
    assert "on_demand_rate" in site.fetch("/api/v3/repos/acme/e", 429).json()["message"]
    stop(site)
    assert ("acme/e", "over_rate") in missed(forge)
    assert f"{host.url}/acme/e" in forge.run("misses", "--to-add", "--host", host.url)


def test_a_repositorys_size_is_limited(forge, host, start):
    site = start(on_demand_max_size="100KB")
    host.project("acme/big", {"noise": random.Random(1).randbytes(300_000)})
    for _ in range(2):
        assert "on_demand_max_size" in site.fetch("/acme/big/archive/v1.zip", 403).text
    assert (len(host.packs), forge.mirrors(), [*forge.data.glob("repos/*")]) == (1, {}, [])
    growing = host.project("acme/growing")
    site.fetch("/acme/growing/archive/v1.zip")
    growing.commit(files={"noise": random.Random(2).randbytes(300_000)})
    assert "on_demand_max_size" in forge.fail("sync", "acme/growing")
    assert "outgrown" in site.fetch("/acme/growing").text
    assert "now like any other" in forge.run("add", f"{host.url}/acme/growing.git")
    forge.run("sync", "acme/growing")
    assert not forge.mirrors()["acme/growing"]["on_demand"]
    stop(site)
    assert missed(forge) == {("acme/big", "too_large")}


def test_an_endless_repository_is_stopped_while_it_arrives(forge, host, start):
    """The host sends half of the pack and then nothing, so only the limit can end the fetch."""
    site = start(on_demand_max_size="100KB")
    host.project("acme/big", {"noise": random.Random(1).randbytes(3_000_000)})
    host.cuts_packs = True  # and it keeps the connection open
    site.fetch("/acme/big/archive/v1.zip", 403)


def test_the_total_on_disk_is_limited(forge, host, start):
    site = start(on_demand_disk="500KB")
    for name in "ab":
        host.project(f"acme/{name}", {"noise": random.Random(name).randbytes(300_000)})
    host.files["/acme/a/releases/download/v1/big"] = b"x" * 300_000
    site.fetch("/acme/a/archive/v1.zip")
    assert "on_demand_disk" in site.fetch("/acme/b/archive/v1.zip", 507).text
    site.fetch("/acme/a/releases/download/v1/big", 507)
    forge.sql("UPDATE mirrors SET repository_bytes = 500000")
    asked = len(host.requests)
    site.fetch("/acme/c/archive/v1.zip", 507)
    site.fetch("/acme/a/archive/v1.tar.gz")
    assert (len(host.requests), list(forge.mirrors())) == (asked, ["acme/a"])


def test_a_mirror_rests_while_nobody_uses_it(forge, host, start):
    site = start()
    host.project("acme/a")
    site.fetch("/acme/a/archive/v1.zip")

    def hours_to_next_sync():
        [(seconds,)] = forge.sql("SELECT next_sync_at - last_success_at FROM mirrors")
        return seconds / 3600

    assert 0.85 < hours_to_next_sync() <= 1
    for idle_days, hours in ((1, 6), (400, 24)):
        forge.sql("UPDATE mirrors SET last_demand_at = created_at - ?", idle_days * 86400)
        forge.run("sync")
        assert 0.85 * hours < hours_to_next_sync() <= hours
    site.fetch("/acme/a")  # a page is no use
    stop(site)
    assert hours_to_next_sync() > 20
    site = start()
    site.fetch("/acme/a/archive/v1.zip")
    stop(site)
    assert hours_to_next_sync() == 1
    forge.run("sync")
    assert hours_to_next_sync() <= 1


def test_the_status_page_and_the_metrics_count_it(forge, host, start):
    token = ("", forge.run("token", "create", "operator", "--all").strip())
    site = start(on_demand_disk="1MiB")
    for name in "ab":
        host.project(f"acme/{name}")
    site.fetch("/acme/a/archive/v1.zip")
    forge.sql("UPDATE mirrors SET repository_bytes = 2048")
    host.may_answer.clear()
    with ThreadPoolExecutor(1) as client:
        client.submit(site.fetch, "/acme/b/archive/v1.zip")
        wait_until(lambda: any("acme/b" in each for each in host.requests))
        page, metrics = (
            site.page("/-/status", auth=token),
            site.fetch("/-/metrics", auth=token).text,
        )
        host.may_answer.set()
    assert "acme/b fetching on demand" in text_of(page.select_one("#running"))
    assert "takes 2.0 KiB of at most 1.0 MiB" in text_of(page.select_one("#disk"))
    for name, value in (("mirrors", 1), ("bytes", 2048), ("waiting", 1)):
        assert f"forge_on_demand_{name} {value}.0" in metrics
    forge.sql("UPDATE mirrors SET repository_bytes = 2000000")
    assert "on_demand_disk is used up" in site.fetch("/-/status", auth=token).text


def test_forge_toml_takes_a_mirror_over(forge, host, site):
    host.project("acme/a")
    site.fetch("/acme/a/archive/v1.zip")
    forge.configure(f'[[mirrors]]\nupstream = "{host.url}/acme/a"')
    assert not forge.mirrors()["acme/a"]["on_demand"]


def test_the_work_survives_the_death_of_its_process(forge, host, site):
    host.project("acme/a")
    arrived = []

    def halt_the_first_pack(body):
        if b"want " in body and not arrived:
            host.may_answer.clear()
            arrived.append(body)
            host.may_answer.wait()

    host.before = halt_the_first_pack
    with ThreadPoolExecutor(1) as client:
        answer = client.submit(site.fetch, "/acme/a/archive/v1.zip")
        wait_until(lambda: arrived)
        for child in children_of(site.process.pid):
            if "--for-demands" in run("ps", "-ww", "-o", "args=", "-p", str(child)).decode():
                run("kill", "-9", str(child))
        host.may_answer.set()
        answer.result()
    assert "killed by signal 9" in site.log.read_text()
    assert len([*forge.data.glob("repos/*")]) == 1
    forge.run("doctor")


def test_a_mirror_may_be_removed_while_a_request_waits_for_its_tag(forge, host, site):
    repo = host.project("acme/a")
    site.fetch("/acme/a/archive/v1.zip")
    repo.set("refs/tags/v2", repo.commit())
    host.may_answer.clear()
    asked = len(host.requests)
    with ThreadPoolExecutor(1) as client:
        answer = client.submit(site.fetch, "/acme/a/archive/v2.zip")
        wait_until(lambda: host.requests[asked:])
        forge.run("remove", "acme/a")
        forge.sql("DELETE FROM demands")  # so that its making is no longer remembered
        host.may_answer.set()
        answer.result()
    forge.run("doctor")


def test_cron_meets_what_was_demanded_with_nobody_to_do_it(forge, host, start):
    site = start(sync=False, on_demand_wait="1s")
    host.project("acme/a")
    for name in ("a", "typo"):
        site.fetch(f"/acme/{name}/archive/v1.zip", 503)
    assert forge.run("sync", "--due") == ""
    site.fetch("/acme/a/archive/v1.zip")
    site.fetch("/acme/typo/archive/v1.zip", 404)


@pytest.mark.parametrize(
    "typed",
    [
        "https://github.com/madler/",
        "https://github.com/madler",
        "github.com/Madler/*",
        " <HTTPS://GitHub.com:443//madler/> ",
        ["https://github.com/madler/**"],
    ],
)
def test_a_prefix_as_people_type_it(typed):
    assert prefixes(typed) == prefixes("https://github.com/madler/")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("true", "expected prefixes"),
        ("/srv/git", "expected prefixes"),
        ("file:///srv/git", "expected prefixes"),
        ("ssh://github.com/madler", "expected prefixes"),
        ("https://me:s3cret@github.com/", "no login"),
        ("https://github.com/mad*", "no wildcard"),
        ("https://github.com/a/../b", "whole names"),
        ("https://raw.githubusercontent.com/madler/", "a view of github.com"),
    ],
)
def test_a_prefix_that_cannot_be_used(forge, typed, cause):
    error = forge.fail("list", FORGE_ON_DEMAND=typed)
    assert cause in error
    assert "s3cret" not in error
