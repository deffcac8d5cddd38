"""Downloads that begin while their archive is being built."""

import base64
import hashlib
import http.client
import io
import json
import os
import random
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from forge.archives import builder
from forge.archives.fast import bzip2
from forge.archives.fast.pool import Pool
from tests.support.clients import stalled
from tests.support.disks import fill, small_disk
from tests.support.halting import Halting
from tests.support.tools import need, open_files, run, wait_until
from tests.support.unpack import files_from_git, files_of


@pytest.fixture(scope="module")
def up(tmp_path_factory, module_forge):
    return Halting(tmp_path_factory.mktemp("halting"), module_forge)


@pytest.fixture(scope="module")
def site(up):
    with up.forge.serve(PATH=up.path) as server:
        yield server


def begin(server, path, headers=()):
    """A response whose status has come, and of whose body nothing is read yet."""
    response = stalled(server.url + path, headers).getresponse()
    assert response.status == 200
    return response


def assert_is_cut(response):
    with closing(response), pytest.raises(ConnectionResetError):
        response.read()


def digest_of(content):
    return f"sha-256=:{base64.b64encode(hashlib.sha256(content).digest()).decode()}:"


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "zip"])
def test_clients_of_two_servers_follow_one_build(up, site, suffix):
    link, before = up.link(suffix), len(up.builders)
    with up.forge.serve(PATH=up.path) as other:
        with up.halted():
            responses = [begin(server, link) for server in (site, other, site, other)]
            starts = [each.read(100_000) for each in responses]
        contents = {start + each.read() for start, each in zip(starts, responses, strict=True)}
    assert all(each.chunked and "Repr-Digest" not in each.headers for each in responses)
    released = site.fetch(link.partition("?")[0])
    assert contents == {released.content}
    assert files_of(released.content) == files_from_git(up.upstream, "main")
    for name in ("Content-Disposition", "ETag", "Link", "Content-Type"):
        assert responses[0].headers[name] == released.headers[name]
    assert len(up.builders) == before + 1


def test_stalled_followers_hold_no_thread_and_leave_nothing_open(up, site):
    link, pid = up.link(), site.process.pid

    def archives_open():
        return [name for name in open_files(pid) if "/cache/" in name and ".tar" in name]

    with up.halted():
        idle = [begin(site, link) for _ in range(60)]
        wait_until(lambda: len(os.listdir(f"/proc/{pid}/task")) < 30)  # noqa: PTH208
        quick = begin(site, link)
    whole = quick.read()
    assert files_of(whole) == files_from_git(up.upstream, "main")
    assert idle[0].read() == whole
    for response in idle:
        response.close()
    wait_until(lambda: not archives_open())


def test_the_build_outlives_the_client_that_started_it(up, site):
    link, before = up.link(), len(up.builders)
    with up.halted():
        begin(site, link).close()
        second = begin(site, link)
    assert files_of(second.read()) == files_from_git(up.upstream, "main")
    assert len(up.builders) == before + 1


def test_whoever_needs_the_whole_file_waits_for_it(up, site):
    link = up.link()
    with ThreadPoolExecutor(4) as clients:
        with up.halted():
            follower = begin(site, link)
            released = clients.submit(site.fetch, link.partition("?")[0])
            part = clients.submit(site.fetch, link, 206, headers={"Range": "bytes=10-19"})
            line = clients.submit(site.fetch, f"{link}.sha256")
            old = clients.submit(run, need("curl"), "-fsSi", "--http1.0", site.url + link)
            assert "Content-Length" not in site.head(link).headers
        whole = follower.read()
    assert released.result().headers["Content-Length"] == str(len(whole))
    assert released.result().headers["Repr-Digest"] == digest_of(whole)
    assert part.result().content == whole[10:20]
    assert line.result().text.startswith(hashlib.sha256(whole).hexdigest())
    assert f"Content-Length: {len(whole)}\r\n".encode() in old.result()[:2000]


def test_a_released_address_follows_with_the_size_and_digest_on_record(up, site):
    whole = site.fetch(address := up.address("tar.gz")).content
    up.forge.delete_cache()
    with up.halted():
        response = begin(site, address)
    assert response.headers["Content-Length"] == str(len(whole))
    assert response.headers["Repr-Digest"] == digest_of(whole)
    assert response.read() == whole


@pytest.mark.parametrize(
    "change",
    [f"sha256 = '{'0' * 64}', first_sha256 = '{'0' * 64}'", "size = size - 1", "size = size + 1"],
    ids=["digest", "longer", "shorter"],
)
def test_a_build_that_differs_from_the_record_is_cut(up, site, change):
    whole = site.fetch(address := up.address()).content
    up.forge.delete_cache()
    up.forge.sql(
        f"UPDATE checksums SET {change} WHERE sha256 = ?", hashlib.sha256(whole).hexdigest()
    )
    with up.halted():
        response = begin(site, address)
    received = 0
    with closing(response), pytest.raises(ConnectionResetError):  # noqa: PT012
        while piece := response.read1():
            received += len(piece)
    assert received < len(whole) - 60_000
    wait_until(lambda: not any(file.parent.name == "building" for file in up.forge.cached()))
    assert site.fetch(address).headers["Repr-Digest"] == digest_of(whole)


def test_stream_after_starts_any_address_and_the_log_counts_what_was_sent(up, tmp_path):
    log = tmp_path / "access"
    settings = {"STREAM_AFTER": "1s", "ACCESS_LOG": "json", "ACCESS_LOG_FILE": str(log)}
    env = {f"FORGE_{name}": value for name, value in settings.items()}
    with up.forge.serve(PATH=up.path, **env) as server:
        with up.halted():
            response = begin(server, up.address())
        whole = response.read()
        entry = json.loads(wait_until(log.read_text))
        metrics = server.fetch("/-/metrics").text
    assert response.chunked
    assert files_of(whole) == files_from_git(up.upstream, "main")
    assert (entry["status"], entry["bytes"]) == (200, len(whole))
    assert entry["seconds"] >= 1
    assert 'forge_request_duration_seconds_count{kind="archive",status="200"} 1' in metrics
    assert 'build_duration_seconds_count{format="tar",outcome="success"} 1' in metrics
    assert "forge_cache_misses_total 1" in metrics


def test_only_a_new_build_is_charged_and_early_errors_keep_their_status(up):
    limits = {"FORGE_RATE_LIMIT": "2/1h", "FORGE_ARCHIVE_MAX_SIZE": "10MB"}
    with up.forge.serve(PATH=up.path, **limits) as server:
        large = up.upstream.commit("large", {"zeros": bytes(11_000_000)})
        up.forge.run("sync")
        server.fetch(f"/up/-/archive/large.tar?commit={large}", 422)
        link = up.link()
        with up.halted():
            responses = [begin(server, link) for _ in range(4)]
            server.fetch(up.link(), 429)
        assert len({each.read() for each in responses}) == 1


def test_a_followed_build_keeps_its_place_among_archive_builds(up):
    limits = {"FORGE_ARCHIVE_BUILDS": "1", "FORGE_ARCHIVE_QUEUE": "1"}
    with up.forge.serve(PATH=up.path, **limits) as server, ThreadPoolExecutor(2) as clients:
        with up.halted():
            first = begin(server, up.link())
            later = [clients.submit(server.get, up.link()) for _ in range(2)]
            wait_until(lambda: any(each.done() for each in later))
        assert sorted(each.result().status_code for each in later) == [200, 503]
        assert first.read()


def test_a_failure_of_git_cuts_every_follower_and_is_logged(up, site):
    link = up.link("tar.gz")
    with up.broken():
        with up.halted():
            responses = [begin(site, link) for _ in range(2)]
        for response in responses:
            assert_is_cut(response)
    wait_until(lambda: "a broken pack" in site.log.read_text())
    assert files_of(site.fetch(link).content) == files_from_git(up.upstream, "main")


@pytest.mark.parametrize("is_followed", [True, False])
def test_a_killed_builder_cuts_its_followers_and_spoils_no_later_download(up, site, is_followed):
    link = up.link()
    with up.forge.serve(PATH=up.path) as doomed, up.halted():
        responses = [begin(server, link) for server in (doomed, site)[: 1 + is_followed]]
        os.kill(doomed.process.pid, signal.SIGKILL)
        doomed.process.wait()
        with closing(responses[0]), pytest.raises((ConnectionError, http.client.IncompleteRead)):
            responses[0].read()
        if is_followed:
            assert_is_cut(responses[1])
    assert files_of(site.fetch(link).content) == files_from_git(up.upstream, "main")


def test_a_forget_cuts_the_download_of_its_commit(up, site):
    leak = up.upstream.commit("leak", {"password": "HUNTER2"})
    up.forge.run("sync")
    up.upstream.delete("refs/heads/leak")
    up.forge.run("sync")
    with up.halted():
        response = begin(site, link := f"/up/-/archive/leak/up-leak.tar?commit={leak}")
        up.forge.run("forget", "up", leak)
    assert_is_cut(response)
    site.fetch(link, 404)


def test_a_disk_that_fills_cuts_the_download(up, tmp_path):
    with (
        small_disk(tmp_path / "disk", "8m") as disk,
        up.forge.serve(PATH=up.path, FORGE_CACHE_DIR=str(disk)) as server,
    ):
        with up.halted():
            response = begin(server, up.link())
            response.read(7 * 2**18)  # all that can be written before git goes on
            fill(disk)
        assert_is_cut(response)
        wait_until(lambda: "disk is full" in server.log.read_text())


def refuses_connections(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.base_url.port)) != 0


@pytest.mark.parametrize("is_local", [True, False], ids=["its own", "another server's"])
def test_a_server_that_stops_finishes_the_build_for_a_follower(up, site, is_local):
    link = up.link()
    with up.forge.serve(PATH=up.path) as leaving:
        with up.halted():
            response = begin(leaving, link)
            if not is_local:
                response.close()
                response = begin(site, link)
            leaving.process.terminate()
            wait_until(lambda: refuses_connections(leaving))
        assert files_of(response.read()) == files_from_git(up.upstream, "main")
        assert leaving.process.wait() == 0


def test_a_private_mirror_is_followed_only_with_a_token(up, site):
    up.forge.run("add", up.upstream, "--name", "corp/up", "--private")
    token = up.forge.run("token", "create", "reader", "--mirror", "corp/up").strip()
    link = f"/corp{up.link()}"
    with up.halted():
        response = begin(site, link, {"Private-Token": token})
        site.fetch(link, 404)
    assert response.headers["Cache-Control"] == "private, no-store"
    assert files_of(response.read()) == files_from_git(up.upstream, "main")


def test_export_subst_is_followed_with_no_promise_about_another_build(up, site):
    commit = up.upstream.commit("subst", {".gitattributes": "v export-subst", "v": "$Format:%H$"})
    up.forge.run("sync")
    with up.halted():
        response = begin(site, f"/up/archive/{commit}.tar?commit={commit}")
    assert not {"Etag", "Link", "Accept-Ranges"} & set(response.headers)
    assert response.read() == site.fetch(f"/up/archive/{commit}.tar").content
    rest = {"Range": "bytes=100-"}
    site.fetch(f"/up/archive/{commit}.tar?commit={commit}", 412, headers=rest)
    site.fetch(f"/up/archive/{commit}.tar", 206, headers=rest)


def _gzip(data):
    return run(need("gzip"), "-cn", input=data)


def _bzip2(data):
    with closing(Pool()) as pool:
        return b"".join(bzip2.encode(io.BytesIO(data), pool))


@pytest.mark.parametrize(
    ("compress", "lag"),
    [(_gzip, builder._LARGEST_GZIP_BLOCK_BYTES), (_bzip2, builder._LARGEST_BZIP2_BLOCK_BYTES)],
)
def test_what_is_released_of_a_cut_input_is_the_start_of_the_true_file(compress, lag):
    data = random.Random(2).randbytes(1_450_000)
    whole, cut = compress(data), compress(data[:1_399_999])

    def failing():
        yield from (cut[start : start + 2**18] for start in range(0, len(cut), 2**18))
        raise OSError

    released = bytearray()
    with pytest.raises(OSError):  # noqa: PT011, PT012
        for piece in builder._lagging(failing(), lag):
            released += piece
    assert released
    assert whole.startswith(released)
    assert not whole.startswith(cut)
