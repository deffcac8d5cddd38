"""A stand-in for GitLab's REST API, with one project whose refs are in a real repository."""

import itertools
import re
from datetime import UTC, datetime
from urllib.parse import quote

from tests.support.repos import APRIL_2023
from tests.support.rest import Reply, RestApi

TOKEN = "token-for-the-stand-in"
PROJECT_ID = 7
HOME = "https://gitlab.example.org/group/up"

_ONLY_WHEN_ALONE = ("diff_refs", "head_pipeline")
_EVENTS = [f"resource_{kind}_events" for kind in ("label", "state", "milestone")]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def user(login):
    return login and {"id": sum(login.encode()), "username": login, "name": login.title()}


def label(name, color="#428BCA"):
    return {"name": name, "color": color, "description": f"About {name}"}


class MergeRequest:
    """Each method does what the action does on GitLab, one `step` after the last one.

    As in GitLab's source, saving a note moves `updated_at` (`Note#touch_noteable`), if that is a
    minute old (`ThrottledTouch`). A mention, deleting a note and resolving a thread do not.
    """

    def __init__(self, api, number, files, fields):
        self.api, self.number, self.branch = api, number, f"topic-{number}"
        self.discussions = []
        self.lists = {name: [] for name in (*_EVENTS, "versions")}
        self.fields = {
            "id": 5000 + number,
            "iid": number,
            "title": f"Change {number}",
            "description": None,
            "state": "opened",
            "draft": False,
            "author": user("writer"),
            **dict.fromkeys(("created_at", "updated_at"), api.tick()),
            **dict.fromkeys(("project_id", "source_project_id", "target_project_id"), PROJECT_ID),
            "source_branch": self.branch,
            "target_branch": "main",
            **{name: [] for name in ("labels", "assignees", "reviewers")},
            **dict.fromkeys(("merged_at", "merge_user", "closed_at", "closed_by", "milestone")),
            **dict.fromkeys(("sha", "merge_commit_sha", "squash_commit_sha", *_ONLY_WHEN_ALONE)),
            "web_url": f"{HOME}/-/merge_requests/{number}",
        }
        if files:
            self.push(files)
        self.fields |= fields

    @property
    def head(self):
        return self.fields["sha"]

    @property
    def notes(self):
        return [note for discussion in self.discussions for note in discussion["notes"]]

    def update(self, **fields):
        self.fields |= {"updated_at": self.api.tick(), **fields}

    def push(self, files, *, force=False, moving=()):
        """`moving` lists the threads whose lines still exist in the new version."""
        repo, at = self.api.repo, self.api.tick()
        base = repo.git("rev-parse", "main")
        parents = [base] if force else None
        head = repo.commit(self.branch, files, parents=parents, at=int(self.api.now))
        repo.set(f"refs/merge-requests/{self.number}/head", head)
        ends = {"base_sha": base, "start_sha": base, "head_sha": head}
        self.fields |= {"sha": head, "diff_refs": ends, "updated_at": at}
        version = {"id": next(self.api.ids), "head_commit_sha": head, "created_at": at}
        self.lists["versions"].insert(0, version)
        if len(self.lists["versions"]) > 1:
            self.system(f"added 1 commit\n\n<ul><li>{head[:8]}</li></ul>", "writer")
        for note in (note for thread in moving for note in thread["notes"]):
            note["position"] |= ends
        return head

    def _touch(self):
        if self.api.now - datetime.fromisoformat(self.fields["updated_at"]).timestamp() >= 60:
            self.fields["updated_at"] = iso(self.api.now)

    def _note(self, body, by, **fields):
        at = self.api.tick()
        if not (fields.get("system") and body.startswith("mentioned in ")):
            self._touch()
        return {
            "id": next(self.api.ids),
            "type": None,
            "body": body,
            "author": user(by),
            **dict.fromkeys(("created_at", "updated_at"), at),
            **dict.fromkeys(("system", "resolvable", "internal", "confidential"), False),
            **fields,
        }

    def _discuss(self, note, is_alone):
        discussion = {"id": f"{note['id']:040x}", "individual_note": is_alone, "notes": [note]}
        self.discussions.append(discussion)
        return discussion

    def comment(self, body, by="reader", **fields):
        return self._discuss(self._note(body, by, **fields), True)["notes"][0]

    def system(self, body, by="keeper"):
        return self.comment(body, by, system=True)

    def thread(self, body, path=None, *, new=None, old=None, first=None, by="reader", **fields):
        fields |= {"type": "DiscussionNote", "resolvable": True, "resolved": False}
        if path:
            fields["type"] = "DiffNote"
            fields["position"] = {
                **self.fields["diff_refs"],
                **dict.fromkeys(("old_path", "new_path"), path),
                "position_type": "text" if new or old else "file",
                "old_line": old,
                "new_line": new,
                "line_range": first and {"start": {"new_line": first}, "end": {"new_line": new}},
            }
        return self._discuss(self._note(body, by, **fields), False)

    def reply(self, thread, body, by="writer", **fields):
        first = thread["notes"][0]
        shared = {key: first[key] for key in ("type", "resolvable", "position") if key in first}
        thread["notes"].append(self._note(body, by, **{**shared, "resolved": False, **fields}))

    def resolve(self, thread, by="keeper", resolved=True):
        at = self.api.tick()
        for note in thread["notes"]:
            note |= {"resolved": resolved, "resolved_by": user(by), "updated_at": at}
            note["resolved_at"] = at if resolved else None

    def edit(self, note, body):
        note |= {"body": body, "updated_at": self.api.tick()}
        self._touch()

    def delete(self, note):
        for discussion in self.discussions:
            discussion["notes"] = [each for each in discussion["notes"] if each is not note]
        self.discussions = [each for each in self.discussions if each["notes"]]

    def event(self, kind, by="keeper", **fields):
        event = {"id": next(self.api.ids), "user": user(by), "created_at": self.api.tick()}
        self.lists[f"resource_{kind}_events"].append(event | fields)

    def pipeline(self, status, **jobs):
        url = f"{HOME}/-/pipelines/90"
        pipeline = {"id": 90, "project_id": PROJECT_ID, "status": status, "web_url": url}
        self.fields["head_pipeline"] = pipeline | {"updated_at": self.api.tick()}
        self.api.jobs[self.head] = [
            {"name": name, "status": outcome, "description": None, "target_url": f"{url}/{name}"}
            for name, outcome in jobs.items()
        ]

    def close(self):
        self.event("state", state="closed")
        self.update(state="closed", closed_at=iso(self.api.now), closed_by=user("keeper"))

    def merge(self, *, squashed=None):
        """Makes a merge commit or, if `squashed` gives files, one commit with those."""
        repo = self.api.repo
        if squashed:
            landed = {"squash_commit_sha": repo.commit(files=squashed)}
        else:
            landed = {"merge_commit_sha": repo.commit(files={}, parents=[self.base, self.head])}
        repo.delete(f"refs/heads/{self.branch}")
        self.event("state", state="merged")
        self.update(
            state="merged", merged_at=iso(self.api.now), merge_user=user("keeper"), **landed
        )
        return next(iter(landed.values()))

    @property
    def base(self):
        return self.fields["diff_refs"]["base_sha"]

    def version(self, version_id):
        [version] = (each for each in self.lists["versions"] if each["id"] == version_id)
        ends, git = (self.base, version["head_commit_sha"]), self.api.repo.git
        diffs = [
            {"new_path": path, "diff": "@@" + git("diff", *ends, "--", path).partition("@@")[2]}
            for path in git("diff", "--name-only", *ends).split()
        ]
        return version | {"diffs": diffs}

    def described(self, *, is_alone, has_label_details=False):
        fields = {k: v for k, v in self.fields.items() if is_alone or k not in _ONLY_WHEN_ALONE}
        if not has_label_details:
            fields["labels"] = [each["name"] for each in fields["labels"]]
        return fields | {"user_notes_count": sum(not note["system"] for note in self.notes)}


class GitLabApi(RestApi):
    limit_prefix = "RateLimit-"
    limit_status = 429
    step = 60  # seconds from one action to the next

    def __init__(self, repo, project="group/up", below=""):
        super().__init__()
        self.repo = repo
        self.project_path = f"{below}/api/v4/projects/{quote(project, safe='')}"
        self.merge_requests = {}
        self.jobs = {}
        self.issues = []
        self.ids = itertools.count(100)
        self.now = APRIL_2023 + 0.25

    @property
    def options(self):
        """For `forge add`, without a token."""
        return "--pulls", "--api", "gitlab", "--api-url", self.url + self.project_path

    def tick(self):
        self.now += self.step
        return iso(self.now)

    def open(self, files=None, **fields):
        """Without `files` it has no commits, which is quicker."""
        number = max(self.merge_requests, default=0) + 1
        self.merge_requests[number] = MergeRequest(self, number, files, fields)
        return self.merge_requests[number]

    def route(self, request):
        unauthorized = Reply({"message": "401 Unauthorized"}, 401)
        if request.token not in (None, TOKEN):
            return unauthorized
        path = request.path.removeprefix(f"{self.project_path}/")
        if path == "merge_requests":
            return self.paged(request, self._listed(request.query))
        if path == "issues":
            return self.paged(request, self.issues)
        if commit := re.fullmatch(r"repository/commits/(\w+)/statuses", path):
            jobs = self.jobs.get(commit[1], [])
            return self.paged(request, jobs) if request.token else unauthorized
        match = re.fullmatch(r"merge_requests/(\d+)(?:/(\w+)(?:/(\d+))?)?", path)
        if not (found := match and self.merge_requests.get(int(match[1]))):
            return Reply({"message": "404 Not found"}, 404)
        if not match[2]:
            return Reply(found.described(is_alone=True))
        if not request.token:
            return unauthorized
        if match[3]:
            return Reply(found.version(int(match[3])))
        notes = _ordered(found.notes, request.query)
        lists = {**found.lists, "discussions": found.discussions, "notes": notes}
        return self.paged(request, lists[match[2]])

    def _listed(self, query):
        latest = iso(datetime.fromisoformat(query.get("updated_before", "2100-01-01")).timestamp())
        has_details = query.get("with_labels_details") == "true"
        described = (
            each.described(is_alone=False, has_label_details=has_details)
            for each in self.merge_requests.values()
            if each.fields["updated_at"] <= latest
        )
        return _ordered(described, query)


def _ordered(items, query):
    key = query.get("order_by", "created_at")
    return sorted(
        items, key=lambda each: (each[key], each["id"]), reverse=query.get("sort") != "asc"
    )
