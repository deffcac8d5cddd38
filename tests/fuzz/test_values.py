"""Settings and upstream addresses. Addresses are only parsed: nothing here opens a connection."""

import contextlib
from datetime import timedelta
from fractions import Fraction
from urllib.parse import quote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forge.base.errors import InvalidInputError
from forge.base.text import file_size
from forge.config import values
from forge.git.transport import Login
from forge.upstreams.address import parse_upstream
from tests.fuzz.strategies import examples, joined

AMOUNTS = st.builds("{}{}".format, st.integers(0, 9999), st.sampled_from(["", ".5", ".35", ".07"]))
SIZES = {"": 1, "B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "tb": 10**12}
SIZES |= {"K": 2**10, "KiB": 2**10, "m": 2**20, "GiB": 2**30, "T": 2**40}
TIMES = {"s": "seconds", "min": "minutes", "M": "minutes", "h": "hours", "Days": "days"}
SPACES = st.sampled_from(["", " ", "\t", "\u00a0"])


@examples(50)
@given(AMOUNTS, SPACES, st.sampled_from(sorted(SIZES)))
@example("2.01", "", "kB")
def test_a_size_is_exact(amount, space, unit):
    assert values.size(f"{space}{amount}{space}{unit}") == int(Fraction(amount) * SIZES[unit])


@examples(50)
@given(st.lists(st.tuples(AMOUNTS, st.sampled_from(sorted(TIMES))), max_size=3), SPACES)
@example([("4.35", "h")], "")
def test_a_duration_is_the_sum_of_its_parts(parts, space):
    total = sum((timedelta(**{TIMES[u]: float(n)}) for n, u in parts), timedelta(seconds=1))
    typed = space.join([*(f"{amount}{space}{unit}" for amount, unit in parts), "1s"])
    assert values.duration(typed) == total // timedelta(seconds=1)


PARSERS = {values.size: "{}", values.duration: "{}s", values.count: "{}", values.port: "{}"}
PARSERS[values.switch] = "{}"
TYPED = joined([*"019.-+e_ ,skhb٣²\n", "9" * 15, "9" * 5000, "inf", "nan", "on"], 5)


@examples(100)
@given(TYPED | st.integers() | st.floats() | st.booleans() | st.dates() | st.lists(st.integers()))
@example("1." + "9" * 5000)
def test_any_value_is_read_for_good_or_refused_with_what_was_expected(value):
    for parse, spelling in PARSERS.items():
        try:
            parsed = parse(value)
        except ValueError:
            with pytest.raises(ValueError, match=r"^expected "):
                parse(value)
        else:
            assert parsed >= 0
            assert parsed >= 10**15 or parse(spelling.format(parsed)) == parsed


HOSTS = st.sampled_from(["h.example", "H.Example:8443", "[2001:db8::1]:81", "例.example"])
SEGMENTS = joined([*"aZ0._~é", "%20"], 3).map("r{}x".format)
SECRETS = joined([*"a:@/#?%[] +é\\＠", "%41"], 4).map("SECRET{}".format)
PAGES = ["", "/", "?tab=x#y", "/-/tree/main/a", "/tree/main/tree", "/pull/1/files", "/tags"]


@examples(60)
@given(
    HOSTS,
    st.lists(SEGMENTS, min_size=2, max_size=4).map("/".join),
    st.none() | st.builds(Login, SECRETS, SECRETS),
    st.sampled_from(PAGES),
    st.sampled_from(["{}", " <{}>\n", "git clone --bare '{}' folder", "git+{}", "“{}”"]),
)
def test_a_pasted_address_falls_into_its_parts(host, path, login, page, wrapping):
    who = f"{quote(login.username, safe='')}:{quote(login.password, safe='')}@" if login else ""
    upstream = parse_upstream(wrapping.format(f"https://{who}{host}/{path}{page}"))
    assert upstream.url == f"https://{host.lower()}/{path}"
    assert upstream.url in upstream.candidates
    assert upstream.login == (login or Login())
    assert upstream.default_name == path.replace("%20", "-")


STARTS = ["https://", "ssh://", "git://", "file://", "git clone ", "git@", "~", "./", "-", ""]
PIECES = [*"/:@[]#?%.- \\é\udce9℀", "h.example", "a", "22", "%00", "%2D", "::1", ".git", "n" * 300]


@examples(120)
@given(st.sampled_from(STARTS), joined(PIECES, 7))
@example("file://", "/%00")
def test_any_address_is_refused_or_is_one_that_git_cannot_mistake(tmp_path_factory, start, rest):
    with contextlib.suppress(InvalidInputError):
        upstream = parse_upstream(start + rest, tmp_path_factory.getbasetemp())
        for url in (upstream.url, *upstream.candidates):
            assert not url.startswith("-")
            assert "\0" not in url
            # `NAME::ADDRESS` would make git run a program of that name.
            assert not url.partition(":")[2].startswith(":") or set(url.split(":")[0]) & set("/[")


@examples(100)
@given(st.sampled_from(["https://", "http://", "ssh://", "git://", ""]), SECRETS, SECRETS)
def test_a_password_typed_unescaped_reaches_no_address_and_no_message(scheme, before, after):
    try:
        upstream = parse_upstream(f"{scheme}user:{before}{after}@h.example/a/b")
    except InvalidInputError as error:
        shown = str(error)
    else:
        shown = f"{upstream.url} {upstream.candidates} {upstream.default_name}"
    assert "secret" not in shown.lower()


@pytest.mark.parametrize(
    ("size", "shown"),
    [(1023, "1023 B"), (2**20 - 52, "1023.9 KiB"), (2**20 - 1, "1.0 MiB"), (2**30 - 1, "1.0 GiB")],
)
def test_a_size_that_rounds_up_takes_the_next_unit(size, shown):
    assert file_size(size) == shown
