"""Records as the JSON that GitLab gives for them."""

import re
from datetime import UTC, datetime, timedelta, timezone

from forge.base.text import printable
from forge.git.diffs import FileDiff
from forge.markup.hunks import hunks_as_text
from forge.records.mirrors import Mirror
from forge.records.refs import Branch, FullCommit, Person, Tag
from forge.records.releases import Release
from forge.records.times import LATEST_TIME
from forge.store.finding import id_on, name_on
from forge.web.api.values import Json, json_text
from forge.web.routing import api_entry
from forge.web.urls import Links, absolute, site_url

_LATEST_SHIFTABLE = LATEST_TIME - 86400  # in no time zone is this past the year 9999
_TRAILER = re.compile(r"^([A-Za-z][\w-]*): (.+)$", re.MULTILINE)


def time(seconds: int | None) -> str | None:
    if seconds is None:
        return None
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _local_time(person: Person) -> str:
    zone = timezone(timedelta(minutes=person.utc_offset_minutes))
    moment = datetime.fromtimestamp(min(person.at, _LATEST_SHIFTABLE), zone)
    return moment.isoformat(timespec="milliseconds")


def project_id(mirror: Mirror) -> int:
    """Clients put this id into their next request. Below `/HOST/api/v4`, it is the host's own."""
    entry = api_entry()
    return id_on(entry.host, mirror) if entry and entry.host else mirror.id


def project_path(mirror: Mirror) -> str:
    """Below `/HOST/api/v4`, the path on that host. Otherwise the mirror's name."""
    entry = api_entry()
    return json_text(name_on(entry.host, mirror)) if entry and entry.host else mirror.name


def project(mirror: Mirror) -> Json:
    name = project_path(mirror)
    group, _, path = name.rpartition("/")
    home = absolute(Links(mirror).home)
    return {
        "id": project_id(mirror),
        "description": mirror.description or None,
        "name": path,
        "name_with_namespace": name.replace("/", " / "),
        "path": path,
        "path_with_namespace": name,
        "created_at": time(mirror.created_at),
        "last_activity_at": time(mirror.last_success_at or mirror.created_at),
        "default_branch": mirror.default_branch and json_text(mirror.default_branch),
        # glab prefers SSH, and clones from whatever address it is given for that.
        **dict.fromkeys(("http_url_to_repo", "ssh_url_to_repo"), f"{home}.git"),
        "web_url": home,
        "visibility": "private" if mirror.options.private else "public",
        "empty_repo": not mirror.branch_count,
        "mirror": True,
        "archived": False,
        "tag_list": [],
        "topics": [],
        "forks_count": 0,
        "star_count": 0,
        "readme_url": None,
        "avatar_url": None,
        "namespace": {
            **dict.fromkeys(("id", "parent_id", "avatar_url")),
            **dict.fromkeys(("name", "path"), group.rpartition("/")[2]),
            "kind": "group",
            "full_path": group,
            "web_url": absolute(site_url("/" + mirror.name.rpartition("/")[0])),
        },
    }


def commit(mirror: Mirror, full: FullCommit, *, with_trailers: bool = False) -> Json:
    trailers: dict[str, list[str]] = {}
    if with_trailers and "\n\n" in full.message.strip():
        for key, value in _TRAILER.findall(full.message.strip().rpartition("\n\n")[2]):
            trailers.setdefault(key, []).append(value)
    return {
        "id": full.summary.id,
        "short_id": full.summary.id[:8],
        "created_at": _local_time(full.committer),
        "parent_ids": full.parents,
        "title": full.summary.subject,
        "message": full.message,
        "author_name": full.author.name,
        "author_email": full.author.email,
        "authored_date": _local_time(full.author),
        "committer_name": full.committer.name,
        "committer_email": full.committer.email,
        "committed_date": _local_time(full.committer),
        "trailers": {key: found[-1] for key, found in trailers.items()},
        "extended_trailers": trailers,
        "web_url": absolute(Links(mirror).commit(full.summary.id)),
    }


def branch(mirror: Mirror, row: Branch, tip: FullCommit) -> Json:
    is_default = row.name == mirror.default_branch
    return {
        "name": json_text(row.name),
        "commit": commit(mirror, tip),
        "merged": bool(row.shared and not row.ahead and not is_default),
        "default": is_default,
        **dict.fromkeys(("protected", "developers_can_push", "developers_can_merge"), False),
        "can_push": False,
        "web_url": absolute(Links(mirror).page(f"tree/{row.name}", ref_type="heads")),
    }


def tag(
    mirror: Mirror, row: Tag, tip: FullCommit | None, message: str, release: Release | None
) -> Json:
    is_annotated = bool(message) or (row.commit is not None and row.object_id != row.commit.id)
    return {
        "name": json_text(row.name),
        "message": message,
        "target": row.object_id,
        "commit": tip and commit(mirror, tip),
        "release": release and {"tag_name": release.tag, "description": release.notes},
        "protected": False,
        "created_at": time(row.updated_at) if is_annotated else None,
    }


def file_diff(file: FileDiff, *, with_headers: bool) -> Json:
    old = "/dev/null" if file.status == "A" else f"a/{printable(file.old_path)}"
    new = "/dev/null" if file.status == "D" else f"b/{printable(file.new_path)}"
    text = hunks_as_text(file.hunks or b"")
    if file.is_binary:
        text = f"Binary files {old} and {new} differ\n"
    elif text and with_headers:
        text = f"--- {old}\n+++ {new}\n{text}"
    return {
        "diff": text,
        "old_path": json_text(file.old_path),
        "new_path": json_text(file.new_path),
        "a_mode": file.old_mode.lstrip("0") or "0",
        "b_mode": file.new_mode.lstrip("0") or "0",
        "new_file": file.status == "A",
        "renamed_file": file.status == "R",
        "deleted_file": file.status == "D",
        "generated_file": None,
        "collapsed": False,
        "too_large": file.hunks is None,
    }
