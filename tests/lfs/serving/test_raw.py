import hashlib
import threading

import httpx
import pytest

from tests.lfs.serving.game import FILES, MODEL, OLD_MODEL, make_game
from tests.support.lfs_host import oid_of, pointer_text

POINTER = pointer_text(MODEL).encode()
API_FILE = "/api/v4/projects/team%2Fgame/repository/files/model.big/raw"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/team/game/-/raw/main/model.big", MODEL),
        ("/team/game/raw/refs/heads/main/model.big", MODEL),
        ("/team/game/blob/main/model.big?raw=true", MODEL),
        ("/media.githubusercontent.com/media/acme/game/main/model.big", MODEL),
        (f"{API_FILE}?lfs=true", MODEL),
        (API_FILE, POINTER),
        ("/raw.githubusercontent.com/acme/game/main/model.big", POINTER),
        ("/raw.github.com/acme/game/main/model.big", POINTER),
        ("/github.com/acme/plain/raw/main/model.big", POINTER),
        ("/team/game/raw/main/plain.txt", b"plain\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_address_gives_what_its_host_would(server, url, expected):
    assert server.fetch(url).content == expected
    assert server.head(url).headers["Content-Length"] == str(len(expected))


def test_the_media_host_never_gives_a_pointer(server):
    page = server.page("/media.githubusercontent.com/media/acme/plain/main/model.big", 404)
    assert "--lfs" in page.text


@pytest.mark.parametrize(
    ("path", "kind", "is_download"),
    [
        ("model.big", "application/octet-stream", True),
        ("logo.png", "image/png", False),
        ("icon.svg", "image/svg+xml", True),
        ("page.html", "text/plain; charset=utf-8", False),
    ],
)
def test_content_is_sent_like_any_raw_file(server, path, kind, is_download):
    url, content = f"/team/game/-/raw/main/{path}", FILES[path]
    headers = server.fetch(url).headers
    assert (headers["Content-Type"], "Content-Disposition" in headers) == (kind, is_download)
    assert "sandbox" in headers["Content-Security-Policy"]
    assert headers["ETag"] == f'"{oid_of(content)}"'
    server.fetch(url, 304, headers={"If-None-Match": headers["ETag"]})
    assert server.fetch(url, 206, headers={"Range": "bytes=2-9"}).content == content[2:10]


def test_a_private_mirrors_content_needs_the_token(site, server):
    server.fetch(url := "/corp/game/raw/main/model.big", 404)
    response = server.fetch(url, headers={"Private-Token": site.token})
    assert (response.content, response.headers["Cache-Control"]) == (MODEL, "private, no-store")


def test_a_checksum_chooses_between_the_content_and_the_pointer(server):
    url = "/github.com/acme/game/raw/main/model.big?sha256="
    for content in (MODEL, POINTER):
        assert server.fetch(url + oid_of(content)).content == content
    server.fetch(url + oid_of(OLD_MODEL), 404)
    server.fetch(f"/raw.githubusercontent.com/acme/game/main/model.big?sha256={oid_of(MODEL)}", 404)


def test_no_client_joins_the_pointer_and_the_content(site, server):
    path = f"raw/{site.repo.git('rev-parse', 'main')}/model.big"
    with_lfs, without = f"/team/game/{path}", f"/github.com/acme/plain/{path}"
    after_pointer, later = {"Range": f"bytes={len(POINTER)}-"}, {"Range": "bytes=5000-"}
    server.fetch(with_lfs, 412, headers=after_pointer)
    assert server.fetch(with_lfs, 206, headers=later).content == MODEL[5000:]
    server.fetch(without, 416, headers=after_pointer)
    server.fetch(without, 412, headers=later)
    pointers_tag = server.fetch(without).headers["ETag"]
    headers = after_pointer | {"If-Range": pointers_tag, "If-None-Match": pointers_tag}
    assert server.fetch(with_lfs, headers=headers).content == MODEL


def test_only_a_get_of_an_older_file_asks_the_upstream(forge, host):
    old = make_game(host).git("rev-parse", "main^")
    forge.run("add", f"{host.url}/team/game.git", "--lfs")
    url, batches = f"/team/game/raw/{old}/model.big", len(host.batches)
    with forge.serve(sync=True) as server:
        assert server.head(url).headers["Content-Length"] == str(len(OLD_MODEL))
        assert "has not been fetched" in server.page(f"/team/game/-/blob/{old}/model.big").text
        assert not forge.sql("SELECT oid FROM lfs_fetches WHERE wished_at IS NOT NULL")
        assert len(host.batches) == batches
        assert server.fetch(url).content == OLD_MODEL
        image = server.fetch(f"/team/game/raw/{old}/logo.png?sha256={oid_of(bytes(1))}")
        assert (image.content, image.headers["Content-Type"]) == (bytes(1), "image/png")


def test_pins_of_the_pointer_and_of_the_content_outlast_the_option(forge, host, monkeypatch):
    make_game(host)
    monkeypatch.setenv("https_proxy", host.url)  # so that a failing pin cannot reach GitHub
    forge.run("add", f"{host.url}/team/game.git", "--name", "github.com/acme/game")
    expected = {
        "github.com/acme/game/raw/refs/heads/main/model.big": POINTER,
        "raw.githubusercontent.com/acme/game/main/model.big": POINTER,
    }
    for url, content in expected.items():
        forge.run("pin", url, oid_of(content))
    forge.run("edit", "github.com/acme/game", "--lfs")
    forge.run("sync", "github.com/acme/game")
    host.stop()
    later = {
        "github.com/acme/game/raw/main/model.big": MODEL,
        "github.com/acme/game/raw/HEAD/model.big": POINTER,
        "media.githubusercontent.com/media/acme/game/main/logo.png": FILES["logo.png"],
    }
    for url, content in later.items():
        forge.run("pin", url, hashlib.sha512(content).hexdigest())
    with forge.serve() as server:
        for option in ("--lfs", "--no-lfs"):
            forge.run("edit", "github.com/acme/game", option)
            for url, content in (expected | later).items():
                assert server.fetch(f"/{url}").content == content, url


@pytest.mark.parametrize("is_spoiled", [False, True])
def test_a_download_follows_the_fetch_and_ends_well_only_if_that_does(forge, host, is_spoiled):
    old, oid = make_game(host).git("rev-parse", "main^"), oid_of(OLD_MODEL)
    forge.run("add", f"{host.url}/team/game.git", "--lfs")
    if is_spoiled:
        host.object_path("team/game", oid).write_bytes(OLD_MODEL[:-1] + b"?")
    # The upstream sends half, and the rest only once the client has its answer's headers.
    has_begun, host.cuts = threading.Event(), [len(OLD_MODEL) // 2]
    host.before_download = lambda _: host.cuts or has_begun.wait(60)
    url = f"/team/game/raw/{old}/model.big"
    with forge.serve(sync=True) as server, server.stream("GET", url) as response:
        has_begun.set()
        assert (response.status_code, "ETag" in response.headers) == (200, False)
        if is_spoiled:
            with pytest.raises(httpx.TransportError):
                response.read()
            server.fetch(url, 412, headers={"Range": "bytes=5000-"})
        else:
            assert response.read() == OLD_MODEL


def test_a_damaged_object_is_fetched_again(forge, host):
    make_game(host)
    forge.run("add", f"{host.url}/team/game.git", "--lfs")
    [kept] = forge.files_holding("def train")
    kept.unlink()
    with forge.serve(sync=True) as server:
        assert "fetches it" in server.page("/team/game/-/blob/main/train.py").text
        assert server.fetch("/team/game/raw/main/train.py").content == FILES["train.py"]
