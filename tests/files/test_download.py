"""A download is whole and right or is not kept, and goes only where it may."""

import hashlib
import ipaddress
import random
import tracemalloc
from dataclasses import replace

import pytest

from forge.base.errors import SyncError
from forge.config.settings import Settings
from forge.mirror import registry
from forge.mirror.downloading import Wanted, download
from forge.records.files import Digest
from forge.store.folder import open_store
from forge.upstreams.strangers import may_connect, parse_web_address
from tests.support.file_host import File, file_host
from tests.support.repos import Repo

CONTENT = random.Random(1).randbytes(300_000)
DIGEST = Digest("sha256", hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, module_forge):
    """The upstream's own host, and a stranger's."""
    root = tmp_path_factory.mktemp("hosts")
    Repo(root / "up.git").commit()
    with file_host(root) as own, file_host(root) as other:
        module_forge.run("add", f"http://ada:SECRET@{own.name}/up.git")
        yield own, other


@pytest.fixture
def own(hosts):
    for host in hosts:
        host.asked.clear()
    return hosts[0]


@pytest.fixture
def get(module_forge, own, request):
    """Serves a file at an address of this test's own, and downloads it."""
    path = f"/{hashlib.sha256(request.node.name.encode()).hexdigest()[:9]}"

    def get(file=None, settings=(), keep_in_memory=True, **wanted):
        own.files[path] = file or own.files[path]
        chosen = replace(Settings(module_forge.data, module_forge.database_url), **dict(settings))
        with open_store(chosen) as store:
            mirror, wanted = registry.find_mirror(store, "up"), Wanted(own.url + path, **wanted)
            with download(store, mirror, wanted, lambda _: None) as draft:
                content = draft.path.read_bytes() if keep_in_memory else draft.sha256
                draft.empty()
                return content

    get.path = path
    return get


def ranges(host):
    return [headers.get("Range") for _, headers in host.asked]


@pytest.mark.parametrize(
    ("file", "wanted", "expected"),
    [
        ({}, {}, [None, "bytes=1000-", "bytes=101000-"]),
        ({"has_etag": False}, {"digest": DIGEST}, [None, "bytes=1000-", "bytes=101000-"]),
        ({"has_etag": False}, {}, [None, None, None]),
        ({"has_ranges": False}, {}, [None, "bytes=1000-", "bytes=100000-"]),
    ],
    ids=[
        "by its ETag",
        "by its digest",
        "with nothing to vouch for it",
        "on a host without ranges",
    ],
)
def test_a_download_that_is_cut_goes_on(get, own, file, wanted, expected):
    assert get(File(CONTENT, cuts=[1000, 100_000], **file), **wanted) == CONTENT
    assert ranges(own) == expected


@pytest.mark.parametrize("has_etag", [True, False])
@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_later_run_goes_on_but_never_joins_two_files(get, own, has_etag, is_replaced):
    first = CONTENT[::-1] if is_replaced else CONTENT
    with pytest.raises(SyncError, match="cannot be reached"):
        get(File(first, cuts=[5000, 0], has_etag=has_etag), digest=DIGEST)
    own.asked.clear()
    assert get(File(CONTENT, has_etag=has_etag), digest=DIGEST) == CONTENT
    assert ranges(own) == ["bytes=5000-"] + [None] * (is_replaced and not has_etag)


@pytest.mark.parametrize(
    ("file", "wanted", "message"),
    [
        (File(b"other"), {"digest": DIGEST}, "other bytes, with SHA-256 d9298a10"),
        (File(b"other"), {"digest": Digest("sha512", "0" * 128)}, "other bytes, with SHA-512"),
        (File(b"other"), {"size": 6}, "5 bytes where 6 were expected"),
        (File(b"other", has_length=False), {"size": 4}, "more than the 4 bytes"),
        (File(b"gone", status=404), {}, "answered 404"),
        (File(CONTENT), {"settings": {"download_max_size": 9}}, "download_max_size"),
        (File(CONTENT, has_length=False), {"settings": {"download_max_size": 9}}, "larger than 9"),
        (File(redirect="file:///etc/passwd"), {}, "does not start with https://"),
        (File(redirect="http://ada:x@example.org/"), {}, "holds a login"),
        (File(redirect="?"), {}, "more than 10 times"),
    ],
)
def test_wrong_bytes_are_refused_and_leave_nothing(get, module_forge, file, wanted, message):
    with pytest.raises(SyncError, match=message):
        get(file, **wanted)
    assert list(module_forge.data.glob("files/*/*")) == []


def test_a_redirect_to_a_private_address_needs_the_operators_consent(get, hosts):
    own, other = hosts
    other.files["/signed?key=HIDDEN"] = File(CONTENT)
    with pytest.raises(SyncError, match=r"127\.0\.0\.1 is not a public address") as refusal:
        get(File(redirect=f"{other.url}/signed?key=HIDDEN"), with_login=True)
    assert (other.asked, "HIDDEN" in str(refusal.value)) == ([], False)
    allowed = {"allowed_networks": (ipaddress.ip_network("127.0.0.1/32"),)}
    assert get(settings=allowed, with_login=True) == CONTENT
    assert own.asked[-1][1]["Authorization"] == "Bearer SECRET"
    assert [headers["Authorization"] for _, headers in other.asked] == [None]


def test_a_proxy_does_not_open_the_way_to_a_private_address(get, hosts, monkeypatch):
    own, proxy = hosts
    proxy.files[own.url + get.path] = File(redirect=f"{proxy.url}/inner")
    proxy.files[f"{proxy.url}/inner"] = File(CONTENT)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(SyncError, match="is not a public address"):
        get(File())
    assert [path for path, _ in proxy.asked] == [own.url + get.path]


def test_a_login_is_sent_only_if_wanted_and_as_the_host_takes_it(get):
    with pytest.raises(SyncError, match="answered 401"):
        get(File(CONTENT, authorization="Basic YWRhOlNFQ1JFVA=="))
    assert get(with_login=True) == CONTENT


def test_memory_does_not_grow_with_the_file(get):
    file = File(bytes(48 * 2**20))
    tracemalloc.start()
    try:
        found = get(file, keep_in_memory=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == hashlib.sha256(file.content).hexdigest()
    assert peak < len(file.content) / 2


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.0.9"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1"),
        *("fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_addresses_that_are_not_public(address):
    assert not may_connect(address, ())
    assert may_connect(address, [ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0")])


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::808:808", "2606:50c0::1"]
)
def test_addresses_that_are_public(address):
    assert may_connect(address, ())


@pytest.mark.parametrize(
    "text",
    [
        *("/etc/passwd", "file:///etc", "ftp://a.org/x", "//a.org/x", "http:///x", "http://a:0/"),
        *("http://a.org/x/../y", "http://a.org/%2e%2E/y", "http://a.org\\@b.org/", "http://a b/"),
        *(
            "http://me@a.org/",
            "http://a.org/\r\nX: 1",
            "http://a.org:x/",
            "http://-a/",
            "http://[x",
        ),
        "http://a.org/" + "x" * 8000,
    ],
    ids=lambda text: repr(text[:30]),
)
def test_addresses_that_the_parser_refuses(text):
    with pytest.raises(SyncError, match="the address"):
        parse_web_address(text)


def test_the_parser_gives_one_spelling():
    base = parse_web_address("HTTPS://Bücher.example:443/a b/é?x=%2F#top")
    assert base.url == "https://xn--bcher-kva.example/a%20b/%C3%A9?x=%2F"
    assert parse_web_address("../c", base).url == "https://xn--bcher-kva.example/c"
