"""A repository, and the addresses of its archives."""

from urllib.parse import quote

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

from forge.records.mirrors import Mirror
from forge.records.refs import HEADS
from forge.web.api.values import Json, json_text
from forge.web.github_api import fields
from forge.web.github_api.fields import Urls
from forge.web.routing import REPO
from forge.web.urls import encode

blueprint = Blueprint("api_github_repositories", __name__, url_prefix=REPO)

# GitHub's schema requires all of these URL templates, though forge serves only some.
_TEMPLATES = {
    "archive": "{archive_format}{/ref}",
    "assignees": "assignees{/user}",
    "blobs": "git/blobs{/sha}",
    "branches": "branches{/branch}",
    "collaborators": "collaborators{/collaborator}",
    "comments": "comments{/number}",
    "commits": "commits{/sha}",
    "compare": "compare/{base}...{head}",
    "contents": "contents/{+path}",
    "contributors": "contributors",
    "deployments": "deployments",
    "downloads": "downloads",
    "events": "events",
    "forks": "forks",
    "git_commits": "git/commits{/sha}",
    "git_refs": "git/refs{/sha}",
    "git_tags": "git/tags{/sha}",
    "hooks": "hooks",
    "issue_comment": "issues/comments{/number}",
    "issue_events": "issues/events{/number}",
    "issues": "issues{/number}",
    "keys": "keys{/key_id}",
    "labels": "labels{/name}",
    "languages": "languages",
    "merges": "merges",
    "milestones": "milestones{/number}",
    "notifications": "notifications{?since,all,participating}",
    "pulls": "pulls{/number}",
    "releases": "releases{/id}",
    "stargazers": "stargazers",
    "statuses": "statuses/{sha}",
    "subscribers": "subscribers",
    "subscription": "subscription",
    "tags": "tags",
    "teams": "teams",
    "trees": "git/trees{/sha}",
}
_COUNTED = ("forks", "network", "open_issues", "stargazers", "subscribers", "watchers")
_FEATURES = ("discussions", "downloads", "issues", "pages", "projects", "wiki")
_WHAT_A_MIRROR_LACKS: Json = {
    **{f"{name}_count": 0 for name in _COUNTED},
    **{f"has_{name}": False for name in _FEATURES},
    **dict.fromkeys(("forks", "open_issues", "size", "watchers"), 0),
    **dict.fromkeys(("archived", "disabled", "fork", "is_template"), False),
    **dict.fromkeys(("homepage", "language", "license", "mirror_url"), None),
    "topics": [],
    "permissions": {
        "admin": False,
        "maintain": False,
        "push": False,
        "triage": False,
        "pull": True,
    },
}


@blueprint.get("")
def show(mirror: Mirror) -> Json:
    urls = Urls(mirror)
    owner, _, name = mirror.name.rpartition("/")
    last_sync = fields.time(mirror.last_success_at or mirror.created_at)
    return {
        "id": mirror.id,
        "node_id": urls.node_id("Repository", mirror.id),
        "name": name,
        "full_name": mirror.name,
        "owner": fields.account(urls, owner, "Organization"),
        "description": mirror.description or None,
        "private": mirror.options.private,
        "visibility": "private" if mirror.options.private else "public",
        "default_branch": json_text(mirror.default_branch or "main"),
        "created_at": fields.time(mirror.created_at),
        "updated_at": last_sync,
        "pushed_at": last_sync,
        "url": urls.repo,
        "html_url": urls.home,
        "svn_url": urls.home,
        # A client that prefers SSH then clones over HTTP, where it would otherwise fail.
        **dict.fromkeys(("clone_url", "git_url", "ssh_url"), f"{urls.home}.git"),
        **{f"{key}_url": f"{urls.repo}/{path}" for key, path in _TEMPLATES.items()},
        **_WHAT_A_MIRROR_LACKS,
    }


@blueprint.get("/<any(tarball, zipball):kind>")
@blueprint.get("/<any(tarball, zipball):kind>/<path:ref>")
def archive(mirror: Mirror, kind: str, ref: str = "") -> ResponseReturnValue:
    """The ref is not looked up here, since a deleted tag's archive may still be pinned."""
    ref = ref or (HEADS + mirror.default_branch if mirror.default_branch else "HEAD")
    suffix = "zip" if kind == "zipball" else "tar.gz"
    query = quote(request.query_string, safe="%&=+")
    url = f"{Urls(mirror).home}/legacy.{suffix}/{encode(ref)}"
    return redirect(f"{url}?{query}" if query else url)
