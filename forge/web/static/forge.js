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
    const url = (latest = `${form.action.split("#")[0]}?${new URLSearchParams(new FormData(form))}&fragment=1`);
    const response = await fetch(url);
    const matches = await response.text();
    if (response.ok && url === latest) switcher.querySelector(".matches").innerHTML = matches;
    handOnAnchor();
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

// The server never sees the "#" part of an address, so it is handed on here to the links and forms
// that lead to another view of the same place. Some of those can use only the marked lines.
function handOnAnchor() {
  for (const each of document.querySelectorAll("[data-keeps-anchor], .top nav a")) {
    const attribute = each.matches("form") ? "action" : "href";
    const isOfUse = each.dataset.keepsAnchor !== "lines" || /^#LC?\d/.test(location.hash);
    each.setAttribute(attribute, each.getAttribute(attribute).split("#")[0] + (isOfUse ? location.hash : ""));
  }
}
handOnAnchor();
addEventListener("hashchange", handOnAnchor);
addEventListener("anchorchange", handOnAnchor); // from anchors.js, when a click marks lines

// Back can restore a page as it was left, with a later search in its box than its list shows.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  for (const form of document.querySelectorAll("form[autocomplete=off]")) form.reset();
});
