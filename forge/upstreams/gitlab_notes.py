"""GitLab's discussions as our records. Many events exist there only as English sentences."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace

from forge.pulls import Comment, Conversation, Event, Kind, Position, Review, Thread, Verdict
from forge.upstreams.gitlab_fields import user
from forge.upstreams.values import Value

_SAME_MOMENT_SECONDS = 2
_VERDICTS = {
    "approved this merge request": Verdict.APPROVED,
    "requested changes": Verdict.CHANGES_REQUESTED,
}
_PLAIN_EVENTS = {
    "marked this merge request as **draft**": Kind.DRAFTED,
    "marked this merge request as **ready**": Kind.READIED,
    "locked this merge request": Kind.LOCKED,
    "unlocked this merge request": Kind.UNLOCKED,
}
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
_RETARGETED = re.compile("changed target branch from `(.*)` to `(.*)`")
_MENTIONED = re.compile(r"mentioned in (?:merge request|issue|commit|epic|task) (\S+)")
# Git tells of these itself.
_OF_COMMITS = re.compile(r"added \d+ (new )?commits?|changed this (line|file) in ")


def conversation(discussions: list[Value]) -> Conversation:
    comments: list[Comment] = []
    threads, system = [], []
    for discussion in discussions:
        # The token may see internal notes, which visitors must not.
        notes = [n for n in discussion["notes"].each if not (n["internal"] or n["confidential"])]
        system += [_comment(note) for note in notes if note["system"]]
        if written := [note for note in notes if not note["system"]]:
            if discussion["individual_note"]:
                comments += map(_comment, written)
            else:
                threads.append(_thread(discussion["id"].line, written))
    system = [note for note in system if not _is_mention_from_elsewhere(note)]
    verdicts = (
        Review(replace(n, body=""), _VERDICTS[n.body]) for n in system if n.body in _VERDICTS
    )
    return Conversation(
        comments=tuple(comments),
        reviews=tuple(verdicts),
        threads=tuple(threads),
        events=tuple(event for note in system for event in _events(note)),
        system_notes=tuple(system),
    )


def _is_mention_from_elsewhere(note: Comment) -> bool:
    """The API does not say whether that other project is one that visitors may know of."""
    mention = _MENTIONED.fullmatch(note.body)
    return bool(mention and not re.fullmatch("[#!][0-9]+|[0-9a-f]+", mention[1]))


def _comment(note: Value) -> Comment:
    at, updated_at = note["created_at"].time, note["updated_at"].time
    # Resolving touches a note, and so does each push that moves its line.
    is_edited = updated_at > max(at, note["resolved_at"].time) + _SAME_MOMENT_SECONDS
    is_edited &= not note["position"]
    return Comment(
        note["id"].number, user(note["author"]), at, note["body"].text, updated_at, is_edited
    )


def _thread(thread_id: str, notes: list[Value]) -> Thread:
    resolvable = [note for note in notes if note["resolvable"]]
    is_resolved = all(note["resolved"] for note in resolvable) if resolvable else None
    return Thread(
        comments=tuple(map(_comment, notes)),
        id=thread_id,
        position=_position(notes[0]["position"]) if notes[0]["position"] else None,
        is_resolved=is_resolved,
        resolved_by=user(resolvable[-1]["resolved_by"]) if is_resolved else None,
    )


def _position(item: Value) -> Position:
    key = "new_line" if item["new_line"] else "old_line"
    last, first = item[key].number, item["line_range"]["start"][key].number
    return Position(
        path=(item["new_path"] or item["old_path"]).text[:4096],
        old_path=item["old_path"].text[:4096],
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


def _events(note: Comment) -> Iterator[Event]:
    event, said = Event(Kind.NOTED, note.at, note.author), note.body[:4000]
    if said in _VERDICTS or _OF_COMMITS.match(said):
        return
    if said in _PLAIN_EVENTS:
        yield replace(event, kind=_PLAIN_EVENTS[said])
    elif people := _PEOPLE.fullmatch(said):
        for login in re.findall(r"@([\w.-]+)", people[2]):
            yield replace(event, kind=_ABOUT_PEOPLE[people[1]], text=login)
    elif titles := _RETITLED.fullmatch(said) or _RETITLED_IN_HTML.fullmatch(said):
        yield replace(event, kind=Kind.RETITLED, old=_title(titles[1]), new=_title(titles[2]))
    elif branches := _RETARGETED.fullmatch(said):
        yield replace(event, kind=Kind.RETARGETED, old=branches[1], new=branches[2])
    elif mention := _MENTIONED.fullmatch(said):
        yield replace(event, kind=Kind.MENTIONED, new=mention[1])
    else:
        yield replace(event, text=said.partition("\n")[0])


def _title(marked: str) -> str:
    """Without the marks around the words that changed."""
    return html.unescape(re.sub(r"\{[+-]|[+-]\}|</?span[^>]*>|\\(?=\W)", "", marked))
