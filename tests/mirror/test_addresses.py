import runpy
from pathlib import Path

import pytest

from forge.base.errors import InvalidInputError
from forge.base.text import to_bytes
from forge.mirror.names import TakenNames, clean_name
from forge.records.addresses import split_address
from forge.records.mirrors import MirrorOptions
from forge.upstreams.address import parse_upstream
from forge.upstreams.api import find_api
from tests.support.hosts import http_host
from tests.support.repos import Repo

ZLIB = "https://github.com/madler/zlib"


@pytest.mark.parametrize(
    ("typed", "url", "name"),
    [
        *(
            (typed, ZLIB, "madler/zlib")
            for typed in (
                ZLIB,
                f"  {ZLIB}/ \n",
                f"<{ZLIB}>",
                f"git clone {ZLIB}",
                f"git clone --depth 1 {ZLIB} folder",
                f"git+{ZLIB}",
                "github.com/madler/zlib",
                "HTTPS://GitHub.com//madler/zlib",
                f"{ZLIB}?tab=readme-ov-file#zlib",
                f"{ZLIB}/tree/develop/contrib",
                f"{ZLIB}/blob/develop/README",
                f"{ZLIB}/pull/12/files",
                f"{ZLIB}/archive/refs/tags/v1.3.1.tar.gz",
                f"{ZLIB}/src/branch/main",
                "https://user:secret@github.com/madler/zlib",
            )
        ),
        (f"{ZLIB}.git/", f"{ZLIB}.git", "madler/zlib"),
        ("https://h.example/a/b/c/-/tree/main", "https://h.example/a/b/c", "a/b/c"),
        ("https://h.example/pub/r.git/log/?h=x", "https://h.example/pub/r.git", "pub/r"),
        ("https://h.example/owner/tree", "https://h.example/owner/tree", "owner/tree"),
        ("https://git.sr.ht/~who/what", "https://git.sr.ht/~who/what", "~who/what"),
        ("git@github.com:madler/zlib.git/", "git@github.com:madler/zlib.git", "madler/zlib"),
        ("host:~/r.git", "host:~/r.git", "r"),
        ("ssh://git@h.example:22/a/b.git", "ssh://git@h.example:22/a/b.git", "a/b"),
        (
            "https://h.example/My Project/_git/r",
            "https://h.example/My%20Project/_git/r",
            "My-Project/_git/r",
        ),
        (
            'git clone "https://h.example/My Project/r"',
            "https://h.example/My%20Project/r",
            "My-Project/r",
        ),
        ("git://h.example/a/", "git://h.example/a", "a"),
        ("/no/such/my project/.git", "/no/such/my project/.git", "my-project"),
        ("file:///no/such/a%20b.git/", "file:///no/such/a%20b.git", "a-b"),
    ],
)
def test_addresses_as_people_paste_them(typed, url, name):
    upstream = parse_upstream(typed)
    assert (upstream.url, upstream.default_name) == (url, name)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (" ", "empty"),
        ("ftp://h.example/r", "ftp:// is not supported"),
        ("ext::some-helper", "neither a URL"),
        ("https:///r", "no valid host"),
        ("ssh://-x/r", "no valid host"),
        ("https://u:SECRET/x@h.example/r", "host or port is not valid"),
        ("ssh://u:SECRET@h.example/r", "takes no password"),
        ("u:SECRET@h.example/r", "neither a URL"),
        ("https://h.example/a\nb", "control character"),
        ("https://h.example/" + "a" * 2000, "over 2000"),
        ("localhost:8080/a/b", "may name a port"),
    ],
    ids=range(11),
)
def test_a_bad_address_is_refused_without_being_echoed(typed, cause):
    with pytest.raises(InvalidInputError, match=cause) as caught:
        parse_upstream(typed)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    "name",
    [
        *("", "..", "../x", "/etc/x", "a//b", "a/./b", "a/-/b", "-", "api/v4", "API", "robots.txt"),
        *("a.git/b", "a b", "a\\b", "a%2Fb", "a\0", "a／b", "a" * 201, "/".join("a" * 21)),
    ],
    ids=lambda name: ascii(name)[:20],
)
def test_unusable_names_are_refused(name):
    with pytest.raises(InvalidInputError, match="cannot be a mirror's name"):
        clean_name(name)


def test_names_are_tidied():
    typed = (" a/b.git/ ", "org/.github", "项目/文档", "gtk+")
    assert list(map(clean_name, typed)) == ["a/b", "org/.github", "项目/文档", "gtk+"]


@pytest.mark.parametrize(
    ("new", "existing"), [("A/B", "a/b"), ("a/b/archive", "a/b"), ("a", "a/Tree/x")]
)
def test_names_whose_urls_would_clash_are_refused(new, existing):
    with pytest.raises(InvalidInputError, match=existing):
        TakenNames(["other", existing]).take(new)


PARTS = {
    f"{ZLIB}.git": ("https", "github.com", "madler/zlib", ZLIB),
    "https://H.example:443/A/b%20c": (
        "https",
        "h.example",
        "A/b c",
        "https://H.example:443/A/b%20c",
    ),
    "http://[::1]:8080/r": ("http", "[::1]:8080", "r", "http://[::1]:8080/r"),
    "git@github.com:madler/zlib.git": ("ssh", "github.com", "madler/zlib", ZLIB),
    "ssh://git@github.com:2222/madler/zlib": ("ssh", "github.com:2222", "madler/zlib", ZLIB),
    "git://github.com/madler/zlib": ("git", "github.com", "madler/zlib", ZLIB),
    "host:~/r.git": ("ssh", "host", "~/r", None),
    "/srv/a:b/Straße/.git": ("folder", "", "srv/a:b/Straße", None),
    "file:///srv/caf%E9.git": ("folder", "", "srv/caf\udce9", None),
    "https://h.example/" + "长" * 900: (
        "https",
        "h.example",
        "长" * 900,
        "https://h.example/" + "长" * 900,
    ),
}


@pytest.mark.parametrize("url", PARTS, ids=range(len(PARTS)))
def test_the_parts_of_an_address_which_the_migration_finds_too(url):
    address = split_address(url)
    assert (address.kind, address.host, address.path, address.home) == PARTS[url]
    [migration] = Path(__file__).parents[2].glob("migrations/versions/0004_*.py")
    stored = runpy.run_path(str(migration))["parts_of"](to_bytes(url))
    assert [*stored.values()] == [address.kind, address.host, to_bytes(address.path), address.key]


@pytest.mark.parametrize(
    ("given", "root"),
    [
        (None, "https://ghe.example.org/api/v3"),
        ("https://ghe.example.org", "https://ghe.example.org/api/v3"),
        ("https://ghe.example.org/api/v3", "https://ghe.example.org/api/v3"),
        ("https://api.ghe.example.org", "https://api.ghe.example.org"),
        ("https://www.github.com", "https://api.github.com"),
    ],
)
def test_where_githubs_api_is(given, root):
    upstream = split_address("git@ghe.example.org:team/app.git")
    options = MirrorOptions(upstream, pulls=True, api="github", api_url=given)
    assert find_api(options, "other").url == f"{root}/repos/team/app"


def test_an_address_with_a_space_is_mirrored_once(forge, tmp_path):
    (tmp_path / "My Project").mkdir()
    Repo(tmp_path / "My Project" / "app.git").commit()
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/My Project/app.git")
        (tmp_path / "list").write_text(f"{host.url}/My%20Project/app/")
        assert forge.run("add", "--from", tmp_path / "list") == ""
    assert list(forge.mirrors()) == ["My-Project/app"]
