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
  const status = document.getElementById("status");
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
