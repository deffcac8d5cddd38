"""Batches and downloads, from a server that works and from one that fails in each known way."""

import json
import random
import threading
import time

import pytest

from forge.base.errors import Cause, SyncError
from forge.git.http_settings import _matching
from forge.upstreams.lfs import actions, rounds
from forge.upstreams.lfs.errors import PausedError, QuotaError
from tests.support.hosts import closed_port
from tests.support.lfs_host import (
    SIGNATURE,
    SPENT_QUOTA,
    TICKET,
    TRACK_BIN,
    oid_of,
    pointer_text,
    pointer_to,
)

GAME = "team/game"


@pytest.fixture(autouse=True)
def _added(forge, host):
    forge.run("add", f"{host.url}/{GAME}.git", "--name", "game")


def several(host, count):
    return [host.add(GAME, b"object %d" % number) for number in range(count)]


def test_many_objects_come_in_batches_over_few_connections(host, fetch):
    before = len(host.connections)
    assert fetch(*several(host, 130)) == [None] * 130
    assert [len(batch) for batch in host.batches] == [100, 30]
    assert len(host.connections) - before <= rounds.AT_ONCE + 1


def test_small_objects_come_side_by_side(host, fetch):
    all_at_once = threading.Barrier(4, timeout=20)
    host.before_download = lambda _: all_at_once.wait()
    assert fetch(*several(host, 4)) == [None] * 4


def test_batches_stay_smaller_once_one_was_too_large(host, fetch):
    host.batch_limit = 3
    assert fetch(*several(host, 10)) == [None] * 10
    assert [len(batch) for batch in host.batches] == [10, 5, 2, 2, 2, 2, 2]
    host.batch_limit = 0
    with pytest.raises(SyncError, match="answered 413"):
        fetch(host.add(GAME, b"one"))


def test_each_object_fails_by_itself(forge, host, fetch):
    forge.configure('download_max_size = "1MiB"')
    good, removed, wrong, longer = (host.add(GAME, each) for each in (b"a", b"b", b"c", b"d"))
    host.object_errors[oid_of(b"b")] = 410, "Removed\nby the owner"
    host.wrong_bytes = {oid_of(b"c"): b"x", oid_of(b"d"): b"dd"}
    huge, misstated = pointer_to("f" * 64, 2**21), pointer_to(oid_of(b"a"), 2)
    errors = fetch(good, pointer_text(b"absent"), removed, wrong, longer, huge, misstated)
    assert errors[0] is None
    assert [error.cause for error in errors[1:]] == [Cause.MISSING] * 2 + [Cause.OTHER] * 4
    words = ("not exist", "410: Removed by", "other bytes", "more than", "download_max", "1 bytes")
    assert all(word in str(error) for word, error in zip(words, errors[1:], strict=True))
    assert "f" * 64 not in host.batches[0]
    assert not list((forge.data / "files/incoming").iterdir())


@pytest.mark.parametrize(
    "refusal",
    [SPENT_QUOTA, (403, "This repository is over its data quota."), (429, "Budget"), (509, "")],
)
def test_a_spent_quota_is_told_from_a_refused_login(host, fetch, pauses, refusal):
    host.refusal = refusal
    with pytest.raises(QuotaError, match=f"quota is spent .{refusal[0]}") as caught:
        fetch(*several(host, 2))
    assert caught.value.cause is Cause.QUOTA


def test_a_quota_that_is_spent_midway_ends_the_fetch(host, fetch):
    host.next_downloads = [(509, {})]
    with pytest.raises(QuotaError):
        fetch(*several(host, 1))
    host.object_errors[oid_of(b"object 0")] = SPENT_QUOTA
    with pytest.raises(QuotaError):
        fetch(*several(host, 1))


@pytest.mark.parametrize(
    ("answer", "cause", "words"),
    [
        ((403, {}, b'{"message": "Access forbidden."}'), Cause.DENIED, "refused ours .403: Acc"),
        ((404, {}, b"<html>"), Cause.MISSING, "info/lfs answered 404$"),
        ((200, {}, b"<html>"), Cause.OTHER, "as the batch API does"),
        ((200, {}, b"[" * 100_000), Cause.OTHER, "as the batch API does"),
        ((200, {}, b'{"objects": [], "transfer": "tus"}'), Cause.OTHER, "basic transfer"),
        ((200, {}, b" " * (2**22 + 1)), Cause.OTHER, "over 4 MiB"),
        ((307, {"Location": "file:///etc/hostname"}), Cause.OTHER, "redirect .* is refused"),
    ],
    ids=range(7),
)
def test_an_unusable_answer_names_its_fault(host, fetch, answer, cause, words):
    host.next_answers = [answer]
    with pytest.raises(SyncError, match=words) as caught:
        fetch(*several(host, 1))
    assert caught.value.cause is cause


def test_an_answer_may_leave_out_or_garble_an_object(host, fetch):
    pointers = several(host, 4)
    ids = [oid_of(b"object %d" % number) for number in range(4)]
    objects = [None, 7, {"oid": ids[1]}, {"oid": ids[2], "actions": {"download": {"href": 5}}}]
    objects += [{"oid": ids[3], "error": "no"}, {"oid": "e" * 64, "actions": []}]
    host.next_answers = [(200, {}, json.dumps({"objects": objects}).encode())]
    words = ("left the object out", "no address", "no address", "answered")
    assert all(word in str(error) for word, error in zip(words, fetch(*pointers), strict=True))


def test_a_short_pause_is_waited_for_and_a_long_one_reported(host, fetch, pauses):
    host.next_answers = [(429, {"Retry-After": "7"}), (502, {})]
    host.next_downloads = [(503, {"Retry-After": "9"})]
    assert fetch(host.add(GAME, b"a")) == [None]
    assert pauses == [7, 1, 9]
    for answers in (host.next_answers, host.next_downloads):
        answers.append((429, {"Retry-After": "3600"}))
        with pytest.raises(PausedError) as caught:
            fetch(host.add(GAME, b"b"))
        assert caught.value.seconds == 3600
    host.next_answers = [(500, {})] * 3
    with pytest.raises(SyncError, match="answered 500") as caught:
        fetch(host.add(GAME, b"b"))
    host.next_downloads = [(500, {})] * 3
    assert fetch(host.add(GAME, b"b"))[0].cause is caught.value.cause is Cause.UNREACHABLE


def test_a_long_pause_puts_the_next_fetch_off(forge, host):
    host.repo(GAME).commit(files={".gitattributes": TRACK_BIN, "a.bin": host.add(GAME, b"a")})
    host.next_answers = [(429, {"Retry-After": "80000"})]
    forge.run("edit", "game", "--lfs")
    forge.attempt("sync")
    [(ahead_at,)] = forge.sql("SELECT ahead_at FROM lfs_fetches")
    assert ahead_at - time.time() > 79_000


def test_a_refused_href_is_asked_for_again_but_not_for_ever(host, fetch):
    host.expired_batches = 1
    assert fetch(*several(host, 3)) == [None] * 3
    host.expired_batches = 99
    [error] = fetch(host.add(GAME, b"never"))
    assert (error.cause, str(error)) == (Cause.DENIED, f"{host.url} answered 403")
    assert len(host.batches) == 2 + 3


def test_an_href_is_not_used_past_its_time(host, fetch, monkeypatch):
    monkeypatch.setattr(rounds, "SMALL_BYTES", 0)
    monkeypatch.setattr(actions, "_MARGIN_SECONDS", 3599.5)
    host.before_download = lambda _: len(host.downloads) == 1 and time.sleep(0.6)
    assert fetch(*several(host, 2)) == [None] * 2
    assert ([len(batch) for batch in host.batches], len(host.downloads)) == ([2, 1], 2)


def test_a_clock_that_is_wrong_expires_nothing(host, fetch):
    host.action = {"expires_in": None, "expires_at": "2001-01-01T00:00:00Z"}
    assert fetch(*several(host, 2)) == [None] * 2
    assert len(host.batches) == 1


def test_a_download_goes_on_from_where_it_was_cut_even_under_a_new_href(host, fetch):
    pointer = host.add(GAME, random.Random(1).randbytes(rounds.SMALL_BYTES + 1))
    host.cuts = [1000, 2000, 0]
    assert fetch(pointer)[0].cause is Cause.UNREACHABLE
    assert fetch(pointer) == [None]
    ranges = [headers["Range"] for headers in host.download_headers]
    assert ranges == [None, "bytes=1000-", "bytes=3000-", "bytes=3000-"]


def test_storage_that_is_down_is_not_tried_for_every_object(forge, host, fetch):
    forge.configure('allowed_networks = ["127.0.0.1/32"]')
    with closed_port() as port:
        host.storage_url = f"http://127.0.0.1:{port}"
        with pytest.raises(SyncError, match="cannot be reached"):
            fetch(*several(host, 101))
    assert len(host.batches) == 1


def test_gits_settings_for_an_address_are_not_looked_up_for_every_object(
    host, fetch, tmp_path, monkeypatch
):
    (tmp_path / "gitconfig").write_text(f'[http "{host.url}/storage"]\nsslVerify = true')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setattr(rounds, "AT_ONCE", 1)
    before = _matching.cache_info().misses
    assert fetch(*several(host, 10)) == [None] * 10
    assert _matching.cache_info().misses - before == 3  # the upstream, the batch API, the storage


def test_the_callers_check_can_refuse_an_object_which_then_needs_no_second_download(host, fetch):
    def refuse(_connection, _pointer):
        raise SyncError(Cause.OTHER, "not wanted")

    pointer = host.add(GAME, b"a")
    assert str(fetch(pointer, check=refuse)[0]) == "not wanted"
    assert fetch(pointer) == [None]
    assert len(host.downloads) == 1


def test_a_login_and_an_actions_header_each_stay_with_their_origin(forge, host, storage, fetch):
    host.password, storage.storage_login = "pa55word", None
    forge.run(
        "edit", "game", "--upstream", f"{host.url}/{GAME}.git".replace("//", "//me:pa55word@")
    )
    forge.configure('allowed_networks = ["127.0.0.1/32"]')
    host.action = {"header": {"Authorization": TICKET, "Cookie": "a=b", "Host": "elsewhere"}}
    host.storage_redirect = storage.url
    assert fetch(host.add(GAME, b"redirected")) == [None]
    host.storage_url, host.action = storage.url, {"header": None}
    assert fetch(host.add(GAME, b"direct")) == [None]
    host.storage_url = host.storage_redirect = None
    host.storage_login = host.batch_headers[0]["Authorization"]
    assert fetch(host.add(GAME, b"with the login")) == [None]

    first = host.download_headers[0]
    assert (first["Authorization"], first["Cookie"]) == (TICKET, "a=b")
    assert first["Host"] == host.url.removeprefix("http://")
    seen = [(each["Authorization"], each["Cookie"]) for each in storage.download_headers]
    assert seen == [(None, None)] * 2


@pytest.mark.parametrize("way", ["storage_url", "storage_redirect", "redirect_to"])
def test_another_private_address_is_refused_until_it_is_allowed(forge, host, storage, fetch, way):
    pointer, storage.storage_login = host.add(GAME, b"a"), None
    setattr(host, way, storage.url)
    with pytest.raises(SyncError, match="add it to the setting allowed_networks") as caught:
        fetch(pointer)
    assert SIGNATURE not in str(caught.value)
    assert not storage.connections
    forge.configure('allowed_networks = ["127.0.0.1/32"]')
    assert fetch(pointer) == [None]


@pytest.mark.parametrize("header", [{"A": "b\r\nC: d"}, {"A: b": "c"}, {"A": 1}, {"A": "é"}])
def test_a_header_stays_text(host, fetch, header):
    host.action = {"header": header}
    assert "headers that cannot be sent" in str(fetch(host.add(GAME, b"a"))[0])
    assert not host.downloads


def test_an_error_repeats_no_token_or_signature(forge, host, fetch):
    forge.run(
        "edit", "game", "--upstream", f"{host.url}/{GAME}.git".replace("//", "//me:pa55word@")
    )
    host.object_errors[oid_of(b"a")] = 422, f"see {host.url}/{SIGNATURE}?sig={SIGNATURE} now"
    assert str(fetch(host.add(GAME, b"a"))[0]).endswith(f"422: see {host.url} now")
    host.password = "another"
    with pytest.raises(SyncError, match=r"401: Credentials needed, not me:\*\*\*") as caught:
        fetch(host.add(GAME, b"b"))
    assert caught.value.cause is Cause.DENIED
