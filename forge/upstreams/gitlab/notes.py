"""GitLab's discussions as our records. Many events exist there only as English sentences."""

import html
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from forge.records.conversations import (
    Comment,
    Conversation,
    Event,
    Kind,
    OnCommit,
    Position,
    Review,
    Thread,
    Verdict,
)
from forge.records.pull_events import GITLAB_LOGIN, recognised
from forge.upstreams.gitlab.fields import user
from forge.upstreams.values import SAME_MOMENT_SECONDS, Value

_PUSH_NOTED_SECONDS = 60
_VERDICTS = {
    "approved this merge request": Verdict.APPROVED,
    "requested changes": Verdict.CHANGES_REQUESTED,
    "left review comments": Verdict.COMMENTED,
}
_UNAPPROVED = "unapproved this merge request"
_ASKED_AGAIN = " and removed approval"  # ends the request for a review from someone who approved
_ABOUT_PEOPLE = {
    "assigned to": Kind.ASSIGNED,
    "unassigned": Kind.UNASSIGNED,
    "requested review from": Kind.REVIEW_REQUESTED,
    "removed review request for": Kind.REVIEW_UNREQUESTED,
}
_PEOPLE = re.compile(f"({'|'.join(_ABOUT_PEOPLE)}) (@[\\w.-]+(?:(?:, | and |, and )@[\\w.-]+)*)")
_RETITLED = re.compile(r"changed title from \*\*(.*)\*\* to \*\*(.*)\*\*")
_RETITLED_IN_HTML = re.compile(
    r"<\w+>changed title from <code[^>]*>(.*)</code> to <code[^>]*>(.*)</code>.*"
)
_MENTIONED = re.compile(r"mentioned in [a-z ]+ ([#!][0-9]+|[0-9a-f]{7,40})")
_FOREIGN_REFERENCE = re.compile(r"\w[#!&][0-9]|\w@[0-9a-f]{7}")
_HUNK = re.compile(r"@@ -(\d{1,9})\S* \+(\d{1,9})")
_PUSH = re.compile(r"added \d+ (new )?commits?")
# Notes to skip, because git or the merge request's own fields give the same facts.
_KNOWN_OTHERWISE = re.compile(f"{_PUSH.pattern}|changed this (line|file) in |merged$")


def conversation(discussions: list[Value]) -> Conversation:
    comments: list[Comment] = []
    threads, system = [], []
    for discussion in discussions:
        # The token may see internal notes, which visitors must not see.
        notes = [n for n in discussion["notes"].each if not (n["internal"] or n["confidential"])]
        system += [_comment(note) for note in notes if note["system"]]
        if written := [note for note in notes if not note["system"]]:
            if discussion["individual_note"]:
                comments += map(_comment, written)
            else:
                threads.append(_thread(discussion["id"].line, written))
    system = sorted((n for n in system if not _names_another_project(n)), key=lambda n: n.at)
    return Conversation(
        comments=tuple(comments),
        reviews=_reviews(system),
        threads=tuple(threads),
        events=tuple(event for note in system for event in _events(note)),
        system_notes=tuple(system),
    )


def _names_another_project(note: Comment) -> bool:
    """Such notes are left out, since the API does not say whether that project is private."""
    if note.body.startswith("mentioned in "):
        return not _MENTIONED.fullmatch(note.body)
    quoting = (Kind.NOTED, Kind.AUTO_MERGE_DISABLED, Kind.DEQUEUED)  # these keep GitLab's words
    return any(e.kind in quoting and _FOREIGN_REFERENCE.search(e.text) for e in _events(note))


def _reviews(system: list[Comment]) -> tuple[Review, ...]:
    reviews: list[Review] = []
    approvals: dict[str, int] = {}  # by login: the index in `reviews` of the latest approval
    for note in system:
        withdrawn = []
        if verdict := _VERDICTS.get(note.body):
            if verdict is Verdict.APPROVED:
                approvals[note.author.login] = len(reviews)
            reviews.append(Review(replace(note, body=""), verdict))
        elif note.body == _UNAPPROVED:
            withdrawn = [note.author.login]
        elif note.body.startswith("reset approvals from ") or note.body.endswith(_ASKED_AGAIN):
            withdrawn = GITLAB_LOGIN.findall(note.body)
        for place in (approvals[login] for login in withdrawn if login in approvals):
            reviews[place] = replace(
                reviews[place], verdict=Verdict.DISMISSED, dismissed_verdict=Verdict.APPROVED
            )
    return tuple(reviews)


def with_pushers(pushes: Iterable[Event], system: tuple[Comment, ...]) -> Iterator[Event]:
    """A version of the diff does not say who pushed it, but the note that follows it does."""
    notes = [note for note in system if _PUSH.match(note.body)]
    for push in pushes:
        after = bisect_left(notes, push.at, key=lambda note: note.at)
        is_told = after < len(notes) and notes[after].at - push.at <= _PUSH_NOTED_SECONDS
        yield replace(push, actor=notes[after].author) if is_told else push


def _comment(note: Value) -> Comment:
    at, updated_at = note["created_at"].time, note["updated_at"].time
    # No field says that a note was edited, and resolving it also moves its time of update.
    is_edited = updated_at > max(at, note["resolved_at"].time) + SAME_MOMENT_SECONDS
    return Comment(
        note["id"].number, user(note["author"]), at, note["body"].text, updated_at, is_edited
    )


def _thread(thread_id: str, notes: list[Value]) -> Thread:
    resolvable = [note for note in notes if note["resolvable"]]
    is_resolved = all(note["resolved"] for note in resolvable) if resolvable else None
    resolver = resolvable[-1]["resolved_by"] if is_resolved else None
    comments = list(map(_comment, notes))
    # Reopening a thread gives all its notes the same time of update, which is no edit.
    touches = Counter(comment.updated_at for comment in comments)
    position = _position(notes[0]["position"]) if notes[0]["position"] else None
    on_commit = None
    if commit_id := notes[0]["commit_id"].commit_id:
        where = position or Position("")
        on_commit = OnCommit(commit_id, where.path, where.line)
    return Thread(
        comments=tuple(
            replace(each, is_edited=False) if touches[each.updated_at] > 1 else each
            for each in comments
        ),
        id=thread_id,
        position=position,
        is_resolved=is_resolved,
        resolved_by=user(resolver) if resolver else None,
        on_commit=on_commit,
    )


def _position(item: Value) -> Position:
    key = "new_line" if item["new_line"] else "old_line"
    last, first = item[key].number, item["line_range"]["start"][key].number
    return Position(
        path=(item["new_path"] or item["old_path"]).path,
        old_path=item["old_path"].path,
        side="new" if item["new_line"] else "old",
        line=last or None,
        line_count=last - first + 1 if 0 < first <= last else 1,
        base_id=item["base_sha"].commit_id,
        head_id=item["head_sha"].commit_id,
    )


def marked_outdated(threads: tuple[Thread, ...], head_id: str) -> tuple[Thread, ...]:
    """GitLab moves a thread along to each new head for as long as its line is still there."""
    return tuple(
        replace(each, position=replace(each.position, is_outdated=each.position.head_id != head_id))
        if each.position
        else each
        for each in threads
    )


def with_hunk(thread: Thread, diffs: dict[str, list[Value]]) -> Thread:
    """`diffs` has the changed files of earlier versions, by head."""
    if not (where := thread.position):
        return thread
    files = (file for file in diffs.get(where.head_id, ()) if file["new_path"].text == where.path)
    hunk = next((_hunk_down_to(where, file["diff"].text) for file in files), "")
    return replace(thread, position=replace(where, hunk=hunk))


def _hunk_down_to(where: Position, diff: str) -> str:
    lines, top, number = diff.split("\n"), None, 0
    signs = (" ", "+" if where.side == "new" else "-")
    for index, line in enumerate(lines):
        if header := _HUNK.match(line):
            top, number = index, int(header[2 if where.side == "new" else 1])
        elif top is not None and line.startswith(signs):
            if number == where.line:
                return "\n".join(lines[top : index + 1])
            number += 1
    return ""


def _events(note: Comment) -> Iterator[Event]:
    event, said = Event(Kind.NOTED, note.at, note.author), note.body[:4000]
    if said in _VERDICTS or _KNOWN_OTHERWISE.match(said):
        return
    # One note may both add and remove people, with "and" between its two halves.
    if said and _PEOPLE.sub("", said) in ("", " and ", _ASKED_AGAIN):
        for action, people in _PEOPLE.findall(said):
            for login in GITLAB_LOGIN.findall(people):
                yield replace(event, kind=_ABOUT_PEOPLE[action], text=login)
    elif titles := _RETITLED.fullmatch(said) or _RETITLED_IN_HTML.fullmatch(said):
        # Drop the marks around the words that changed, and Markdown's escapes.
        marks = r"\{[+-]|[+-]\}|\\(?=[\W_])" if titles.re is _RETITLED else "</?span[^>]*>"
        old, new = (html.unescape(re.sub(marks, "", title)) for title in titles.groups())
        yield replace(event, kind=Kind.RETITLED, old=old, new=new)
    else:
        event = recognised(replace(event, text=said.partition("\n")[0]))
        yield replace(event, is_pull=event.kind is Kind.MENTIONED and event.new.startswith("!"))
