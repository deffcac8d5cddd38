// Takes a link to a comment to the page that has it. Without scripts, a link to that page shows.
"use strict";

{
  const COMMENT = /^(issuecomment-|discussion_r|r|pullrequestreview-|commitcomment-|note_)\d+$/;
  const EVENT = /^(checks$|event-|ref-|commits-pushed-|discussion-diff-)/;
  const missing = document.querySelector(".missing-anchor");

  const follow = () => {
    const name = location.hash.slice(1);
    const target = name && document.getElementById(name);
    const isMissing = !target && (COMMENT.test(name) || EVENT.test(name));
    if (target?.matches?.(".other-pages a")) location.replace(target.href);
    else if (isMissing && missing.dataset.conversation) location.replace(missing.dataset.conversation + location.hash);
    else missing.hidden = !isMissing;
  };
  follow();
  addEventListener("hashchange", follow);
}
