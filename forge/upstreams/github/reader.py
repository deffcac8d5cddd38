"""Which of GitHub's endpoints are asked for what."""

from collections.abc import Iterator
from dataclasses import replace

from forge.records.pulls import MAX_NUMBER, Check, Conversation, Details, Snapshot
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
_AUDIT_REQUESTS = 2
_GONE = "gone;"

_Stamps = dict[int, tuple[int, int]]  # by a comment's id: its pull request's number, and its time


class GitHub:
    first_page = f"pulls?state=all&{_LATEST_FIRST}"

    def __init__(self, client: Client, page_sizes: dict[str, PageSize]) -> None:
        self._client = client
        self._page_sizes = page_sizes
        self.is_unchanged_free = bool(client.api.token)
        client.headers.update(MEDIA_HEADERS)

    def listed(self, page: Answer) -> tuple[list[Details], str | None]:
        return [fields.details(item) for item in page.items], page.next_page

    def read(self, number: int, source: Revalidator, listed: Details | None) -> Snapshot:
        comments_path = f"issues/{number}/comments"
        try:
            pull = source.get(f"pulls/{number}").data
            details, mark = replace(fields.details(pull), number=number), _counts(pull)
        except RefusedError as error:
            if error.status not in (404, 410):
                raise
            # Erase a conversation only if a second endpoint also says that it is gone.
            if listed is None or source.all_or_none(comments_path) is None:
                raise GoneError(error) from None
            pull, details, mark = Value(None), listed, _GONE
        # Read first: its mark must not be newer than the rest, or an audit would miss a change.
        extras = graphql.read_extras(self._client, details)
        timeline = source.all_or_none(f"issues/{number}/timeline")
        if timeline is None:
            timeline = source.all_or_none(f"issues/{number}/events") or []
        comments = [item for item in timeline if item["event"].line == "commented"]
        if len(comments) != pull["comments"].raw:
            comments = source.all_or_none(comments_path) or comments
        reviews = source.all_or_none(f"pulls/{number}/reviews") or []
        has_none = pull["review_comments"].raw == 0
        line_comments = [] if has_none else source.all_or_none(f"pulls/{number}/comments") or []
        verdicts = events.with_dismissals(tuple(fields.reviews(reviews)), timeline)
        told = tuple(events.events(timeline, pull["base"]["repo"]["full_name"].line))
        conversation = Conversation(
            comments=tuple(map(fields.comment, comments)),
            reviews=verdicts,
            threads=(*fields.threads(line_comments, reviews), *events.commit_threads(timeline)),
            events=events.with_reviewers(told, verdicts),
            checks=self._checks(details.head_id, source),
        )
        snapshot = Snapshot(fields.completed(details, conversation), conversation, mark)
        return graphql.with_extras(snapshot, extras) if extras else snapshot

    def _checks(self, commit_id: str, source: Revalidator) -> tuple[Check, ...]:
        found: list[Check] = []
        for endpoint, key, parse in fields.CHECK_SYSTEMS if commit_id else ():
            try:
                found += map(parse, source.all(f"commits/{commit_id}/{endpoint}", key))
            except RefusedError as error:
                if error.status not in (403, 404, 422):  # a narrow token, or a commit that is gone
                    raise
        return tuple(found)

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
            if _oldest(stamps) + (size < FULL_PAGE) <= feed.newest:
                break
            page, size = page_size.read(Page(page.next_page, size, len(page.items)), client.get)
            stamps |= _stamps(page, _FEEDS[path])
            asked_for += size
        newest = max([feed.newest, *(at for _, at in latest.values())])
        touches = _differences(feed, stamps, is_whole=page.next_page is None)
        return Feed(newest, etag, latest), list(touches)

    def audit(self, candidates: list[Snapshot]) -> dict[int, bool]:
        requests_left = _AUDIT_REQUESTS
        if self._client.api.token:
            page_size = self._page_sizes.setdefault("marks", PageSize())
            pulls = [each.details for each in candidates]
            if marks := graphql.read_marks(self._client, pulls, page_size):
                return {n: not mark.endswith(marks[n]) for n, mark in _marks_of(candidates)}
            requests_left -= 1
        details, conversation, _ = candidates[0]
        if conversation.has_running_checks and requests_left == len(fields.CHECK_SYSTEMS):
            checks = self._checks(details.head_id, Revalidator.resume(self._client, None))
            return {details.number: checks != conversation.checks}
        return {
            number: not mark.startswith(self._current_counts(number))
            for number, mark in _marks_of(candidates[:requests_left])
        }

    def _current_counts(self, number: int) -> str:
        try:
            return _counts(self._client.get(f"pulls/{number}").data)
        except RefusedError as error:
            if error.status not in (404, 410):
                raise
            return _GONE


def _differences(feed: Feed, stamps: _Stamps, *, is_whole: bool) -> Iterator[Touch]:
    for comment_id, (number, at) in stamps.items():
        if at >= feed.newest and feed.seen.get(comment_id) != (number, at):
            yield Touch(number, comment_id, at)
    # A comment that is missing was deleted, unless it is older than the pages that were read.
    covered_after = -1 if is_whole else _oldest(stamps)
    for comment_id, (number, at) in feed.seen.items():
        if comment_id not in stamps and at > covered_after:
            yield Touch(number, comment_id, None)


def _marks_of(snapshots: list[Snapshot]) -> list[tuple[int, str]]:
    return [(each.details.number, each.mark) for each in snapshots]


def _counts(pull: Value) -> str:
    return f"{pull['comments'].number} {pull['review_comments'].number};"


def _stamps(page: Answer, url_key: str) -> _Stamps:
    def number(comment: Value) -> int:
        return min(Value(comment[url_key].line.rpartition("/")[2]).number, MAX_NUMBER)

    return {each["id"].number: (number(each), each["updated_at"].time) for each in page.items}


def _oldest(stamps: _Stamps) -> int:
    return min((at for _, at in stamps.values()), default=0)
