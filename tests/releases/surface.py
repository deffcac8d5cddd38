"""Lists what is public in a forge, old or new, by looking at it from outside."""

import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.releases import upstreams

HOOK_SECRET = "secret-of-the-hooks"
SERVER_ENV = {
    "FORGE_WEBHOOK_SECRET": HOOK_SECRET,
    "FORGE_ACCESS_LOG": "json",
    "FORGE_ACCESS_LOG_FILE": "access.log",
}

# The headers that clients act on. Others, such as Date, are the HTTP server's own business.
_PUBLIC_HEADER = re.compile("x-gitlab-.*|x-(total|page|per|next|prev).*|link|etag|repr-digest")


def commands(forge, *path):
    """Each command, and each option that --help shows, as it is typed."""
    options, _, subcommands = forge.run(*path, "--help").partition("\nCommands:\n")
    found = [" ".join(["forge", *path])]
    for flags in re.findall(r"^  (-.*?)(?:  |$)", options.partition("\nOptions:")[2], re.MULTILINE):
        found += [f"{found[0]} {flag}" for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", flags)]
    for name in re.findall(r"^  (\S+)", subcommands, re.MULTILINE):
        found += commands(forge, *path, name)
    return found


def fields(value, prefix=""):
    """The path of every key in some JSON."""
    if isinstance(value, list):
        return {path for item in value for path in fields(item, prefix)}
    if isinstance(value, dict):
        nested = (fields(item, f"{prefix}{key}.") for key, item in value.items())
        return {prefix + key for key in value}.union(*nested)
    return set()


def requests_for(server):
    """The lines of requests.txt, with the ids that this server gives filled in."""
    project = "/api/v4/projects/acme%2Flib"
    pull = f"{project}/merge_requests/1"
    ids = {
        "head": server.fetch(pull).json()["sha"],
        "blob": server.fetch(f"{project}/repository/files/README.md?ref=main").json()["blob_id"],
        **{
            kind: server.fetch(f"{pull}/{kind}s").json()[0]["id"]
            for kind in ("version", "note", "discussion")
        },
    }
    text = Path(__file__).with_name("requests.txt").read_text().format(**ids)
    text = text.replace("projects/~", "projects/acme%2Flib").replace("~", "acme/lib")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def _body(target, token):
    if target.endswith("-pack"):
        return {"content": b"0000"}
    if target.startswith("/-/hooks"):
        return {"json": {"repository": {"clone_url": upstreams.LIB}}}
    return {"data": {"token": token, "archive": "github-tar.gz"}}  # for either of the two forms


def answer(server, request, token):
    """The status and type of the answer after redirects, its headers, and its JSON's fields."""
    method, _, target = request.rpartition(" ")
    response = server.request(
        method or "GET",
        target,
        headers={"Private-Token": token, "X-Gitlab-Token": HOOK_SECRET},
        follow_redirects=True,
        **(_body(target, token) if method else {}),
    )
    server.cookies.clear()
    kind = response.headers.get("Content-Type", "").partition(";")[0]
    found = [f"{response.status_code} {kind}".strip()]
    if kind != "text/html":
        found += sorted(f"{name}:" for name in response.headers if _PUBLIC_HEADER.fullmatch(name))
    if kind == "application/json":
        found += sorted(fields(response.json()))
    return found


def metrics(server):
    families = text_string_to_metric_families(server.fetch("/-/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sorted({f"{each.name}{{{','.join(sorted(each.labels))}}}" for each in samples})


def access_log_fields(forge):
    return sorted(json.loads((forge.data / "access.log").read_text().partition("\n")[0]))
