"""Which of GitLab's endpoints are asked for what."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from forge.records.conversations import (
    Check,
    Conversation,
    Event,
    Kind,
    Part,
    Refusal,
    Snapshot,
    Thread,
)
from forge.records.pulls import Details, State
from forge.upstreams.client import Answer, Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.gitlab import fields, notes
from forge.upstreams.host import Feed, GoneError, Touch
from forge.upstreams.paging import FULL_PAGE, Page
from forge.upstreams.revalidator import Revalidator
from forge.upstreams.values import Value

_MOST_EARLIER_DIFFS = 20


class GitLab:
    first_page = "merge_requests?state=all&order_by=updated_at&sort=desc&with_labels_details=true"
    is_unchanged_free = False
    spare_requests = 4
    # Writing or editing a note moves the time of update, but only if that is over a minute old.
    blind_seconds = 60

    def __init__(self, client: Client) -> None:
        self._client = client
        self.names: set[str] = set()

    def listed(self, page: Answer) -> tuple[list[Details], str | None]:
        items = page.items
        listed, next_page = [fields.details(item) for item in items], page.next_page
        # Page by time where possible. A deletion shifts numbered pages, and GitLab limits how
        # far they go.
        if next_page and listed and 0 < listed[-1].updated_at < listed[0].updated_at - 1:
            before = fields.iso_time(listed[-1].updated_at + 1)
            next_page = f"{self.first_page}&updated_before={quote(before)}"
        return listed, next_page

    def read(self, number: int, source: Revalidator, listed: Details | None) -> Snapshot:
        path = f"merge_requests/{number}"
        try:
            request = source.get(f"{path}?with_labels_details=true").data
        except RefusedError as error:
            raise GoneError(error) if error.status == 404 else error from None
        if not request["iid"]:
            raise RefusedError(200, f"the API's answer for {path} is not a merge request")
        details = replace(fields.details(request), number=number)
        conversation = Conversation(checks=fields.pipeline(request), needs_token=True)
        if not self._client.api.token:
            return Snapshot(details, conversation, _request_mark(request))
        mark = _request_mark(request) + self._notes_mark(number)
        conversation = notes.conversation(source.all(f"{path}/discussions"))
        versions = _events(source, f"{path}/versions")
        threads = notes.marked_outdated(conversation.threads, details.head_id)
        diffs = self._earlier_diffs(source, path, versions, threads)
        events = (
            *self._with_issues(source, conversation.events),
            *fields.label_events(_events(source, f"{path}/resource_label_events")),
            *fields.state_events(_events(source, f"{path}/resource_state_events"), details),
            *fields.milestone_events(_events(source, f"{path}/resource_milestone_events")),
            *notes.with_pushers(fields.pushes(versions), conversation.system_notes),
        )
        conversation = replace(
            conversation,
            reviews=tuple(fields.with_commit(each, versions) for each in conversation.reviews),
            threads=tuple(notes.with_hunk(thread, diffs) for thread in threads),
            events=tuple(sorted(events, key=lambda event: event.at)),
            checks=self._jobs(source, request) or fields.pipeline(request),
        )
        return Snapshot(details, conversation, mark)

    @staticmethod
    def _earlier_diffs(
        source: Revalidator, path: str, versions: list[Value], threads: tuple[Thread, ...]
    ) -> dict[str, list[Value]]:
        """The diffs of outdated threads. Git lacks those force-pushed away between two syncs."""
        places = (thread.position for thread in threads if thread.position)
        heads = {place.head_id for place in places if place.is_outdated and place.line}
        ids = {each["head_commit_sha"].commit_id: each["id"].number for each in versions}
        diffs = {}
        for head in [head for head in ids if head in heads][:_MOST_EARLIER_DIFFS]:
            version = f"{path}/versions/{ids[head]}"
            try:
                diffs[head] = source.get(version).data["diffs"].each
            except RefusedError as error:  # a huge diff may time out; import the rest without it
                source.note(Part.EXTRAS, version, error)
        return diffs

    @staticmethod
    def _with_issues(source: Revalidator, events: tuple[Event, ...]) -> list[Event]:
        named = {e.new[1:] for e in events if e.kind is Kind.MENTIONED and e.new.startswith("#")}
        query = "&".join(f"iids%5B%5D={number}" for number in sorted(named)[:FULL_PAGE])
        issues = source.optional(Part.EXTRAS, f"issues?{query}") if named else []
        return [fields.with_issue(event, issues or []) for event in events]

    def _jobs(self, source: Revalidator, request: Value) -> tuple[Check, ...]:
        head, project = request["sha"].commit_id, request["head_pipeline"]["project_id"].number
        # A fork's pipeline runs in the fork, whose jobs this project does not list.
        if not head or project not in (0, request["project_id"].number):
            return ()
        jobs = source.optional(Part.CHECKS, f"repository/commits/{head}/statuses")
        return tuple(map(fields.job, jobs or ()))

    def _notes_mark(self, number: int) -> str:
        """Changes when a note is written, edited, resolved or deleted."""
        query = "order_by=updated_at&sort=desc&per_page=1"
        try:
            page = self._client.get(f"merge_requests/{number}/notes?{query}")
        except RefusedError as error:
            if error.status != 404:
                raise
            return "[gone]"
        latest = "".join(f"{note['updated_at'].line} {note['resolved'].raw}" for note in page.items)
        return f"[{page.total} {latest}]"

    def touched(self, feeds: dict[str, Feed], since: int) -> Iterator[Touch]:
        """GitLab has no list of a whole project's comments."""
        return iter(())

    def audit(self, candidates: list[Snapshot], requests: int) -> dict[int, bool]:
        changed, has_token = {}, bool(self._client.api.token)
        for details, conversation, mark in candidates:
            number = details.number
            # A pipeline ends, or is retried, without touching the merge request or its notes.
            may_be_retried = details.state is State.OPEN and any(
                check.outcome == "failed" for check in conversation.checks
            )
            asks_request = conversation.has_running_checks or may_be_retried or not has_token
            if has_token:
                requests -= 1  # for its notes
            if asks_request:
                requests -= 1
            if requests < 0:
                break
            try:
                changed[number] = has_token and not mark.endswith(self._notes_mark(number))
                if asks_request:
                    request = self._client.get(f"merge_requests/{number}").data
                    changed[number] |= not mark.startswith(_request_mark(request))
            except RefusedError:
                changed[number] = True
        return changed

    def probe(self, refusal: Refusal, details: Details) -> None:
        if self._client.api.token:  # without one, a reading asks for none of these parts
            self._client.get(Page(refusal.path).path_at(1))


def _events(source: Revalidator, path: str) -> list[Value]:
    return source.optional(Part.EVENTS, path) or []


def _request_mark(request: Value) -> str:
    """Changes with the number of notes, and with the pipeline."""
    pipeline = " ".join(request["head_pipeline"][key].line for key in ("status", "updated_at"))
    return f"{request['user_notes_count'].number} {pipeline};"
