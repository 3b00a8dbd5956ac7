// Keeps the page fresh, follows the log, and adds copying and arrow keys. Pages work without it.
"use strict";

const KEPT_LOG = 1 << 20;
const FOCUSABLE = "a, button, summary, pre";
const log = document.getElementById("log");
// Each part as the server last sent it; the reader's opening of a <details> is no change.
const sent = new Map(liveParts(document).map((part) => [part.id, part.outerHTML]));

function liveParts(page) {
  return [...page.querySelectorAll("[data-live]")];
}

function swap(old, fresh) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(old, true)) return;
  sent.set(fresh.id, fresh.outerHTML);
  for (const details of fresh.querySelectorAll("details[id]")) {
    details.open = document.getElementById(details.id)?.open ?? details.open;
  }
  const focused = [...old.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  old.replaceWith(fresh);
  fresh.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

function extendLog(fresh) {
  const text = log.firstElementChild;
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  if (fresh.dataset.start !== log.dataset.end) text.append("[some lines are only in the whole log]\n");
  if (fresh.textContent) text.append(fresh.textContent);
  for (let size = text.textContent.length; size > KEPT_LOG; text.firstChild.remove()) {
    size -= text.firstChild.length;
  }
  log.dataset.end = fresh.dataset.end;
  log.hidden = false;
  if (following) log.scrollTop = log.scrollHeight;
}

async function refresh() {
  // Not location.href: fetch refuses an address that holds a password.
  const url = new URL(location.pathname + location.search, location.origin);
  if (log) url.searchParams.set("from", log.dataset.end);
  const response = await fetch(url, { signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = liveParts(page);
  // A reloaded config has added or removed a project.
  if (parts.length !== sent.size || parts.some((part) => !sent.has(part.id))) return location.reload();
  for (const part of parts) {
    if (part.outerHTML !== sent.get(part.id)) swap(document.getElementById(part.id), part);
  }
  const freshLog = page.getElementById("log");
  if (freshLog && !freshLog.hidden) extendLog(freshLog);
  document.title = page.title;
  document.body.dataset.refresh = page.body.dataset.refresh;
}

async function keepFresh() {
  while (document.body.dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, document.body.dataset.refresh * 1000));
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button.copy")) return;
  const text = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    target.textContent = "Copied";
  } catch {
    // Browsers offer no clipboard to plain HTTP from another machine.
    getSelection().selectAllChildren(text);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

document.addEventListener("keydown", (event) => {
  const bar = event.target.closest(".strip li");
  const next = { ArrowLeft: bar?.previousElementSibling, ArrowRight: bar?.nextElementSibling }[event.key];
  if (!next || event.altKey || event.metaKey) return;
  next.firstElementChild.focus();
  event.preventDefault();
});

document.documentElement.classList.add("scripted");
if (log) log.scrollTop = log.scrollHeight;
keepFresh();
