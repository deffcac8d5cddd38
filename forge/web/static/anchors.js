// Leads to what the address names after its "#", or says that the page does not have it.
// Without this file, a single line, a file of a diff and a line of a diff still work.
"use strict";

{
  const missingText = document.currentScript.dataset.missing;
  const byId = (id) => document.getElementById(id);

  // L3 and LC3; L3-9 (GitLab); L3-L9 and L3C5-L9C20 (GitHub).
  const FILE_LINES = /^LC?(\d+)(?:C\d+)?(?:-L?(\d+)(?:C\d+)?)?$/;
  // A hash of the path, then perhaps lines. display/diff_anchors.py reads the same forms.
  const DIFF = /^(?:diff-content-|diff-|line_)?([0-9a-f]{9,64})([_LR].*)?$/;
  const DIFF_LINES = /^_?([LRA]?)(\d+)(?:C\d+)?(?:-([LR]?)(\d+)(?:C\d+)?)?$/;

  function anchor() {
    try {
      return decodeURIComponent(location.hash.slice(1));
    } catch {
      return location.hash.slice(1);
    }
  }

  // The first and last element of the lines that a name stands for, and their file in a diff.
  // An end is null if the page lacks it.
  function linesNamed(name) {
    const [, first, last = first] = name.match(FILE_LINES) ?? [];
    if (first) return { ends: [first, last].map((number) => byId(`L${Number(number)}`)) };
    const [, hash, lines] = name.match(DIFF) ?? [];
    if (!hash) return null;
    const hashesOf = (file) => file.dataset.hashes.split(" ");
    const files = [...document.querySelectorAll("[data-hashes]")];
    const file = files.find((each) => hashesOf(each).some((known) => known.startsWith(hash)));
    if (!file || !lines) return { file, ends: file ? [] : [null], isInDiff: true };
    const [, side, start, endSide, end = start] = lines.match(DIFF_LINES) ?? [];
    const line = (letter, number) => byId(file.id + (/[RA]/.test(letter) ? "R" : "L") + number);
    const ends = start ? [line(side, start), line(endSide || side, end)] : [byId(hashesOf(file)[1] + lines)];
    return { file, ends, isInDiff: true };
  }

  // Marks the rows from one end to the other, in either order, and returns the first.
  function mark(ends, within) {
    const rows = [...within.querySelectorAll(".code tr")].filter((row) => !row.closest(".remarks"));
    const places = ends.map((end) => rows.indexOf(end.closest("tr")));
    const chosen = rows.slice(Math.min(...places), Math.max(...places) + 1);
    for (const row of chosen) row.classList.add("chosen");
    return chosen[0];
  }

  function sayMissing(name, file) {
    const notice = Object.assign(document.createElement("p"), { className: "notice no-anchor" });
    notice.setAttribute("role", "alert");
    const shown = name.length > 100 ? `${name.slice(0, 100)}…` : name;
    notice.innerHTML = '<svg class="icon" aria-hidden="true"><use href="#i-warning"/></svg>';
    notice.append(missingText.replace("{}", () => `#${shown}`));
    if (file) file.querySelector("header").after(notice);
    else byId("main-content").prepend(notice);
    (file ?? notice).scrollIntoView({ block: file ? "start" : "nearest" });
  }

  // The address of another page that has the anchor: more of a long diff, or a document's source.
  async function otherPage(name, isInDiff) {
    if (!isInDiff) return !byId("L1") && document.querySelector(".tabs .source:not([aria-current])")?.href;
    if (!document.querySelector("[data-partial]")) return null;
    const question = new URL(location);
    question.searchParams.set("anchor", name);
    const { address } = await fetch(question).then((response) => response.json()).catch(() => ({}));
    const query = (url) => String([...url.searchParams].sort());
    return address && query(new URL(address, location)) !== query(new URL(location)) ? address : null;
  }

  function elementNamed(name) {
    const names = [name, name.replace(/^user-content-/, ""), `user-content-${name}`];
    if (name === "readme-ov-file") names.push("readme");
    const find = (each) => byId(each) ?? document.querySelector(`a[name="${CSS.escape(each)}"]`);
    return [...names, name.toLowerCase()].map(find).find(Boolean);
  }

  async function follow({ scroll }) {
    for (const row of document.querySelectorAll(".chosen")) row.classList.remove("chosen");
    document.querySelector(".no-anchor")?.remove();
    const name = anchor();
    if (!name || name === "top") return;
    const lines = linesNamed(name);
    const element = !lines?.file && !lines?.ends.some(Boolean) && elementNamed(name);
    if (element && !element.closest(".elsewhere")) return element.matches(":target") || element.scrollIntoView();
    const { file, ends = [null], isInDiff } = lines ?? {};
    const present = ends.filter(Boolean);
    const first = present.length ? mark(present, file ?? document) : file;
    if (present.length === ends.length) return scroll && first.scrollIntoView();
    const address = lines && !present.length && (await otherPage(name, isInDiff));
    if (name !== anchor()) return;
    if (address) location.replace(address.split("#")[0] + location.hash);
    else if (!document.querySelector(".missing-anchor:not([hidden])")) sayMissing(name, file);
  }

  // A click on a line's number marks it without scrolling. With Shift, it extends the mark.
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".code td > a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const [, file, line] = link.hash.match(/^#(.*)([LR]\d+)$/);
    const [, markedFile, marked] = location.hash.match(/^#(diff-[0-9a-f]+|)([LR]\d+)/) ?? [];
    let name = file + line;
    if (event.shiftKey && file === markedFile && line !== marked && byId(file + marked)) {
      const isUpwards = link.compareDocumentPosition(byId(file + marked)) & Node.DOCUMENT_POSITION_FOLLOWING;
      name = file + (isUpwards ? `${line}-${marked}` : `${marked}-${line}`);
    }
    history.pushState(null, "", `#${name}`);
    follow({ scroll: false });
    dispatchEvent(new Event("anchorchange"));
  });

  // Last of the page's scripts, since that of a pull request has its own notice for comments.
  addEventListener("DOMContentLoaded", () => {
    if (document.querySelector("[data-forwards-anchor]")) return;
    addEventListener("hashchange", () => follow({ scroll: true }));
    follow({ scroll: true });
  });
}
