import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from forge.cache.header import HEADER_BYTES
from tests.support.tools import children_of, wait_until

ANEW = {"Connection": "close"}
AGE = "forge_mirror_last_success_age_seconds"


def scrape(server, **options):
    families = text_string_to_metric_families(server.fetch("/-/metrics", **options).text)
    samples = (sample for family in families for sample in family.samples)
    return {
        (each.name, *dict(sorted(each.labels.items())).values()): each.value for each in samples
    }


def wait_until_counted(server, kind, status, count):
    """A worker counts a request only after it has sent the answer."""
    name = ("forge_request_duration_seconds_count", kind, status)
    wait_until(lambda: scrape(server).get(name) == count)


@pytest.mark.parametrize("workers", [0, 3])
def test_metrics_add_up_across_workers_and_outlive_them(forge, upstream, workers):
    forge.run("add", upstream)
    token = forge.run("token", "create", "all", "--all").strip()
    with forge.serve("--workers", workers) as server:
        server.headers.update(ANEW)
        for rounds in (1, 2):
            for _ in range(10):
                server.fetch("/up/-/branches")
                size = len(server.fetch("/up/archive/main.tar").content)
            server.fetch("/absent", 404)
            wait_until_counted(server, "branches", "200", 10 * rounds)
            wait_until_counted(server, "archive", "200", 10 * rounds)
            wait_until_counted(server, "other", "404", rounds)
            if workers:
                old = children_of(server.process.pid)
                for pid in old:
                    os.kill(pid, signal.SIGKILL)
                wait_until(lambda: not old & children_of(server.process.pid))  # noqa: B023
        found = scrape(server, auth=("", token))
    assert found["forge_request_duration_seconds_count", "branches", "200"] == 20
    assert found["forge_request_duration_seconds_sum", "archive", "200"] > 0
    assert found["forge_archive_build_duration_seconds_count", "tar", "success"] == 1
    assert (found["forge_cache_hits_total",], found["forge_cache_misses_total",]) == (19, 1)
    assert found["forge_cache_bytes",] == size + HEADER_BYTES
    manual = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
    names = {re.sub("_(count|sum|bucket)$", "", name) for name, *_ in found}
    assert names == set(re.findall(r"`(forge_\w+)`", manual))


def test_metrics_tell_freshness_and_name_a_private_mirror_only_to_its_token(forge, upstream):
    forge.run("add", upstream)
    forge.run("add", upstream, "--name", "hidden", "--private")
    forge.sql("UPDATE mirrors SET last_success_at = last_success_at - 9000, failure_count = 2")
    token = {"Authorization": f"Bearer {forge.run('token', 'create', 'all', '--all').strip()}"}
    with forge.serve() as server:
        server.fetch("/hidden/archive/main.zip", headers=token)
        assert "hidden" not in server.fetch("/-/metrics").text
        assert 9000 <= scrape(server)[AGE, "up"] < 10000
        assert scrape(server, headers=token)["forge_mirror_sync_failures", "hidden"] == 2


def test_a_scrape_can_leave_out_the_series_of_each_mirror(forge, upstream):
    forge.run("add", upstream)
    with forge.serve() as server:
        whole = server.fetch("/-/metrics?per_mirror=true").text
        brief = server.fetch("/-/metrics?per_mirror=false").text
        assert "per_mirror" in server.fetch("/-/metrics?per_mirror=few", 400).text
    types = [{f.name: f.type for f in text_string_to_metric_families(t)} for t in (whole, brief)]
    left_out = types[0].items() - types[1].items()
    assert left_out == {(AGE, "gauge"), ("forge_mirror_sync_failures", "gauge")}
    assert "forge_database_up 1.0" in brief


def test_the_plain_log_is_one_harmless_line_a_request(forge, upstream):
    forge.run("add", upstream)
    with forge.serve("--access-log", "plain") as server:
        headers = {"User-Agent": b'a" \xff\tb', "Referer": "http://x/?token=sesame"}
        size = len(
            server.fetch("/up/archive/main.zip?private_token=sesame", headers=headers).content
        )
        assert re.fullmatch(
            r"127\.0\.0\.1 - - \[\d\d/\w{3}/\d{4}(:\d\d){3} \+0000\] "
            rf'"GET /up/archive/main.zip\?private_token=REDACTED HTTP/1.1" 200 {size} '
            r'"http://x/\?token=REDACTED" "a%22 %FF%09b" \d+\.\d{3}\n',
            server.process.stdout.readline(),
        )
        with socket.create_connection(("127.0.0.1", server.base_url.port)) as client:
            client.sendall(b"nonsense\r\n\r\n")
            assert '" 400 ' in server.process.stdout.readline()


def test_the_json_log_of_several_workers_survives_rotation(forge):
    log = forge.data / "access.log"
    with forge.serve("--workers", 2, "--access-log=json", FORGE_ACCESS_LOG_FILE=log.name) as server:
        server.fetch("/-/healthz")
        wait_until(log.read_text)
        log.rename(log.with_suffix(".1"))
        for number in range(10):
            server.head(f"/absent/{number}", headers=ANEW)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert sorted(line["target"] for line in lines) == [f"/absent/{n}" for n in range(10)]
    assert {(line["method"], line["status"], line["bytes"]) for line in lines} == {("HEAD", 404, 0)}
    assert " ".join(lines[0]) == (
        "time client method target protocol status bytes seconds referer user_agent"
    )


def test_patches_changes_and_searches_are_counted_with_their_section(forge, upstream):
    upstream.set("refs/pull/1/head", upstream.commit("topic"))
    forge.run("add", upstream, "--pulls")
    with forge.serve() as server:
        for kind, paths in (
            ("code", ("commit/topic.patch", "-/find_file/main", "-/search")),
            ("pulls", ("pull/1.patch", "pull/1/files")),
        ):
            for path in paths:
                server.fetch(f"/up/{path}")
            wait_until_counted(server, kind, "200", len(paths))
