// The keys `t` and `/`, and lists that fill in by themselves. Every page works without this file.
"use strict";

// The page at that address, or null if the server gave none.
async function fetchPage(url) {
  const response = await fetch(url).catch(() => null);
  return response?.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !["t", "/"].includes(event.key)) return;
  const boxes = document.querySelectorAll(event.key === "t" ? ".file-finder input[type=search]" : "input[type=search]");
  const box = [...boxes].find((each) => !each.closest(".menu"));
  const elsewhere = document.querySelector(".mirror")?.dataset[event.key === "t" ? "findFile" : "search"];
  if (!box && !elsewhere) return;
  event.preventDefault();
  if (box) {
    box.focus();
    box.select();
  } else {
    location.href = elsewhere;
  }
});

// A folder's page does not wait for a long search of its history, so the rest is asked for here.
async function completeLastCommits() {
  for (let link; (link = document.querySelector(".folder a.more")); ) {
    const newer = (await fetchPage(link.href))?.querySelector(".panel.folder");
    if (!newer) return;
    // The names stay in place, so that a click or the focus on one is not lost.
    const folder = link.closest(".folder");
    const rows = new Map([...folder.querySelectorAll(".entry:only-child")].map((name) => [name.getAttribute("href"), name]));
    for (const name of newer.querySelectorAll(".entry")) {
      rows.get(name.getAttribute("href"))?.after(...name.parentNode.querySelectorAll(".last, time"));
    }
    if (!folder.querySelector(".tip")) folder.prepend(...newer.querySelectorAll(".tip"));
    link.replaceWith(...newer.querySelectorAll(".more"));
  }
}
completeLastCommits();

// Files are found as one types. The arrow keys move among them, and Enter opens the first.
for (const finder of document.querySelectorAll(".file-finder")) {
  const box = finder.elements.search;
  const found = () => [...document.querySelectorAll(".found .entry")];
  let shown = box.defaultValue;
  let timer;
  const refresh = async () => {
    const typed = box.value;
    if (typed === shown) return true;
    const url = `${finder.action}?${new URLSearchParams(new FormData(finder))}`;
    const page = await fetchPage(url);
    if (typed !== box.value) return false;
    if (!page) {
      finder.submit(); // so that the reader sees the server's reason
      return false;
    }
    // The list, and whatever carries the search on to another page.
    for (const part of [".found", ".content .tabs", ".switcher [name=keep]", ".top nav"]) {
      document.querySelector(part).replaceWith(page.querySelector(part));
    }
    history.replaceState(null, "", url);
    shown = typed;
    return true;
  };
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, 150);
  });
  finder.addEventListener("submit", async (event) => {
    event.preventDefault();
    clearTimeout(timer);
    if ((await refresh()) && box.value && !event.submitter?.matches(":hover")) found()[0]?.click();
  });
  document.addEventListener("keydown", (event) => {
    const stops = [box, ...found()];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !stops.includes(event.target)) return;
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  });
}
