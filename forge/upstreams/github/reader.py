"""Which of GitHub's endpoints are asked for what."""

from collections.abc import Iterator
from dataclasses import replace

from forge.records.conversations import Check, Conversation, Part, Refusal, Snapshot
from forge.records.pulls import MAX_NUMBER, Details
from forge.upstreams.client import Answer, Client
from forge.upstreams.errors import RefusedError
from forge.upstreams.github import events, fields, graphql
from forge.upstreams.host import Feed, GoneError, Touch
from forge.upstreams.paging import FULL_PAGE, Page, PageSize
from forge.upstreams.revalidator import Revalidator
from forge.upstreams.values import Value

MEDIA_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}

_LATEST_FIRST = "sort=updated&direction=desc"
_FEEDS = {"issues/comments": "issue_url", "pulls/comments": "pull_request_url"}
_MOST_FEED_ITEMS = 1100
_MISSING = (404, 410)
_GONE = "gone;"

_Stamps = dict[int, tuple[int, int]]  # by a comment's id: its pull request's number, and its time


class GitHub:
    first_page = f"pulls?state=all&{_LATEST_FIRST}"
    spare_requests = 2
    blind_seconds = 0

    def __init__(self, client: Client, page_sizes: dict[str, PageSize]) -> None:
        self._client = client
        self._page_sizes = page_sizes
        self.names: set[str] = set()
        self.is_unchanged_free = bool(client.api.token)
        client.headers.update(MEDIA_HEADERS)

    def listed(self, page: Answer) -> tuple[list[Details], str | None]:
        return [fields.details(item) for item in page.items], page.next_page

    def read(self, number: int, source: Revalidator, listed: Details | None) -> Snapshot:
        pull, details = self._pull(number, source, listed)
        # Read first: its mark must not be newer than the rest, or an audit would miss a change.
        extras = self._extras(details, source)
        timeline = source.optional(Part.EVENTS, f"issues/{number}/timeline")
        if timeline is None:
            timeline = source.optional(Part.EVENTS, f"issues/{number}/events") or []
        comments = [item for item in timeline if item["event"].line == "commented"]
        if len(comments) != pull["comments"].raw:
            comments = source.optional(Part.COMMENTS, f"issues/{number}/comments") or comments
        reviews = source.optional(Part.REVIEWS, f"pulls/{number}/reviews") or []
        on_lines: list[Value] = []
        if pull["review_comments"].raw != 0:
            on_lines = source.optional(Part.THREADS, f"pulls/{number}/comments") or []
        project = pull["base"]["repo"]["full_name"].line
        project = project or graphql.project_of(self._client, details)
        verdicts = events.with_dismissals(tuple(fields.reviews(reviews)), timeline)
        conversation = Conversation(
            comments=tuple(map(fields.comment, comments)),
            reviews=verdicts,
            threads=(*fields.threads(on_lines, reviews), *events.commit_threads(timeline)),
            events=events.with_reviewers(tuple(events.events(timeline, project)), verdicts),
            checks=self._checks(details.head_id, source),
        )
        mark = _counts(pull) if pull else _GONE
        snapshot = Snapshot(fields.completed(details, conversation), conversation, mark)
        return graphql.with_extras(snapshot, extras) if extras else snapshot

    @staticmethod
    def _pull(number: int, source: Revalidator, listed: Details | None) -> tuple[Value, Details]:
        path = f"pulls/{number}"
        try:
            pull = source.get(path).data
        except RefusedError as error:
            if error.status not in _MISSING:
                raise
            # Believe that it is gone only if a second endpoint says so too.
            if listed:
                source.optional(Part.COMMENTS, f"issues/{number}/comments")
            second = source.refusals.get(Part.COMMENTS)
            if listed is None or (second and second.status in _MISSING):
                raise GoneError(error) from None
            source.note(Part.DETAILS, path, error)
            return Value(None), listed
        if not pull["number"]:
            raise RefusedError(200, f"the API's answer for {path} is not a pull request")
        return pull, replace(fields.details(pull), number=number)

    def _extras(self, details: Details, source: Revalidator) -> list[Value]:
        try:
            return graphql.read_extras(self._client, details)
        except RefusedError as error:
            if error.status >= 500:
                raise
            source.note(Part.EXTRAS, "graphql", error)
            return []

    @staticmethod
    def _checks(commit_id: str, source: Revalidator) -> tuple[Check, ...]:
        if not commit_id:
            return ()
        return tuple(
            parse(item)
            for endpoint, key, parse in fields.CHECK_SYSTEMS
            for item in source.optional(Part.CHECKS, f"commits/{commit_id}/{endpoint}", key) or ()
        )

    def probe(self, refusal: Refusal, details: Details) -> None:
        if refusal.part is Part.EXTRAS:
            graphql.read_extras(self._client, details)
        else:
            self._client.get(Page(refusal.path).path_at(1))

    def touched(self, feeds: dict[str, Feed], since: int) -> Iterator[Touch]:
        for path in _FEEDS:
            feeds[path], touches = self._read_feed(path, feeds.get(path) or Feed(since))
            yield from touches

    def _read_feed(self, path: str, feed: Feed) -> tuple[Feed, list[Touch]]:
        """Reads back to the newest comment that the last import saw."""
        client, page_size = self._client, self._page_sizes.setdefault(path, PageSize())
        first = Page(f"{path}?{_LATEST_FIRST}")
        try:
            page, size = page_size.read(first, lambda at: client.get_if_changed(at, feed.etag))
        except RefusedError as error:
            if error.status not in (403, 404, 410):  # issues may be switched off
                raise
            return feed, []
        if page is None:
            return feed, []
        latest, etag = _stamps(page, _FEEDS[path]), page.etag
        stamps, asked_for = dict(latest), size
        while page.next_page and stamps and asked_for < _MOST_FEED_ITEMS:
            # A small page may end among the comments of one second, so it must reach past that.
            far_enough = feed.newest - 1 if size < FULL_PAGE else feed.newest
            if _oldest(stamps) <= far_enough:
                break
            page, size = page_size.read(Page(page.next_page, size, len(page.items)), client.get)
            stamps |= _stamps(page, _FEEDS[path])
            asked_for += size
        newest = max([feed.newest, *(at for _, at in latest.values())])
        touches = _differences(feed, stamps, is_whole=page.next_page is None)
        return Feed(newest, etag, latest), list(touches)

    def audit(self, candidates: list[Snapshot], requests: int) -> dict[int, bool]:
        if self._client.api.token:
            page_size = self._page_sizes.setdefault("marks", PageSize())
            pulls = [each.details for each in candidates]
            marks, self.names = graphql.read_marks(self._client, pulls, page_size)
            if marks:
                return {
                    each.details.number: _has_other_mark(each, marks[each.details.number])
                    for each in candidates
                    if each.details.number in marks
                }
            requests = max(1, requests - 1)
        elif candidates[0].conversation.has_running_checks:
            return {candidates[0].details.number: self._has_other_checks(candidates[0])}
        return {each.details.number: self._has_other_counts(each) for each in candidates[:requests]}

    def _has_other_checks(self, stored: Snapshot) -> bool:
        try:
            checks = self._checks(stored.details.head_id, Revalidator.resume(self._client, None))
        except RefusedError:
            return True
        if Part.CHECKS in stored.conversation.refused:  # so only some of them can be compared
            return not set(checks) <= set(stored.conversation.checks)
        return checks != stored.conversation.checks

    def _has_other_counts(self, stored: Snapshot) -> bool:
        try:
            counts = _counts(self._client.get(f"pulls/{stored.details.number}").data)
        except RefusedError as error:
            return not (error.status in _MISSING and stored.mark.startswith(_GONE))
        return not stored.mark.startswith(counts)


def _has_other_mark(stored: Snapshot, mark: str) -> bool:
    # If GraphQL was refused, there is no mark to compare with, and the refusal is retried anyway.
    is_comparable = Part.EXTRAS not in stored.conversation.refused
    return not mark or (is_comparable and not stored.mark.endswith(mark))


def _differences(feed: Feed, stamps: _Stamps, *, is_whole: bool) -> Iterator[Touch]:
    for comment_id, (number, at) in stamps.items():
        if at >= feed.newest and feed.seen.get(comment_id) != (number, at):
            yield Touch(number, comment_id, at)
    # A comment that is missing was deleted, unless it is older than the pages that were read.
    covered_after = -1 if is_whole else _oldest(stamps)
    for comment_id, (number, at) in feed.seen.items():
        if comment_id not in stamps and at > covered_after:
            yield Touch(number, comment_id, None)


def _counts(pull: Value) -> str:
    return f"{pull['comments'].number} {pull['review_comments'].number};"


def _stamps(page: Answer, url_key: str) -> _Stamps:
    def number(comment: Value) -> int:
        return min(Value(comment[url_key].line.rpartition("/")[2]).number, MAX_NUMBER)

    return {each["id"].number: (number(each), each["updated_at"].time) for each in page.items}


def _oldest(stamps: _Stamps) -> int:
    return min((at for _, at in stamps.values()), default=0)
