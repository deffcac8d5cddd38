"""Assets at the upstream's addresses: their first fetch, and what later changes do to them."""

import base64
import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

import pytest

from tests.support.hosts import closed_port
from tests.support.release_hosts import sha256
from tests.support.rest import Reply
from tests.support.tools import wait_until

OLD, NEW = b"<script>first</script>", b"<script>other</script>"
A = "releases/download/v1/a.html"


def test_an_asset_is_fetched_once_and_served_as_a_download(github, mirror):
    github.release("cli/v1", {"a 文.html": OLD, "empty": b""})
    up, path = mirror(github), "releases/download/cli/v1/a 文.html"
    head = up.server.head(f"/{up.name}/{path}")
    assert (head.status_code, head.headers["Content-Length"]) == (200, str(len(OLD)))
    assert not up.wishes()

    answer = up.download(path)
    digest = base64.b64encode(hashlib.sha256(OLD).digest()).decode()
    assert (answer.content, answer.headers["Repr-Digest"]) == (OLD, f"sha-256=:{digest}:")
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert answer.headers["Content-Disposition"].startswith("attachment;")
    assert "sandbox" in answer.headers["Content-Security-Policy"]
    assert answer.headers["ETag"] == head.headers["ETag"]
    up.fetch(path, 304, headers={"If-None-Match": answer.headers["ETag"]})
    assert up.fetch(path, 206, headers={"Range": "bytes=8-"}).content == OLD[8:]
    assert up.fetch("releases/download/cli%2Fv1/a 文.html").content == OLD
    assert len(github.downloads) == 1
    assert up.download("releases/download/cli/v1/empty").content == b""
    for missing in ("cli/v1/b", "cli/a 文.html", "a", "%ff/%ff", f"cli/v1/{'x' * 5000}"):
        up.fetch(f"releases/download/{missing}", 404)


def test_crawlers_are_barred_from_assets(module_server):
    barred = re.findall("Disallow: (.*)", module_server.fetch("/robots.txt").text)
    for path in (A, "-/releases/v1/downloads/a", "uploads/0a/a", "-/assets/1/a", "-/releases/v1"):
        is_barred = any(fnmatchcase(f"/o/r/{path}", f"{rule}*") for rule in barred)
        assert is_barred == (path != "-/releases/v1"), path


def test_many_requests_share_one_download(github, mirror):
    github.release("v1", {"a.html": OLD})
    up = mirror(github)
    with ThreadPoolExecutor(20) as pool:
        answers = [pool.submit(up.fetch, A) for _ in range(20)]
        wait_until(up.wishes)
        up.forge.sql("UPDATE asset_fetches SET wait_until = wait_until + 60")
        up.page()  # the waiting requests hold none of the pages' threads
        up.cron()
        assert {answer.result().content for answer in answers} == {OLD}
    assert len(github.downloads) == 1


@pytest.mark.parametrize("digest", [{}, {"digest": None}], ids=["with digests", "without"])
def test_a_replaced_or_deleted_asset_keeps_its_first_bytes(github, mirror, digest):
    github.release("v1")
    github.upload("v1", "a.html", OLD, **digest)
    up = mirror(github)
    up.download(A)
    github.upload("v1", "a.html", NEW, **digest)
    up.sync()
    assert up.fetch(A).content == OLD
    assert up.download(f"{A}?sha256={sha256(NEW)}").content == NEW
    assert up.fetch(A).content == up.fetch(f"{A}?sha256={sha256(OLD)}").content == OLD
    up.fetch(f"{A}?sha256={sha256(b'')}", 404)
    up.fetch(f"{A}?sha256=abc", 400)

    del github.releases["v1"]
    up.sync()
    assert up.state["count"] == 0
    assert up.fetch(A).content == OLD
    assert up.fetch(f"{A}?sha256={sha256(NEW)}").content == NEW


@pytest.mark.parametrize("is_synced", [True, False])
def test_an_asset_replaced_before_its_first_fetch_gives_the_new_bytes(github, mirror, is_synced):
    github.release("v1", {"a.html": OLD, "gone": b"g"})
    up = mirror(github)
    github.upload("v1", "a.html", NEW)
    github.delete_asset("v1", "gone")
    if is_synced:
        up.sync()
    assert up.download(A).content == NEW
    up.fetch(f"{A}?sha256={sha256(OLD)}", 404)
    up.fetch("releases/download/v1/gone", 404)
    assert "replaced upstream" not in up.page().text


def test_the_same_bytes_uploaded_again_are_no_change(github, mirror):
    github.release("v1")
    github.upload("v1", "a.html", OLD, digest=None)
    up = mirror(github, "--assets", "*")
    github.upload("v1", "a.html", OLD)
    up.sync()
    assert len(up.page().select(".asset")) == len(github.downloads) == 1


def test_latest_moves_and_remembers_what_it_gave(github, mirror):
    github.release("v0", {"a.html": b"before the mirror"})
    github.release("v1", {"a.html": OLD})
    up, path = mirror(github, "--assets", "*"), "releases/latest/download/a.html"
    rest = {"Range": "bytes=8-"}
    first = up.fetch(path)
    assert (first.content, up.fetch(path, 206, headers=rest).content) == (OLD, OLD[8:])

    github.release("v2", {"a.html": NEW})
    up.sync()
    assert up.fetch(path).content == NEW
    up.fetch(path, 412, headers=rest)
    assert up.fetch(path, headers=rest | {"If-Range": first.headers["ETag"]}).content == NEW
    assert up.fetch(f"{path}?sha256={sha256(OLD)}", 206, headers=rest).content == OLD[8:]
    up.fetch(f"{path}?sha256={sha256(b'before the mirror')}", 404)


def test_wrong_bytes_are_never_served_and_failures_back_off(github, mirror):
    github.release("v1", {"a.html": OLD})
    up = mirror(github)
    [signed] = github.files
    github.files[signed] = NEW
    answer = up.download(A, 502)
    assert 1 <= int(answer.headers["Retry-After"]) <= 5
    assert "127.0.0.1" not in answer.text
    assert "cannot fetch v1/a.html" in up.state["asset_error"]
    assert f"other bytes, with SHA-256 {sha256(NEW)}" in up.forge.run("list")
    assert "fetch failed" in up.page().text

    up.forge.sql("UPDATE asset_fetches SET held_until = held_until + 1000")
    assert int(up.fetch(A, 502).headers["Retry-After"]) > 900
    assert not up.wishes()
    up.end_holds()
    up.forge.sql("UPDATE asset_fetches SET failures = 6 WHERE mirror_id = ?", up.id)
    assert 200 < int(up.download(A, 502).headers["Retry-After"]) <= 320

    github.files[signed] = OLD
    up.end_holds()
    assert up.download(A).content == OLD
    assert up.state["asset_error"] is None


def test_a_strangers_failure_leaves_the_last_requests_to_the_imports(github, mirror):
    github.release("v1", {"a.html": OLD})
    github.remaining, github.allowance = 15, 60
    up = mirror(github)
    github.delete_asset("v1", "a.html")
    up.download(A, 502)
    assert not [request for request in github.requests if "/tags/" in request.path]


def test_an_upstream_that_is_down_gives_502(github, mirror):
    with closed_port() as port:
        github.release("v1")
        github.upload("v1", "a.html", OLD, browser_download_url=f"http://127.0.0.1:{port}/a")
        up = mirror(github)
        assert "Retry-After" in up.download(A, 502).headers


@pytest.mark.parametrize(("is_running", "status"), [(False, 503), (True, 504)])
def test_nobody_waits_long_for_a_fetch_with_no_sign_of_life(github, mirror, is_running, status):
    github.release("v1", {"a.html": OLD})
    up = mirror(github)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(up.fetch, A, status)
        wait_until(up.wishes)
        late = "UPDATE asset_fetches SET wait_until = 1, is_running = ? WHERE mirror_id = ?"
        up.forge.sql(late, is_running, up.id)
        assert waiting.result().headers["Retry-After"] == "10"
    up.forge.sql(late, False, up.id)
    assert "no sync or worker" in up.fetch(A, 503).text
    up.cron()  # the wish stands
    assert up.fetch(A).content == OLD


def test_a_strangers_request_spends_no_login(github, mirror, token_file):
    github.token = "hush"
    github.release("v1", {"a.html": OLD, "b.zip": NEW})
    up = mirror(github, "--api-token-file", token_file, "--assets", "*.zip")
    assert up.fetch("releases/download/v1/b.zip").content == NEW
    github.requests.clear()
    up.download(A, 502)
    assert github.requests
    assert {request.token for request in github.requests} == {None}


def test_assets_ahead_spare_the_rate_limit(github, mirror, token_file):
    github.release("v1", {"a.zip": b"1", "a.exe": b"2"})
    github.release("v2", {"a.zip": b"3", "a.exe": b"4", "debug.zip": b"5"})
    up = mirror(github, "--api-token-file", token_file, "--assets", "*.zip v2/*.exe !debug*")
    assert sorted(github.files[request.path] for request in github.downloads) == [b"1", b"3", b"4"]
    assert not [request for request in github.requests if "/assets/" in request.path]
    assert up.state["assets_held"] == 3


def test_a_failed_fetch_ahead_is_tried_again_later(github, mirror):
    github.release("v1", {"a.html": OLD})
    github.before = lambda request: request.path in github.files and Reply({}, 503)
    up = mirror(github, "--assets", "*")
    doctor = up.forge.run("doctor", "--quick", up.name)
    assert "assets that could not be fetched: 1; cannot fetch v1/a.html" in doctor
    github.before = lambda request: None
    up.forge.sql("UPDATE mirrors SET next_sync_at = 1 WHERE id = ?", up.id)
    up.cron()  # a scheduled sync, which leaves the back-off alone
    assert len(github.downloads) == 1
    up.forge.sql("UPDATE asset_fetches SET ahead_at = 1 WHERE mirror_id = ?", up.id)
    up.cron()
    assert up.fetch(A).content == OLD


def test_a_private_mirror_fetches_with_its_token_and_hides_its_assets(github, mirror, token_file):
    github.token = "hush"
    github.release("v1", {"a.html": OLD})
    up = mirror(github, "--api-token-file", token_file, "--private")
    auth = "", up.forge.run("token", "create", "reader", "--mirror", up.name).strip()
    up.fetch(A, 404)
    assert not up.wishes()
    answer = up.download(A, auth=auth)
    assert (answer.content, answer.headers["Cache-Control"]) == (OLD, "private, no-store")
    for path in (A, f"{A}?sha256={sha256(OLD)}", "-/releases", "-/assets/1/a.html"):
        up.fetch(path, 404)


def test_a_lost_file_is_fetched_again(github, mirror):
    content = b"only here"
    github.release("v1", {"a.html": content})
    up = mirror(github, "--assets", "*")
    [file] = up.forge.data.glob(f"*/*/{sha256(content)}")
    file.write_bytes(b"only hare")
    assert "the asset v1/a.html, is damaged" in up.forge.attempt("doctor", up.name).output
    assert up.download(A).content == content
    up.forge.run("doctor", up.name)


def test_with_releases_off_only_held_assets_are_served(github, mirror):
    github.release("v1", {"a.html": OLD, "b": NEW})
    up = mirror(github, "--assets", "a.html")
    up.forge.run("edit", up.name, "--no-releases")
    assert up.fetch(A).content == OLD
    up.fetch("releases/download/v1/b", 404)


def test_the_first_request_is_charged_and_a_pin_waits_for_nothing(forge, upstream, github):
    github.release("v1", {"a": OLD, "b": NEW, "c": b"c"})
    forge.run("add", upstream, "--name", "acme/widgets", *github.options, "--assets", "a")
    url = f"{github.url}/acme/widgets/releases/download/v1"
    forge.run("edit", "acme/widgets", "--upstream", f"{github.url}/acme/widgets", *github.options)
    github.requests.clear()
    forge.run("pin", f"{url}/a", hashlib.sha512(OLD).hexdigest())
    assert not github.requests
    forge.fail("pin", "--check", f"{url}/b", sha256(NEW))
    assert not forge.sql("SELECT 1 FROM asset_fetches")

    with forge.serve(FORGE_RATE_LIMIT="1/1h") as server, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(server.fetch, "/acme/widgets/releases/download/v1/b", 503)
        wait_until(lambda: forge.sql("SELECT 1 FROM asset_fetches"))
        server.fetch("/acme/widgets/releases/download/v1/c", 429)
        server.fetch("/acme/widgets/releases/download/v1/a")
        forge.sql("UPDATE asset_fetches SET wait_until = 1")
        waiting.result()
        server.fetch("/acme/widgets/releases/download/v1/b", 503)


def test_gitlabs_addresses(gitlab, mirror):
    gitlab.release("rel/downloads/1")
    gitlab.link("rel/downloads/1", "W", gitlab.package("w/1/w 1.zip", OLD), "bin/w 1.zip")
    upload = gitlab.upload("u.txt", NEW)
    gitlab.link("rel/downloads/1", "U", upload)
    up = mirror(gitlab)
    api, tag = f"/api/v4/projects/{up.name.replace('/', '%2F')}", "rel%2Fdownloads%2F1"
    for path in (
        f"-/releases/{tag}/downloads/bin/w 1.zip",
        "-/releases/permalink/latest/downloads/bin/w 1.zip",
        f"{api}/releases/{tag}/downloads/bin/w 1.zip",
        f"{api}/releases/permalink/latest/downloads/bin%2Fw 1.zip",
        f"{api}/packages/generic/w/1/w 1.zip",
        f"/api/v4/projects/{gitlab.project_id}/packages/generic/w/1/w%201%2Ezip",
    ):
        assert up.download(path).content == OLD
        up.fetch(f"{path}x", 404)
    place = upload[upload.index("uploads/") :]
    for path in (place, upload.removeprefix(gitlab.url), f"{api}/{place}"):
        assert up.download(path).content == NEW
    assert len(gitlab.downloads) == 2

    gitlab.releases["rel/downloads/1"]["assets"]["links"][0]["url"] = gitlab.package("w/2/w", b"2")
    up.sync()
    assert up.fetch(f"-/releases/{tag}/downloads/bin/w 1.zip").content == OLD
    assert up.download(f"{api}/packages/generic/w/2/w").content == b"2"


def test_gitlabs_token_goes_only_to_the_projects_own_files(gitlab, mirror, token_file):
    gitlab.token = "hush"
    gitlab.release("v1")
    gitlab.link("v1", "upload", gitlab.upload("u", OLD), "upload")
    gitlab.link("v1", "package", gitlab.package("w/1/w", NEW), "package")
    gitlab.link("v1", "theirs", gitlab.package("x/1/x", b"secret", project=99), "theirs")
    gitlab.link("v1", "page", f"{gitlab.url}/acme/widgets/-/jobs/1/artifacts/raw/a", "page")
    up = mirror(gitlab, "--api-token-file", token_file, "--assets", "*")
    assert up.fetch("-/releases/v1/downloads/upload").content == OLD
    assert up.fetch("-/releases/v1/downloads/package").content == NEW
    assert [request.token for request in gitlab.requests if "/99/" in request.path] == [None]
    assert (up.state["assets_held"], up.state["assets_failing"]) == (2, 2)
    assert "leads to a web page" in up.state["asset_error"]


def test_a_link_does_not_lead_to_another_private_address(gitlab, github, mirror):
    github.files["/inside"] = b"not for visitors"
    gitlab.release("v1")
    gitlab.link("v1", "inside", f"{github.url}/inside", "inside")
    up = mirror(gitlab)
    up.download("-/releases/v1/downloads/inside", 502)
    assert "not a public address" in up.state["asset_error"]
    assert not github.requests
