"""Recognises events by a host's name or sentence for them, and draws conclusions from events.

An event that forge does not know is stored as the host gave it. `recognised` also runs when a
conversation is read, so a kind that is added later shows in words without another import.
"""

import re
from dataclasses import replace

from forge.records.conversations import Conversation, Event, Kind
from forge.records.pulls import Details

_AUTO_MERGE_METHODS = {"auto_squash_enabled": "squash", "auto_rebase_enabled": "rebase"}
_GITHUB_NAMES = {
    "added_to_merge_queue": Kind.QUEUED,
    "added_to_project": Kind.ADDED_TO_PROJECT,
    "added_to_project_v2": Kind.ADDED_TO_PROJECT,
    "assigned": Kind.ASSIGNED,
    "auto_merge_disabled": Kind.AUTO_MERGE_DISABLED,
    "auto_merge_enabled": Kind.AUTO_MERGE_ENABLED,
    "auto_rebase_enabled": Kind.AUTO_MERGE_ENABLED,
    "auto_squash_enabled": Kind.AUTO_MERGE_ENABLED,
    "automatic_base_change_failed": Kind.RETARGET_FAILED,
    "automatic_base_change_succeeded": Kind.RETARGETED,
    "base_ref_changed": Kind.RETARGETED,
    "base_ref_deleted": Kind.TARGET_DELETED,
    "base_ref_force_pushed": Kind.TARGET_FORCE_PUSHED,
    "closed": Kind.CLOSED,
    "comment_deleted": Kind.COMMENT_DELETED,
    "commit-commented": Kind.COMMIT_COMMENTED,
    "connected": Kind.CONNECTED,
    "convert_to_draft": Kind.DRAFTED,
    "converted_note_to_issue": Kind.ADDED_TO_PROJECT,
    "converted_to_discussion": Kind.CONVERTED_TO_DISCUSSION,
    "copilot_work_finished": Kind.AGENT_FINISHED,
    "copilot_work_finished_failure": Kind.AGENT_FAILED,
    "copilot_work_started": Kind.AGENT_STARTED,
    "cross-referenced": Kind.MENTIONED,
    "demilestoned": Kind.DEMILESTONED,
    "deployed": Kind.DEPLOYED,
    "deployment_environment_changed": Kind.ENVIRONMENT_CHANGED,
    "disconnected": Kind.DISCONNECTED,
    "head_ref_deleted": Kind.BRANCH_DELETED,
    "head_ref_force_pushed": Kind.FORCE_PUSHED,
    "head_ref_restored": Kind.BRANCH_RESTORED,
    "labeled": Kind.LABELED,
    "locked": Kind.LOCKED,
    "marked_as_duplicate": Kind.DUPLICATE_MARKED,
    "merged": Kind.MERGED,
    "milestoned": Kind.MILESTONED,
    "moved_columns_in_project": Kind.MOVED_IN_PROJECT,
    "pinned": Kind.PINNED,
    "project_v2_item_status_changed": Kind.MOVED_IN_PROJECT,
    "ready_for_review": Kind.READIED,
    "referenced": Kind.MENTIONED,
    "removed_from_merge_queue": Kind.DEQUEUED,
    "removed_from_project": Kind.REMOVED_FROM_PROJECT,
    "removed_from_project_v2": Kind.REMOVED_FROM_PROJECT,
    "renamed": Kind.RETITLED,
    "reopened": Kind.REOPENED,
    "review_dismissed": Kind.REVIEW_DISMISSED,
    "review_request_removed": Kind.REVIEW_UNREQUESTED,
    "review_requested": Kind.REVIEW_REQUESTED,
    "transferred": Kind.TRANSFERRED,
    "unassigned": Kind.UNASSIGNED,
    "unlabeled": Kind.UNLABELED,
    "unlocked": Kind.UNLOCKED,
    "unmarked_as_duplicate": Kind.DUPLICATE_UNMARKED,
    "unpinned": Kind.UNPINNED,
    "user_blocked": Kind.USER_BLOCKED,
}

_REASON = r"(?: because (?P<text>.*?)(?:\. \[Learn more\].*)?)?"
_DURATION = r"(?P<text>-?\d+[a-z]+(?: \d+[a-z]+)*)"
_TASK = r"marked the (?:task|checklist item|task table item) \*\*(?P<text>.*)\*\* as"
_AUTO_MERGE = "(?:an |the )?automatic (?:merge|add to (?:the )?merge train)"
# A named group fills the event's field of that name.
_GITLAB_SENTENCES = {
    r"marked (?:this merge request as \*\*draft|as a \*\*Work In Progress)\*\*.*": Kind.DRAFTED,
    r"marked this merge request as \*\*ready\*\*": Kind.READIED,
    r"unmarked as a \*\*Work In Progress\*\*": Kind.READIED,
    "locked (?:the discussion in )?this merge request": Kind.LOCKED,
    "unlocked (?:the discussion in )?this merge request": Kind.UNLOCKED,
    "deleted source branch `.*`": Kind.BRANCH_DELETED,
    "restored source branch `.*`": Kind.BRANCH_RESTORED,
    "deleted target branch `(?P<text>.*)`": Kind.TARGET_DELETED,
    "restored target branch `(?P<text>.*)`": Kind.TARGET_RESTORED,
    "changed target branch from `(?P<old>[^`]*)` to `(?P<new>.*)`": Kind.RETARGETED,
    "deleted the `(?P<old>[^`]*)` branch. This .{0,30} the `(?P<new>.*)` branch": Kind.RETARGETED,
    "mentioned in [a-z ]+ (?P<new>[#!][0-9]+|[0-9a-f]{7,40})": Kind.MENTIONED,
    f"enabled {_AUTO_MERGE}.*": Kind.AUTO_MERGE_ENABLED,
    f"(?:cancell?ed|aborted) {_AUTO_MERGE}{_REASON}": Kind.AUTO_MERGE_DISABLED,
    "started a merge train|added this merge request to the merge train.*": Kind.QUEUED,
    f"removed this merge request from the merge train{_REASON}": Kind.DEQUEUED,
    "changed the description": Kind.DESCRIPTION_CHANGED,
    "resolved all (?:threads|discussions)": Kind.THREADS_RESOLVED,
    "unapproved this merge request": Kind.UNAPPROVED,
    "reset approvals from (?P<text>.*) by pushing to the branch": Kind.APPROVALS_RESET,
    f"{_TASK} completed": Kind.TASK_DONE,
    f"{_TASK} incomplete": Kind.TASK_UNDONE,
    f"(?:added time estimate of|changed time estimate to) {_DURATION}.*": Kind.TIME_ESTIMATED,
    "removed time estimate.*": Kind.TIME_ESTIMATED,
    f"(?:added|subtracted|deleted) {_DURATION} of (?:time spent|spent time).*": Kind.TIME_SPENT,
    "removed time spent": Kind.TIME_SPENT,
    r"picked (?:the changes|this merge request) into (?:the )?branch \[`(?P<text>[^`]*)`\]\S* "
    "with commit (?P<new>[0-9a-f]{7,40})": Kind.CHERRY_PICKED,
    "created (?P<new>#[0-9]+) to continue this discussion": Kind.CONTINUED_IN_ISSUE,
    # Notes from before GitLab had state events.
    "closed(?: via commit (?P<new>[0-9a-f]{7,40}))?": Kind.CLOSED,
    "reopened": Kind.REOPENED,
}
GITLAB_LOGIN = re.compile(r"@([\w.-]+)")


def recognised(event: Event) -> Event:
    """Gives an OTHER or NOTED event its own kind, if its text is one that forge knows."""
    if event.kind is Kind.OTHER and (kind := _GITHUB_NAMES.get(event.text)):
        return replace(event, kind=kind, text=_AUTO_MERGE_METHODS.get(event.text, ""))
    if event.kind is Kind.NOTED:
        for sentence, kind in _GITLAB_SENTENCES.items():
            if match := re.fullmatch(sentence, event.text):
                groups = match.groupdict("")
                text = _plain(kind, groups.get("text", ""), event.text)
                old, new = groups.get("old", ""), groups.get("new", "")
                return replace(event, kind=kind, text=text, old=old, new=new)
    return event


def _plain(kind: Kind, text: str, sentence: str) -> str:
    if kind is Kind.APPROVALS_RESET:
        return ", ".join(GITLAB_LOGIN.findall(text))
    if kind is Kind.TIME_SPENT and sentence.startswith(("subtracted", "deleted")):
        return f"-{text}".removeprefix("--")
    if kind in (Kind.TASK_DONE, Kind.TASK_UNDONE):
        return re.sub(r"\\([\W_])", r"\1", text)  # Markdown's escapes
    return text


def with_recognised_events(conversation: Conversation) -> Conversation:
    return replace(conversation, events=tuple(map(recognised, conversation.events)))


def awaited_reviewers(details: Details, conversation: Conversation, *, is_gitlab: bool) -> set[str]:
    """The logins whose review is outstanding, also of those who were asked again."""
    listed = {user.login for user in details.reviewers}
    if not is_gitlab:  # GitHub takes a reviewer off the list with each review
        return listed
    reviewed_at = {
        review.comment.author.login: review.comment.at for review in conversation.reviews
    }
    asked_at = {e.text: e.at for e in conversation.events if e.kind is Kind.REVIEW_REQUESTED}
    return {login for login in listed if asked_at.get(login, 0) > reviewed_at.get(login, -1)}
