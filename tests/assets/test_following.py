"""An asset's first requests are sent its bytes as they arrive, and fail if the fetch does."""

import base64
import contextlib
import hashlib
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from forge.base.disk import files_in
from forge.base.errors import BuildError
from forge.files.folder import Files
from tests.support.file_host import File, file_host
from tests.support.release_hosts import sha256
from tests.support.tools import need, wait_until

RIGHT, WRONG = (random.Random(seed).randbytes(1_000_000) for seed in (1, 2))
HALF = 500_000
REST = {"Range": "bytes=1000-"}


class Fetch:
    """An asset whose host stops halfway until `go_on` is set. The fetch has its own process."""

    def __init__(self, host, cleanup):
        self.go_on, self.host, self.cleanup = threading.Event(), host, cleanup
        self.file = host.files["/a"] = File(RIGHT, pause=(HALF, self.go_on))
        self.url = f"{host.url}/a"
        self.pool = cleanup.enter_context(ThreadPoolExecutor(30))

    def list_on(self, up, path):
        self.up, self.address = up, f"/{up.name}/{path}"
        return self

    def start(self):
        network = {"FORGE_ALLOWED_NETWORKS": "127.0.0.0/8"}
        process = self.up.forge.spawn("sync", "--due", self.up.name, env=network)
        self.process = self.cleanup.enter_context(process)
        self.cleanup.callback(self.go_on.set)

    def ask(self, query="", **options):
        """The future of a response whose body has not been read."""
        request = self.up.server.build_request("GET", self.address + query, **options)
        return self.pool.submit(self.up.server.send, request, stream=True)

    def first(self, **options):
        answer = self.ask(**options)
        wait_until(self.up.wishes)
        self.up.forge.sql("UPDATE asset_fetches SET wait_until = wait_until + 100")
        self.start()
        return answer.result()

    def again(self):
        """Fetches it once more, after a failure."""
        self.process.wait()
        self.up.end_holds()
        self.file.pause = None
        assert self.first(headers={"Range": "bytes=0-"}).read() == self.file.content
        self.process.wait()


@pytest.fixture
def unlisted(tmp_path):
    with file_host(tmp_path) as host, contextlib.ExitStack() as cleanup:
        yield Fetch(host, cleanup)


@pytest.fixture
def fetch(unlisted, github, mirror):
    github.release("v1")
    github.upload("v1", "a", RIGHT, browser_download_url=unlisted.url)
    return unlisted.list_on(mirror(github), "releases/download/v1/a")


@pytest.fixture
def of_unknown_size(unlisted, gitlab, mirror):
    gitlab.release("v1")
    gitlab.link("v1", "a", unlisted.url, "a")
    return unlisted.list_on(mirror(gitlab), "-/releases/v1/downloads/a")


def until_it_fails(answer, after_first_bytes):
    pieces = answer.iter_raw()
    received = bytearray(next(pieces))
    after_first_bytes()
    with pytest.raises(httpx.TransportError):  # noqa: PT012
        for piece in pieces:
            received += piece
    return bytes(received)


def test_many_clients_get_bytes_before_the_upstream_has_sent_all(fetch):
    first = fetch.first()
    digest = base64.b64encode(hashlib.sha256(RIGHT).digest()).decode()
    assert first.headers["Repr-Digest"] == f"sha-256=:{digest}:"
    assert first.headers["Content-Length"] == str(len(RIGHT))
    assert first.headers["Content-Disposition"].startswith("attachment;")
    assert "sandbox" in first.headers["Content-Security-Policy"]
    assert "ETag" not in first.headers

    bodies = [answer.iter_raw() for answer in (first, *(fetch.ask().result() for _ in range(25)))]
    starts = [next(body) for body in bodies]
    threads = Path(f"/proc/{fetch.up.server.process.pid}/task")
    wait_until(lambda: len(list(threads.glob("*"))) < 20)
    checked, ranged = fetch.ask(f"?sha256={sha256(RIGHT)}"), fetch.ask(headers=REST)
    fetch.go_on.set()
    assert {start + b"".join(body) for start, body in zip(starts, bodies, strict=True)} == {RIGHT}
    assert (checked.result().read(), ranged.result().read()) == (RIGHT, RIGHT[1000:])
    assert len(fetch.host.asked) == 1
    fetch.process.wait()
    assert not list(fetch.up.forge.data.glob(f"files/incoming/{fetch.up.id}-*"))


def test_a_follower_stays_through_a_resumed_download(of_unknown_size):
    fetch = of_unknown_size
    fetch.file.cuts = [HALF + 100_000]
    answer = fetch.first()
    assert answer.headers["Transfer-Encoding"] == "chunked"
    assert "Repr-Digest" not in answer.headers
    fetch.go_on.set()
    assert answer.read() == RIGHT
    assert len(fetch.host.asked) == 2


def test_a_download_that_begins_again_is_never_joined_to_its_first_part(of_unknown_size):
    fetch = of_unknown_size
    fetch.file.cuts = [HALF]

    def replace_the_file():
        fetch.file.content = WRONG
        fetch.go_on.set()

    assert RIGHT.startswith(until_it_fails(fetch.first(), replace_the_file))
    fetch.process.wait()
    assert fetch.up.fetch(fetch.address).content == WRONG
    fetch.up.fetch(fetch.address, 412, headers=REST)


def test_wrong_bytes_never_arrive_whole_and_cannot_be_resumed(fetch):
    fetch.file.content = WRONG
    answer, checked = fetch.first(), fetch.ask(f"?sha256={sha256(RIGHT)}")
    assert len(until_it_fails(answer, fetch.go_on.set)) <= len(WRONG) - 2**16
    assert checked.result().status_code == 502

    fetch.file.content = RIGHT
    fetch.again()
    fetch.up.fetch(fetch.address, 412, headers=REST)
    fetch.up.fetch(fetch.address, 206, headers=REST | {"If-Range": f'"{sha256(RIGHT)}"'})


def test_a_killed_fetch_fails_curl_which_can_then_resume(of_unknown_size, tmp_path):
    fetch, saved = of_unknown_size, tmp_path / "saved"
    fetch.first().close()
    curl = [need("curl"), "-qsfN", "-o", saved, fetch.up.server.url + fetch.address]
    with subprocess.Popen(curl) as client:
        wait_until(lambda: saved.exists() and saved.stat().st_size)
        fetch.process.kill()
    assert client.returncode != 0

    fetch.process.wait()
    fetch.go_on.set()

    def is_fetched_again():  # the first run only notices that the last one was cut off
        fetch.up.end_holds()
        fetch.start()
        fetch.process.wait()
        return fetch.up.state["assets_held"]

    wait_until(is_fetched_again)
    subprocess.run([*curl, "-C", "-"], check=True)
    assert saved.read_bytes() == RIGHT


def test_a_file_of_another_size_is_refused_before_it_is_followed(fetch):
    fetch.file.content = RIGHT[:-1]
    assert fetch.first().status_code == 502
    assert "999,999 bytes where 1,000,000" in fetch.up.state["asset_error"]


def test_a_web_page_is_not_followed(of_unknown_size):
    fetch, incoming = of_unknown_size, of_unknown_size.up.forge.data / "files" / "incoming"
    fetch.file.content = b"<!DOCTYPE html>" + RIGHT
    answer = fetch.pool.submit(fetch.first)

    def sizes():
        return [each.st_size for path, each in files_in(incoming) if f"/{fetch.up.id}-" in path]

    wait_until(lambda: HALF in sizes())
    assert not list(incoming.glob(f"{fetch.up.id}-*.offer"))
    fetch.go_on.set()
    assert answer.result().status_code == 502


def test_a_private_mirrors_download_is_followed_only_with_a_token(fetch):
    fetch.up.forge.run("edit", fetch.up.name, "--private")
    token = fetch.up.forge.run("token", "create", "follower", "--mirror", fetch.up.name).strip()
    answer = fetch.first(headers={"Authorization": f"Bearer {token}"})
    fetch.up.fetch(fetch.address, 404)
    fetch.go_on.set()
    assert (answer.read(), answer.headers["Cache-Control"]) == (RIGHT, "private, no-store")


@contextlib.contextmanager
def offered(files):
    offers = files.offers(1, "a")
    with files.drafting(1, "a") as draft, offers.offering(7, draft, lambda: True):
        draft.write([RIGHT])
        assert offers.follow(8) is None
        yield draft, offers.follow(7)


def test_a_reader_is_given_nothing_once_the_draft_is_emptied_or_deleted(tmp_path):
    files = Files(tmp_path)
    with offered(files) as (draft, reader), reader:
        assert reader.progress() == (len(RIGHT) - 2**16, False)
        draft.empty()
        draft.write([WRONG])
        with pytest.raises(BuildError, match="began again"):
            reader.read_at(0, 100)
    with offered(files) as (draft, reader), reader:
        files.remove_drafts(1, unless=lambda _commit: False)
        with pytest.raises(BuildError, match="deleted"):
            reader.read_at(0, 100)


def test_a_reader_that_met_a_hole_does_not_get_the_end(tmp_path):
    with offered(Files(tmp_path)) as (draft, reader):
        draft.path.write_bytes(bytes(100) + RIGHT[100:])
        reader.read_at(0, HALF)
        draft.path.write_bytes(RIGHT)
    with reader, pytest.raises(BuildError, match="not those that were kept"):
        reader.read_at(HALF - 5, len(RIGHT))
