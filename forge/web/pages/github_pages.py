"""Redirects from the URLs of GitHub's pages to the same pages here."""

import re
from contextlib import suppress

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.base.errors import NoCommitError, NotFoundError
from forge.records.mirrors import Mirror
from forge.web.repository import locate_as_github
from forge.web.routing import MIRROR
from forge.web.transfers import raw
from forge.web.urls import Links, add_query, request_query

blueprint = Blueprint("github", __name__, url_prefix=MIRROR)


def _to(mirror: Mirror, path: str, **arguments: str) -> ResponseReturnValue:
    query = re.sub(r"(^|&)query=", r"\1search=", request_query())  # GitHub's name for a search
    return redirect(add_query(Links(mirror).page(path, **arguments), query))


def _with_default_branch(mirror: Mirror, ref_and_path: str) -> str:
    """Where nothing is named `master`, GitHub takes that for the default branch."""
    if ref_and_path.partition("/")[0] == "master":
        with suppress(NotFoundError, NoCommitError):
            place = locate_as_github(mirror, ref_and_path)
            return f"{place.revision.name}/{place.path}".removesuffix("/")
    return ref_and_path


@blueprint.get("/<any(tree, commits, compare, branches, tags):page>")
@blueprint.get("/<any(tree, blame, commit, compare):page>/<path:rest>")
@blueprint.get("/branches/<any(active, stale, all):rest>", defaults={"page": "branches"})
def same_page(mirror: Mirror, page: str, rest: str = "") -> ResponseReturnValue:
    rest = _with_default_branch(mirror, rest) if page in ("tree", "blame") else rest
    return _to(mirror, f"{page}/{rest}" if rest else page)


@blueprint.get("/blob/<path:rest>")
def file(mirror: Mirror, rest: str) -> ResponseReturnValue:
    if raw.is_raw_wanted():
        return raw.github_file(mirror, rest)
    return _to(mirror, f"blob/{_with_default_branch(mirror, rest)}")


@blueprint.get("/commits/<path:rest>")
def commits(mirror: Mirror, rest: str) -> ResponseReturnValue:
    if rest.endswith(".atom"):
        return _to(mirror, f"commits/{rest.removesuffix('.atom')}", format="atom")
    return _to(mirror, f"commits/{_with_default_branch(mirror, rest)}")


@blueprint.get("/<any(tags, releases):page>.atom")
@blueprint.get("/commits.atom", defaults={"page": "commits"})
def feed(mirror: Mirror, page: str) -> ResponseReturnValue:
    return _to(mirror, "commits" if page == "commits" else "tags", format="atom")


@blueprint.get("/branches/yours")
def own_branches(mirror: Mirror) -> ResponseReturnValue:
    """Nobody here has branches of their own. The list says that it could not apply the state."""
    search = request.args.get("query")
    return redirect(Links(mirror).page("branches/all", state="yours", search=search))
