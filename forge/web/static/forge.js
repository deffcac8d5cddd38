// Conveniences only: every page works without this file.
"use strict";

document.documentElement.classList.add("scripted");

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers hide the clipboard API from plain HTTP, which many internal mirrors use.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("the browser refused to copy");
}

let statusTimer;
function announce(outcome) {
  const status = document.querySelector(".toast");
  status.textContent = status.dataset[outcome];
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => (status.textContent = ""), 2000);
}

function closeMenusAwayFrom(element) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(element)) menu.open = false;
  }
}

document.addEventListener("click", (event) => {
  closeMenusAwayFrom(event.target);
  const button = event.target.closest("[data-copy]");
  if (button) {
    copy(button.dataset.copy).then(() => announce("copied"), () => announce("failed"));
  }
});

document.addEventListener("keyup", (event) => {
  if (event.key === "Tab") closeMenusAwayFrom(event.target);
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

// The ref switcher: matches come from the server as one types.
for (const switcher of document.querySelectorAll(".switcher")) {
  const form = switcher.querySelector("form");
  let latest;
  const refresh = async () => {
    const url = (latest = `${form.action}?${new URLSearchParams(new FormData(form))}&fragment=1`);
    const response = await fetch(url);
    const matches = await response.text();
    if (response.ok && url === latest) switcher.querySelector(".matches").innerHTML = matches;
  };
  form.addEventListener("input", refresh);
  switcher.addEventListener("toggle", () => {
    if (!switcher.open) return;
    form.elements.search.focus();
    refresh();
  });
}

// A link to a comment opens the resolved thread that holds it.
function revealTarget() {
  const target = location.hash && document.getElementById(location.hash.slice(1));
  const thread = target && target.closest("details.thread:not([open])");
  if (!thread) return;
  thread.open = true;
  target.scrollIntoView();
}
revealTarget();
addEventListener("hashchange", revealTarget);

// Ranges of lines, as #L3-9 (GitLab) or #L3-L9 (GitHub). Shift and a click extend one.
function markLines() {
  for (const link of document.querySelectorAll(".permalink, .top a[hreflang]")) link.hash = location.hash;
  const [, first, last] = location.hash.match(/^#L(\d+)-L?(\d+)$/) ?? [];
  for (const row of document.querySelectorAll(".code tr[id]")) {
    const number = Number(row.id.slice(1));
    row.classList.toggle("chosen", number >= first && number <= last);
  }
  return first && document.getElementById(`L${first}`);
}
if (location.hash) markLines()?.scrollIntoView?.();
addEventListener("hashchange", markLines);
document.addEventListener("click", (event) => {
  const ends = [location.hash, event.target.closest(".code a")?.hash].map((hash) => hash?.match(/^#L(\d+)/)?.[1]);
  if (event.shiftKey && ends.every(Boolean)) {
    event.preventDefault();
    location.hash = `L${Math.min(...ends)}-${Math.max(...ends)}`;
  }
});
