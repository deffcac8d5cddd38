import pytest

from tests.support.repos import Repo

PLAIN = {"Accept-Encoding": "identity"}
HOME = "/zip/up"


@pytest.fixture(scope="module", autouse=True)
def tip(shared, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("zip") / "up.git")
    repo.commit()
    files = {"small": "text\n" * 999, "large": "text\n" * 300_000, "binary": b"\0" * 9999}
    tip = repo.commit(files=files, message="A long story\n" * 200)
    shared.run("add", repo, "--name", HOME[1:])
    return tip


@pytest.mark.parametrize(
    "url",
    [
        *(f"{HOME}/-/{path}" for path in ("raw/main/small", "raw/main/large", "commit/main.diff")),
        f"{HOME}/-/commits/main?format=atom",
        "/api/v4/projects/zip%2Fup/repository/commits",
        "/-/sign-in",
        "/-/static/forge.css",
    ],
)
def test_text_is_compressed_for_those_who_ask(server, url):
    packed, plain = server.fetch(url), server.fetch(url, headers=PLAIN)
    assert (packed.headers["Content-Encoding"], packed.content) == ("gzip", plain.content)
    assert packed.num_bytes_downloaded < len(plain.content) / 2
    assert "Content-Encoding" not in plain.headers
    assert all("Accept-Encoding" in each.headers["Vary"] for each in (packed, plain))
    assert (
        "Content-Encoding" not in server.get(url, headers={"Accept-Encoding": "gzip;q=0"}).headers
    )
    assert packed.headers["ETag"].startswith("W/")
    server.fetch(url, 304, headers={"If-None-Match": packed.headers["ETag"]})


def test_archives_binaries_and_ranges_stay_as_they_are(server):
    for path in ("archive/main.tar", "archive/main.tar.gz", "-/raw/main/binary"):
        assert "Content-Encoding" not in server.fetch(f"{HOME}/{path}").headers
    for name in ("small", "large"):
        part = server.fetch(f"{HOME}/-/raw/main/{name}", 206, headers={"Range": "bytes=1-2000"})
        assert part.num_bytes_downloaded == 2000


def test_a_changed_page_is_sent_again(shared, server, publish, upstream):
    name = publish(upstream)
    url = f"/api/v4/projects/{name.replace('/', '%2F')}/repository/branches"
    condition = {"If-None-Match": server.fetch(url).headers["ETag"]}
    server.fetch(url, 304, headers=condition)
    upstream.commit()
    shared.run("sync", name)
    server.fetch(url, 200, headers=condition)


def test_only_what_cannot_change_is_cached_for_long(server, tip):
    def policy(path):
        return server.fetch(path).headers["Cache-Control"]

    assert policy(f"{HOME}/-/raw/{tip}/small") == "public, max-age=3600"
    assert policy(f"{HOME}/-/raw/main/small") == policy(f"{HOME}/-/branches") == "no-cache"
    assert policy("/-/healthz") == policy("/-/metrics") == "no-store"
