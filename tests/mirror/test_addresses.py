import pytest

from forge.base.errors import InvalidInputError
from forge.mirror.names import clean_name, refuse_collision
from forge.upstreams.address import parse_upstream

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
        refuse_collision(new, ["other", existing])
