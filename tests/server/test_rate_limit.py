from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from forge.base import rates
from forge.base.errors import OverRateError
from forge.config import values
from tests.support.clients import stalled

ANEW = {"Connection": "close"}


def test_costly_work_is_limited_across_workers_and_the_rest_is_free(forge, upstream):
    old = upstream.git("rev-parse", "main")
    upstream.commit(files={"f": "enough for its patch to be compressed\n" * 100})
    forge.run("add", upstream)
    token = forge.run("token", "create", "fleet", "--all").strip()
    compare = f"/api/v4/projects/up/repository/compare?from={old}&to=main"
    repeated = ["/up/-/blame/main/f", f"/up/-/compare/{old}...main", compare]
    built = ["/up/archive/main.zip", "/up/-/commit/main.diff"]
    env = {"FORGE_RATE_LIMIT": "5/5h", "FORGE_TRUSTED_PROXIES": "127.0.0.1"}
    with forge.serve("--workers", 3, **env) as server:
        server.headers.update({**ANEW, "X-Forwarded-For": "2001:db8::1"})
        for url in repeated + built:
            server.fetch(url)
        for url in [*repeated, "/up/archive/main.tar", "/up/-/commit/main.patch"] * 3:
            assert 3000 < int(server.fetch(url, 429).headers["Retry-After"]) <= 3600
        assert "Too many requests" in server.get(repeated[0]).text
        for url in [*built, "/up/-/branches", "/up/-/blob/main/f", "/up/-/commit/main"]:
            server.fetch(url)
        server.fetch(compare, 429, headers={"X-Forwarded-For": "2001:db8::2"})
        server.fetch(compare, headers={"X-Forwarded-For": "2001:db8:1::1"})
        server.fetch(compare, headers={"Private-Token": token})


def status_of(url):
    """Without httpx, whose pool is slow with hundreds of connections."""
    with closing(stalled(url)) as connection, connection.getresponse() as response:
        response.read()
        return response.status


def test_the_default_lets_one_address_fetch_hundreds_of_new_archives_at_once(forge, upstream):
    tip = upstream.git("rev-parse", "main")
    upstream.set_many({f"refs/tags/v{number}": tip for number in range(300)})
    forge.run("add", upstream)
    urls = [f"/up/archive/refs/tags/v{number}.tar.gz" for number in range(300)] * 4
    with forge.serve() as server, ThreadPoolExecutor(300) as fleet:
        assert set(fleet.map(status_of, (server.url + url for url in urls))) == {200}


def test_waiting_as_long_as_asked_is_enough(monkeypatch):
    now = 10**12
    monkeypatch.setattr(rates.time, "monotonic_ns", lambda: now)
    limit = rates.RateLimit(rates.Rate(2, 60))
    limit.charge("client")
    for _ in range(3):
        limit.charge("client")
        with pytest.raises(OverRateError) as refusal:
            limit.charge("client")
        assert refusal.value.seconds == 30
        now += 30 * 10**9


def test_rates_as_typed():
    typed = ("60/1m", "60/min", " 60 per Minute", "60 / 60s")
    assert {values.rate(each) for each in typed} == {(60, 60)}
    assert values.rate("Off") is values.rate(False) is None
    for each in ("60", "0/1m", "60/10", "many/1m"):
        with pytest.raises(ValueError, match="expected a rate"):
            values.rate(each)
