import subprocess
import time

from forge.mirror.schedule import delay_after_failure, delay_after_success
from tests.support.hosts import silent_host
from tests.support.repos import Repo
from tests.support.site import text_of
from tests.support.tools import processes_mentioning, wait_until


def test_due_obeys_the_interval(forge, upstream):
    forge.run("add", upstream, "--interval", "10m")
    [(delay,)] = forge.sql("SELECT next_sync_at - last_success_at FROM mirrors")
    assert 540 <= delay < 600
    upstream.commit()
    forge.run("sync", "--due")
    assert forge.served_refs("up") != upstream.refs()
    forge.sql("UPDATE mirrors SET next_sync_at = next_sync_at - 600")
    assert forge.run("sync", "--due") == ""
    assert forge.served_refs("up") == upstream.refs()


def test_back_off_doubles_with_jitter_and_never_gives_up():
    for failures, most in ((1, 300), (2, 600), (3, 1200), (8, 21600), (10**6, 21600)):
        delays = {delay_after_failure(3600, failures) for _ in range(50)}
        assert len(delays) > 1
        assert 0.75 * most <= min(delays) <= max(delays) <= most
    assert delay_after_success(1) == 1


def test_a_vanished_upstream_is_reported_and_still_served(forge, upstream, tmp_path):
    healthy = Repo(tmp_path / "healthy.git")
    healthy.commit()
    for repo in (upstream, healthy):
        forge.run("add", repo)
    succeeded_at = forge.mirrors()["up"]["last_success_at"]
    upstream.path.rename(tmp_path / "away")
    healthy.commit()
    for _ in range(3):
        assert forge.fail("sync").startswith("forge: up: there is no git repository")

    assert forge.served_refs("healthy") == healthy.refs()
    assert forge.run("sync", "--due") == ""
    state = forge.mirrors()["up"]
    assert (state["state"], state["failures"]) == ("failing", 3)
    assert state["last_success_at"] == succeeded_at
    assert "error: there is no git repository" in forge.run("list")
    with forge.serve() as server:
        notice = text_of(server.page("/up/-/branches").select_one(".notice"))
        assert "may be out of date" in notice
        assert notice.endswith("The upstream repository was not found.")
        assert "sync failing" in server.page("/").text
        server.fetch("/up/archive/main.zip")

        (tmp_path / "away").rename(upstream.path)
        forge.run("sync")
        assert server.page("/up/-/branches").select(".notice") == []


def test_a_mirror_that_nobody_syncs_is_shown_as_overdue(shared, server, publish, upstream):
    name = publish(upstream)
    shared.sql("UPDATE mirrors SET next_sync_at = ? WHERE name = ?", time.time() // 1 - 7300, name)
    assert shared.mirrors()[name]["state"] == "overdue"
    assert "A sync was due 2 hours ago" in text_of(server.page(f"/{name}/-/tags"))


def test_silent_upstreams_hold_up_no_other(forge, upstream):
    with silent_host() as silent:
        entries = [f'[[mirrors]]\nupstream = "{silent}/a{n}"\n' for n in range(4)]
        forge.configure(
            "sync_jobs = 1\n" + "".join(entries) + f'[[mirrors]]\nupstream = "{upstream}"'
        )
        forge.run("list")
        with forge.spawn("sync", stderr=subprocess.DEVNULL) as sync:
            wait_until(lambda: forge.served_refs("up"))
            assert sync.poll() is None
            sync.terminate()
        wait_until(lambda: not processes_mentioning(silent))
        for limit in ("FORGE_STALL_TIMEOUT", "FORGE_SYNC_TIMEOUT"):
            assert "too slow or silent" in forge.fail("sync", "a0", **{limit: "1s"})


def test_the_server_syncs_what_is_due_or_newly_declared(forge, upstream, tmp_path):
    forge.run("add", upstream, "--interval", "1s")
    with forge.serve(sync=True) as server:
        upstream.commit("fresh")
        forge.run("sync", "--due")
        wait_until(lambda: "fresh" in server.names("/up/-/branches/all"))
        upstream.commit("fresher")
        wait_until(lambda: "fresher" in server.names("/up/-/branches/all"))
        forge.configure(f'[[mirrors]]\nupstream = "{upstream}"\nname = "declared"\n')
        wait_until(lambda: server.get("/declared/archive/main.zip").status_code == 200)
    wait_until(lambda: not processes_mentioning(str(forge.data)))
    assert server.log.read_text() == ""
