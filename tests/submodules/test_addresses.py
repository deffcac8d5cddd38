"""The parser and the judge of the addresses in `.gitmodules`, as functions."""

import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forge.records.addresses import Address, AddressKind, split_address
from forge.records.submodules import GapReason
from forge.upstreams.strangers import ForbiddenAddressError
from forge.upstreams.submodules import judge, parse_git_address
from tests.support.effort import scaled

WEB, SCP = "https://example.org/o/r.git", "git@example.org:o/r.git"


def verdict(text, parent):
    upstream = split_address(parent)
    found = judge(parse_git_address(text, upstream), upstream)
    return found.url if isinstance(found, Address) else found


@pytest.mark.parametrize(
    ("text", "parent", "expected"),
    [
        ("../s.git", WEB, "https://example.org/o/s.git"),
        ("../../p/s/", WEB, "https://example.org/p/s"),
        ("./s", "https://example.org/o/r", "https://example.org/o/r/s"),
        ("../s", SCP, "git@example.org:o/s"),
        ("../s", "me@example.org:/srv/r", "me@example.org:/srv/s"),
        ("../s", "ssh://me@example.org:2222/o/r", "ssh://me@example.org:2222/o/s"),
        ("../s", "git://example.org/o/r", "git://example.org/o/s"),
        ("git@example.org:o/s.git", WEB, "https://example.org/o/s.git"),
        ("example.org:o/s", WEB, "https://example.org/o/s"),
        ("git://example.org/o/s", WEB, "https://example.org/o/s"),
        ("http://EXAMPLE.org:6379/o/s", WEB, "https://example.org/o/s"),
        ("ssh://root@example.org:22/o/s", "http://example.org:81/r", "http://example.org:81/o/s"),
        ("https://me:secret@example.org/o/s", WEB, "https://example.org/o/s"),
        ("https://example.org/o/s", SCP, "git@example.org:o/s"),
        ("root@example.org:o/s", SCP, "git@example.org:o/s"),
        ("https://example.org/~me/c++", WEB, "https://example.org/~me/c++"),
        ("https://example.org/My%20Team/库", WEB, "https://example.org/My%20Team/%E5%BA%93"),
        ("https://[::1]/o/s", "git@[::1]:o/r", "git@[::1]:o/s"),
        ("https://www.github.com/o/s", "https://github.com/o/r", "https://github.com/o/s"),
        (
            "https://github.com/o/s",
            "ssh://git@ssh.github.com:443/r",
            "ssh://git@ssh.github.com:443/o/s",
        ),
        ("https://example.com/o/s", WEB, GapReason.OTHER_HOST),
        ("https://example.org.example.com/o/s", WEB, GapReason.OTHER_HOST),
        ("https://example.org@example.com/o/s", WEB, GapReason.OTHER_HOST),
        ("https://www.example.org/o/s", WEB, GapReason.OTHER_HOST),
        ("http://127.0.0.1/o/s", WEB, GapReason.OTHER_HOST),
        ("https://example.org/o/s", "/srv/r", GapReason.FOLDER),
    ],
)
def test_only_the_path_is_the_strangers(text, parent, expected):
    assert verdict(text, parent) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "s", "/srv/s", "~/s", "C:\\s", "file:///srv/s", "file:/srv/s", "FILE://h/s"),
        *("ext::sh -c id", "fd::3", "hg::https://example.org/s", "ftp://example.org/s"),
        *("-u:s", "--upload-pack=x", "-oProxyCommand=x@example.org:s", "ssh://-oX/s", "h:-s"),
        *("../../../s", "../s/../../t", "../.", "./..", "../%2e%2e/s", "../%252e%252e/s"),
        *("https://example.org", "https://example.org/", "https:///s", "https://example.org:0/s"),
        *("https://example.org:65536/s", "https://example.org/a//b", "https://example.org/-/s"),
        *("https://example.org\\@example.com/s", "https://example.com#@example.org/s"),
        *("../s?x=1", "../s#x", "../s\n", "../s%0a", "../s%00", "../s%ff", "../\udcff", "../s\\t"),
        *("../$(id)", "../`id`", "../s;id", "../s'", "../a:b", "../a@b", "../" + "s" * 2000),
    ],
)
def test_what_could_mean_anything_else_is_refused(text):
    for parent in (WEB, SCP):
        with pytest.raises(ForbiddenAddressError):
            verdict(text, parent)


def test_nothing_is_relative_to_a_folder():
    with pytest.raises(ForbiddenAddressError):
        verdict("../example.org:s", "/srv/r")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://token@example.com/o/s", "https://example.com/o/s"),
        ("git@example.com:o/s.git", "git@example.com:o/s.git"),
        ("ssh://git@example.com:2222/o/s", "ssh://git@example.com:2222/o/s"),
        ("me@example.com:/srv/s", "ssh://example.com/srv/s"),
    ],
)
def test_the_address_to_show_has_no_login(text, shown):
    assert parse_git_address(text, split_address(WEB)).url == shown


_STARTS = ("", "../", "./", "https://example.org/", "ssh://git@example.org/", "git@example.org:")
_PIECES = (*"/.:@-%\\ ?#~'\n[]", "..", "%2e", "%2F", "s", "example.org", "file", "//", ".git")


@settings(max_examples=scaled(200, 10_000))
@given(st.sampled_from(_STARTS), st.lists(st.sampled_from(_PIECES), max_size=6), st.booleans())
def test_whatever_is_accepted_stays_on_the_upstreams_origin(start, pieces, is_web):
    upstream = split_address(WEB if is_web else SCP)
    try:
        address = parse_git_address(start + "".join(pieces), upstream)
    except ForbiddenAddressError:
        return
    assert split_address(address.url).kind is not AddressKind.FOLDER
    assert not address.url.startswith("-")
    assert shlex.split(shlex.quote(address.url)) == [address.url]
    if isinstance(found := judge(address, upstream), Address):
        assert found.origin == upstream.origin
        assert not re.search(r"(^|/)(-|\.\.?(/|$))|[@:\\\n'%?#]", found.path)
