"""A stand-in for GitHub's API, after its documentation, in front of a real repository."""

import itertools
import re

from tests.support.repos import APRIL_2023
from tests.support.rest import Reply, RestApi, iso

_NOT_FOUND = Reply({"message": "Not Found"}, 404)


def user(login):
    kind = "Bot" if login and login.endswith("[bot]") else "User"
    return login and {"login": login, "id": sum(login.encode()), "type": kind}


def label(name, color="0e8a16"):
    return {"name": name, "color": color, "description": None}


class Pull:
    """A pull request, with a method for each thing that people do to one."""

    def __init__(self, api, number, head, fields):
        self.api, self.number = api, number
        self.timeline, self.reviews, self.line_comments = [], [], []
        self.check_runs, self.statuses, self.force_pushes = [], [], []
        self.resolved_by, self.edited = {}, set()
        base = api.repo.git("rev-parse", "HEAD")
        self.fields = {
            "id": next(api.ids),
            "number": number,
            "state": "open",
            "title": f"Change {number}",
            "body": None,
            "user": user("author"),
            "author_association": "CONTRIBUTOR",
            "created_at": api.tick(),
            **dict.fromkeys(("closed_at", "merged_at", "merge_commit_sha", "milestone")),
            **{key: [] for key in ("labels", "assignees", "requested_reviewers")},
            "head": {"ref": f"topic-{number}", "repo": {"full_name": "author/widgets"}},
            "base": {"ref": api.repo.git("symbolic-ref", "--short", "HEAD"), "sha": base},
            **fields,
        }
        self.push(head or base)

    @property
    def head(self):
        return self.fields["head"]["sha"]

    @property
    def comments(self):
        return [item for item in self.timeline if item["event"] == "commented"]

    def change(self, **fields):
        self.fields |= {"updated_at": self.api.tick(), **fields}

    def push(self, head, *, forced_by=None):
        if forced_by:
            event = self.event("head_ref_force_pushed", forced_by, commit_id=head)
            self.force_pushes.append((event, self.head))
        self.change(head={**self.fields["head"], "sha": head})
        self.api.repo.set(f"refs/pull/{self.number}/head", head)

    def event(self, name, by="maintainer", **fields):
        self.change()
        made = {"event": name, "actor": user(by), "created_at": iso(self.api.now), **fields}
        self.timeline.append(made)
        return made

    def _said(self, body, by, role):
        self.change()
        times = dict.fromkeys(("created_at", "updated_at"), iso(self.api.now))
        fields = {"id": next(self.api.ids), "user": user(by), "author_association": role}
        return {**fields, **times, "body": body}

    def comment(self, body, by="maintainer", role="MEMBER"):
        url = f"{self.api.url}/repos/{self.api.project}/issues/{self.number}"
        self.timeline.append({"event": "commented", "issue_url": url, **self._said(body, by, role)})
        return self.timeline[-1]

    def review(self, state="COMMENTED", body="", by="maintainer", role="MEMBER"):
        said = self._said(body, by, role)
        del said["created_at"]
        said["commit_id"] = self.head
        self.reviews.append({"state": state, "submitted_at": said.pop("updated_at"), **said})
        return self.reviews[-1]

    def dismiss(self, review, message, by="owner"):
        told = {"review_id": review["id"], "state": review["state"].lower()}
        self.event("review_dismissed", by, dismissed_review={**told, "dismissal_message": message})
        review["state"] = "DISMISSED"

    def comment_on_commit(self, body, path=None, line=None, by="maintainer"):
        said = {
            **self._said(body, by, "MEMBER"),
            "commit_id": self.head,
            "path": path,
            "line": line,
        }
        entry = {"event": "commit-commented", "commit_id": self.head, "comments": [said]}
        self.timeline.append(entry)

    def thread(self, review, path, line, body, *, first_line=None):
        """Comments on a line of the present head. As on GitHub, the hunk ends at that line."""
        diff = self.api.repo.git("diff", f"{self.fields['base']['sha']}...{self.head}", "--", path)
        hunk, at = [], 0
        for text in diff[diff.index("\n@@") + 1 :].split("\n"):
            if start := re.match(r"@@ -\S+ \+(\d+)", text):
                hunk, at = [], int(start[1]) - 1
            hunk.append(text)
            if (at := at + (text[0] in " +")) == line:
                break
        where = {
            "path": path,
            "side": "RIGHT",
            "subject_type": "line",
            "commit_id": self.head,
            "line": line,
            "original_line": line,
            "diff_hunk": "\n".join(hunk),
            "start_line": first_line,
            "original_start_line": first_line,
        }
        return self._line_comment(review, where, body)

    def reply(self, first, body, by="author", role="CONTRIBUTOR"):
        review = self.review(by=by, role=role)
        return self._line_comment(review, {**first, "in_reply_to_id": first["id"]}, body)

    def _line_comment(self, review, where, body):
        url = f"{self.api.url}/repos/{self.api.project}/pulls/{self.number}"
        said = self._said(body, review["user"]["login"], review["author_association"])
        links = {"pull_request_review_id": review["id"], "pull_request_url": url}
        self.line_comments.append({**where, **said, **links})
        return self.line_comments[-1]

    def edit(self, comment, body):
        """Like deleting and resolving, this does not move the pull request's `updated_at`."""
        comment |= {"body": body, "updated_at": self.api.tick()}
        self.edited.add(comment["id"])

    def retitle(self, title, by="author"):
        self.event("renamed", by, rename={"from": self.fields["title"], "to": title})
        self.change(title=title)

    def add_label(self, name, color="0e8a16", by="maintainer"):
        self.event("labeled", by, label={"name": name, "color": color})
        self.change(labels=[*self.fields["labels"], label(name, color)])

    def mention(self, project, number, title, by="author", *, private=False, **fields):
        """Returns the other item. Changing it does not move this one's `updated_at`."""
        issue = {
            "state": "open",
            "title": title,
            "html_url": f"{self.api.home}/{project}/issues/{number}",
            "repository": {"full_name": project, "private": private},
            **fields,
        }
        self.event("cross-referenced", by, source={"type": "issue", "issue": issue})
        return issue

    def close(self, by="maintainer"):
        self.change(state="closed", closed_at=self.event("closed", by)["created_at"])

    def merge(self, commit_id, by="maintainer"):
        merged = self.event("merged", by, commit_id=commit_id)
        self.timeline.append({**merged, "event": "closed", "commit_id": None})
        times = dict.fromkeys(("merged_at", "closed_at"), merged["created_at"])
        self.change(state="closed", merge_commit_sha=commit_id, merged_by=user(by), **times)

    def as_listed(self):
        base = {**self.fields["base"], "repo": {"full_name": self.api.project}}
        url = f"{self.api.home}/{self.api.project}/pull/{self.number}"
        fields = {key: value for key, value in self.fields.items() if key != "merged_by"}
        return {**fields, "base": base, "html_url": url}

    def as_shown(self):
        counts = {"comments": len(self.comments), "review_comments": len(self.line_comments)}
        return {**self.as_listed(), **counts, "merged_by": self.fields.get("merged_by")}

    def as_graphql(self, size, after):
        """With one page of its threads."""
        threads = {}
        unsent = {review["id"] for review in self.reviews if review["state"] == "PENDING"}
        for each in self.line_comments:
            edited_at = each["updated_at"] if each["id"] in self.edited else None
            state = "PENDING" if each["pull_request_review_id"] in unsent else "SUBMITTED"
            node = {"fullDatabaseId": str(each["id"]), "lastEditedAt": edited_at, "state": state}
            threads.setdefault(each.get("in_reply_to_id", each["id"]), []).append(node)
        pushes = [
            {
                "createdAt": event["created_at"],
                "actor": event["actor"],
                "beforeCommit": {"oid": old},
                "afterCommit": {"oid": event["commit_id"]},
            }
            for event, old in self.force_pushes
        ]
        nodes = [
            {
                "isResolved": first in self.resolved_by,
                "resolvedBy": user(self.resolved_by.get(first)),
                "comments": {"nodes": comments},
            }
            for first, comments in threads.items()
        ]
        is_running = any(run["status"] != "completed" for run in self.check_runs)
        rollup = {"statusCheckRollup": {"state": "PENDING" if is_running else "SUCCESS"}}
        start = int(after or 0)
        paging = {"hasNextPage": start + size < len(nodes), "endCursor": str(start + size)}
        return {
            "totalCommentsCount": len(self.comments) + len(self.line_comments),
            "eventCount": {"totalCount": len(self.timeline) + len(self.reviews)},
            "mentions": {"nodes": [each["source"] for each in self.timeline if "source" in each]},
            "resolutions": {"nodes": [{"isResolved": node["isResolved"]} for node in nodes]},
            "commits": {"nodes": [{"commit": rollup}]},
            "lastEditedAt": None,
            "reviews": {"nodes": [{"lastEditedAt": r.get("updated_at")} for r in self.reviews]},
            "reviewThreads": {"pageInfo": paging, "nodes": nodes[start : start + size]},
            "timelineItems": {"nodes": pushes},
        }


class GitHubApi(RestApi):
    """Serves the REST API below /api/v3, as GitHub Enterprise Server does."""

    home = "https://github.example"

    def __init__(self, repo, project="acme/widgets"):
        super().__init__()
        self.repo = repo
        self.project = self.first_name = project
        self.pulls = {}
        self.ids = itertools.count(1000)
        self.now = APRIL_2023

    @property
    def options(self):
        return "--pulls", "--api-url", f"{self.url}/api/v3/repos/{self.first_name}"

    def tick(self, seconds=10):
        self.now += seconds
        return iso(self.now)

    def open(self, number, head=None, **fields):
        self.pulls[number] = Pull(self, number, head, fields)
        return self.pulls[number]

    def is_free(self, request, status):
        return status == 304 and request.token

    def route(self, request):
        if request.path == "/api/graphql":
            return self._graphql(request)
        found = re.fullmatch("/api/v3/(?:repos/([^/]+/[^/]+)|repositories/1)/(.*)", request.path)
        if not found or found[1] not in (None, self.project, self.first_name):
            return _NOT_FOUND
        if found[1] not in (None, self.project):
            location = f"{self.url}/api/v3/repositories/1/{found[2]}"
            return Reply({"message": "Moved Permanently"}, 301, {"Location": location})
        return self._resource(request, found[2].split("/"))

    def _resource(self, request, segments):
        pulls = list(self.pulls.values())
        match segments:
            case ["pulls"]:
                return self._latest_first(request, [each.as_listed() for each in pulls])
            case ["issues", "comments"]:
                return self._latest_first(request, [c for each in pulls for c in each.comments])
            case ["pulls", "comments"]:
                return self._latest_first(request, [c for p in pulls for c in p.line_comments])
            case ["commits", commit_id, "check-runs"]:
                runs = [run for p in pulls if p.head == commit_id for run in p.check_runs]
                return self.paged(request, runs, "check_runs")
            case ["commits", commit_id, "status"]:
                statuses = [each for p in pulls if p.head == commit_id for each in p.statuses]
                return self.paged(request, statuses, "statuses")
            case [kind, number, *part] if pull := self.pulls.get(int(number)):
                lists = {
                    ("issues", "timeline"): pull.timeline,
                    ("issues", "events"): [e for e in pull.timeline if e not in pull.comments],
                    ("issues", "comments"): pull.comments,
                    ("pulls", "reviews"): pull.reviews,
                    ("pulls", "comments"): pull.line_comments,
                }
                return self.paged(request, lists[kind, *part]) if part else Reply(pull.as_shown())
        return _NOT_FOUND

    def _latest_first(self, request, items):
        assert (request.query["sort"], request.query["direction"]) == ("updated", "desc")
        return self.paged(request, sorted(items, key=lambda each: each["updated_at"], reverse=True))

    def _graphql(self, request):
        if not request.token:
            return Reply({"message": "This endpoint requires you to be authenticated."}, 401)
        variables = request.payload["variables"]
        if f"{variables['owner']}/{variables['name']}" != self.project:
            return Reply({"data": {"repository": None}, "errors": [{"type": "NOT_FOUND"}]})
        asked = re.findall(r"(\w+): pullRequest\(number: (\d+)", request.payload["query"])
        page = variables.get("size", 100), variables.get("after")
        found = {
            alias: (pull := self.pulls.get(int(number))) and pull.as_graphql(*page)
            for alias, number in asked or [("pullRequest", variables["number"])]
        }
        if "milestones(" in request.payload["query"]:
            every = [pull.fields for pull in self.pulls.values()]
            found["labels"] = {"nodes": [each for fields in every for each in fields["labels"]]}
            found["milestones"] = {"nodes": [fields["milestone"] for fields in every]}
        return Reply({"data": {"repository": found}})
