"""Requests to a real server, sent as they are: a client library would tidy them first."""

import http.client
import re
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from flask import Flask
from hypothesis import example, given
from hypothesis import strategies as st

from forge.web import app, routing
from tests.fuzz.strategies import examples, joined
from tests.support.github_api import GitHubApi
from tests.support.reference_pulls import GUIDE, add_reference_pulls
from tests.support.repos import LINK, SUBMODULE, Repo

NESTED = ["nest", "nest/sś", "nest/sś/tree-x", "nest/ﬃ"]
PATHS = ["a", "sś", "a/-/b", "%2F", "a b+c", "?#", "\n", "\udce9", "tree/main", "a.git/b", "é"]


def send(client, target, method="GET", headers=()):
    with closing(http.client.HTTPConnection(urlsplit(client.url).netloc, timeout=120)) as link:
        link.request(method, target, headers=dict(headers))
        response = link.getresponse()
        return response.status, response.read()


@pytest.fixture(scope="module")
def _nested(site, tmp_path_factory):
    """Each file of each mirror holds the mirror's name and its own."""
    for name in NESTED:
        repo = Repo(tmp_path_factory.mktemp("nested") / "up.git")
        repo.commit(files={f"{path}/f": f"{name} {path}" for path in PATHS})
        site.run("add", repo, "--name", name)


@pytest.mark.usefixtures("_nested")
@examples(40)
@given(st.sampled_from(NESTED), st.sampled_from(PATHS), st.booleans(), st.randoms())
def test_any_spelling_of_an_address_reaches_the_same_file(client, name, path, by_api, rng):
    def encode(text, safe):
        plain = [quote(bytes([byte]), safe=safe) for byte in text.encode(errors="surrogateescape")]
        return "".join(rng.choice([c, f"%{ord(c):02x}"]) if c[1:] == "" else c for c in plain)

    spelled = "".join(rng.choice([char, char.upper()]) for char in name)
    if by_api:
        project, file = encode(spelled, ""), encode(f"{path}/f", "")
        target = f"/api/v4/projects/{project}/repository/files/{file}/raw?ref=main"
    else:
        spelled += rng.choice(["", ".git", ".GIT", "/"])
        target = "/" + encode(f"{spelled}/-/raw/main/{path}/f", "/")
    assert send(client, target) == (200, f"{name} {path}".encode(errors="surrogateescape"))


@pytest.mark.usefixtures("_nested")
def test_a_name_that_changes_when_folded_twice_is_no_server_error(client):
    assert send(client, quote("/nest/ß\u0301/-/raw/main/a/f"))[0] in (200, 404)


def every_route():
    routes = Flask(__name__, static_folder=None)
    routes.url_map.converters.update(path=routing.AnyPath, encoded=routing.Encoded)
    for module in app._VIEWS:
        routes.register_blueprint(module.blueprint)
    return sorted({rule.rule for rule in routes.url_map.iter_rules()})


def every_argument():
    """Read from the views, so that a new one is fuzzed without being listed here."""
    source = "".join(file.read_text() for file in Path(app.__file__).parent.rglob("*.py"))
    readers = r"(?:args\.get|given\.get|raw_argument|search_text|parameters\.\w+)"
    return sorted({*re.findall(readers + r'\("(\w+)"', source), "q", "label_name[]", "iids[]"})


SOUND = ["develop", "v1", "docs", quote(GUIDE, safe=""), "6222", "1", "develop...v1", "HEAD~1"]
SOUND += ["develop/docs", f"develop/{quote(GUIDE)}", "v1.zip", "all", "true", "2023-05-01", "atom"]
ODD = ["link", "sub", "tree-only", "refs/pull/6523/head", "0", "-1", "9" * 19, "9" * 4400, "0" * 40]
ODD += ["%00", "%FF", "%ED%A0%80", "%0A", "%25", "%", "%2F", "/", ".", "..", "...", "^", "~", "*"]
ODD += ["--all", ":", "%5C", "(", "%22", "%C2%B2", "%D9%A3", "%EF%B7%BA" * 400, ".diff", ".patch"]
ODD += ["0001-01-01T00:00%2B23:59", "9999-12-31T23:59-23:59", ".sha256", "@%7B1%7D", ",", "+"]
VALUES = st.sampled_from(SOUND) | joined(SOUND + ODD, 3) | st.sampled_from(ODD)
NUMBERS = st.sampled_from(["6222", "6523", "1", "0", "9" * 10, "9" * 19, "9" * 4400, "%D9%A3"])
HEADERS = st.dictionaries(
    st.sampled_from(
        [
            *("Range", "If-Range", "If-None-Match", "If-Modified-Since", "Accept-Language"),
            *("Accept-Encoding", "Authorization", "Private-Token", "Cookie", "Git-Protocol"),
        ]
    ),
    joined(["bytes=", "Basic ", "Bearer ", "lang=", "gzip", "zh", ";q=", *'0-,*"é', "9" * 4400], 4),
    max_size=2,
)


@st.composite
def targets(draw, routes=every_route(), arguments=every_argument()):  # noqa: B008
    def fill(placeholder):
        if choices := re.match(r"<any\((.*)\)", placeholder[0]):
            return draw(st.sampled_from(re.findall(r"[\w.-]+", choices[1])))
        return draw(NUMBERS if "int" in placeholder[0] or "number" in placeholder[0] else VALUES)

    route = draw(st.sampled_from(routes)).replace(":mirror", "busy")
    query = draw(st.dictionaries(st.sampled_from(arguments), VALUES, max_size=6))
    return re.sub("<[^>]+>", fill, route) + "?" + "&".join(map("=".join, query.items()))


@pytest.fixture(scope="module")
def _busy(site, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("busy") / "up.git")
    repo.commit(files={"link": (LINK, "docs"), "sub": (SUBMODULE, "1" * 40)})
    with GitHubApi(repo) as api:
        add_reference_pulls(api)
        repo.git("tag", "-a", "-m", "One", "v1", "develop~1")
        repo.git("tag", "tree-only", "main^{tree}")
        site.run("add", repo, "--name", "busy", *api.options)


@pytest.mark.usefixtures("_busy")
@examples(120)
@given(targets(), st.sampled_from(["GET"] * 6 + ["HEAD", "POST"]), HEADERS)
@example("/busy/-/branches/all?search=" + "%EF%B7%BA" * 400, "GET", {})
@example("/", "GET", {"Authorization": "Basic é"})
def test_no_request_to_any_route_is_a_server_error(client, target, method, headers):
    logged = client.log.stat().st_size
    status, _ = send(client, target, method, headers)
    complaints = client.log.read_bytes()[logged:].decode(errors="replace")
    assert status < 500, complaints[-1500:]
    assert "Traceback" not in complaints
