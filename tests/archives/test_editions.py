"""GitHub's other spellings of an address, and `?sha256=` for what an address once gave."""

import hashlib
import io
import tarfile
import zipfile

import pytest

from tests.support.repos import Repo
from tests.support.unpack import files_of


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def top_folder(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return archive.getnames()[0]


@pytest.fixture(scope="module")
def spelled(tmp_path_factory, shared):
    repo = Repo(tmp_path_factory.mktemp("spelled") / "up.git")
    first = repo.commit(files={"f": "first", "文.txt": ""})
    main = repo.commit(files={"f": "main"})
    tags = ("v1.0", "@scope/cli@1.2.3", "a=b,c(1)", "ünï+1", "HEAD")
    heads = ("HEAD", "release/7", "tags", "bad\udce9")
    repo.set_many(
        {f"refs/tags/{n}": first for n in tags} | {f"refs/heads/{n}": first for n in heads}
    )
    shared.run("add", repo, "--name", "spelled/up")
    repo.first, repo.main = first, main
    return repo


@pytest.mark.parametrize(
    ("address", "folder", "text"),
    [
        ("archive/@scope/cli@1.2.3.tar.gz", "up--scope-cli-1.2.3", "first"),
        ("archive/refs/tags/a=b,c(1).tar.gz", "up-a-b-c-1-", "first"),
        ("archive/ünï+1.tar.gz", "up-ünï-1", "first"),
        ("archive/tags/v1.0.tar.gz", "up-tags-v1.0", "first"),
        ("archive/tags/v1.0/any.tar.gz", "up-tags-v1.0", "first"),
        ("archive/heads/release/7.tar.gz", "up-heads-release-7", "first"),
        ("archive/tags/other.tar.gz", "up-tags", "first"),
        ("archive/master.tar.gz", "up-main", "main"),
        ("archive/refs/heads/master.tar.gz", "up-main", "main"),
        ("archive/HEAD.tar.gz", "up-{main}", "main"),
        ("archive/refs/heads/HEAD.tar.gz", "up-HEAD", "first"),
        ("-/archive/HEAD/up-HEAD.tar.gz", "up-HEAD", "main"),
        ("tarball", "spelled-up-{main:.7}", "main"),
        ("tarball/master", "spelled-up-{main:.7}", "main"),
        ("tar.gz/refs/tags/v1.0", "up-1.0", "first"),
        ("legacy.tar.gz/v1.0", "spelled-up-{first:.7}", "first"),
    ],
)
def test_the_folder_and_commit_of_an_address(server, spelled, address, folder, text):
    content = server.fetch(f"/spelled/up/{address}").content
    assert top_folder(content) == folder.format(**vars(spelled))
    assert files_of(content)["f"] == ("file", text.encode())


@pytest.mark.parametrize(
    "address", ["archive/tags/v1.0/a/b.zip", "archive/heads/v1.0.zip", "-/archive/master.zip"]
)
def test_spellings_that_the_hosts_do_not_know(server, spelled, address):
    server.fetch(f"/spelled/up/{address}", 404)


def test_a_branch_has_githubs_bytes_at_githubs_addresses(server, spelled):
    arguments = ("archive", "--format=zip", "--prefix=up-release-7/", "release/7")
    expected = spelled.output(*arguments, TZ="America/Los_Angeles")
    for address in ("archive/release/7.zip", "zip/refs/heads/release/7"):
        assert server.fetch(f"/spelled/up/{address}").content == expected
    assert server.fetch("/spelled/up/-/archive/release/7/up-release-7.zip").content != expected


@pytest.mark.parametrize("address", ["archive/bad%E9.zip", "-/archive/bad%E9/up-bad%E9.zip"])
def test_a_branchs_bad_name_garbles_no_file_name(server, spelled, address):
    names = zipfile.ZipFile(io.BytesIO(server.fetch(f"/spelled/up/{address}").content)).namelist()
    assert "up-bad\ufffd/文.txt" in names


ADDRESSES = [
    "archive/rel/v1.tar.gz",
    "archive/tags/rel/v1/any.zip",
    "-/archive/rel/v1/up-rel-v1.tar.bz2",
    "-/archive/rel/v1.tar?path=f",
    "zipball/refs/tags/rel/v1",
    "archive/topic.zip",
    "-/archive/topic/up-topic.tar.gz",
    "tarball/topic",
]


@pytest.mark.parametrize("attributes", ["", "f export-subst"], ids=["built again", "kept"])
def test_what_an_address_gave_stays_under_its_checksum(forge, upstream, attributes):
    def move():
        tip = upstream.commit(
            "topic", {".gitattributes": attributes, "f": f"$Format:%D$ {len(given)}"}
        )
        upstream.git("tag", "-f", "-m", "A release", "rel/v1", tip)

    given, urls = [], [f"/up/{each}" for each in ADDRESSES]
    urls.append("/api/v4/projects/up/repository/archive.zip?sha=rel/v1")
    move()
    upstream.git("tag", "other", "topic")
    forge.run("add", upstream)
    with forge.serve() as server:

        def by_checksum(url, content, status=200):
            return server.fetch(
                f"{url}{'&' if '?' in url else '?'}sha256={sha256(content)}", status
            )

        def linked(url, status):
            links = server.page(url, status).select("#earlier-archives a.ref")
            return {server.fetch(link["href"]).content for link in links}

        given.append([server.fetch(url).content for url in urls])
        move()
        forge.run("sync")
        given.append([server.fetch(url).content for url in urls])
        assert set(given[0]).isdisjoint(given[1])
        whole_tags = [{each[n] for n in (0, 1, 2, 4, 8)} for each in given]
        assert linked("/up/-/tags/rel/v1", 200) == whole_tags[0]
        upstream.set_many({"refs/tags/rel/v1": None, "refs/heads/topic": None})
        forge.run("sync")
        forge.delete_cache()
        if attributes:  # a fast archive is never kept, and this one has lost a ref that it named
            for contents in given:
                by_checksum(urls[6], contents[6], 404)
            urls[6], given[0][6], given[1][6] = urls[5], given[0][5], given[1][5]
        for contents in given:
            assert [
                by_checksum(*pair).content for pair in zip(urls, contents, strict=True)
            ] == contents
        for url in ("/up/-/tags/rel/v1", urls[0]):
            assert linked(url, 404) == whole_tags[0] | whole_tags[1]
        by_checksum(urls[0], given[0][1], 404)
        by_checksum("/up/archive/other.tar.gz", given[0][0], 404)
        by_checksum("/up/zipball/other", given[0][4], 404)
        by_checksum("/up/tarball/never", given[0][7], 404)
    assert "CHECKSUM CHANGED" not in server.log.read_text()


def test_a_checksum_on_an_archive_that_was_never_built(server, publish, upstream):
    upstream.git("tag", "v1")
    url = f"/{publish(upstream)}/archive/v1.tar"
    content = upstream.output("archive", "--prefix=up-1/", "v1")
    assert "no file with the SHA-256" in server.fetch(f"{url}?sha256={'0' * 64}", 404).text
    server.fetch(f"{url}?sha256=123", 400)
    url += f"?sha256={sha256(content).upper()}"
    assert server.fetch(url).content == content
    assert server.fetch(url, 206, headers={"Range": "bytes=9-"}).content == content[9:]


def test_bytes_that_format_3_served_under_another_folder(server, publish, shared, upstream):
    tip = upstream.git("rev-parse", "main")
    upstream.git("tag", "a@1")
    name, content = publish(upstream), upstream.output("archive", "--prefix=up-a@1/", tip)
    key = sha256(f"{tip}\0up-a@1\0tar\0tar\0".encode())[:32]
    shared.sql(
        "INSERT INTO checksums (mirror_id, key, commit_id, file_name, first_sha256, first_built_at,"
        " sha256, size) SELECT id, ?1, ?2, ?3, ?4, 0, ?4, ?5 FROM mirrors WHERE name = ?6",
        *(key, tip, b"up-a@1.tar", sha256(content), len(content), name),
    )
    assert top_folder(server.fetch(f"/{name}/archive/a@1.tar").content) == "up-a-1"
    [link] = server.page(f"/{name}/-/tags/a@1").select("#earlier-archives a.ref")
    assert server.fetch(link["href"]).content == content
