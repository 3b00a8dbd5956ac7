// Refreshes the page in the background, follows the log, and adds copy buttons and arrow-key
// navigation. Every page also works without this script.
"use strict";

const MAX_LOG_LENGTH = 1 << 20;
const log = document.getElementById("log");

function liveParts(page) {
  return [...page.querySelectorAll("[data-live]")];
}

// Patches `old` to match `fresh`, changing only what differs. A node that stays keeps its
// selection, its focus and any click that is in progress.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("button.copy")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a <details> is open is up to the reader.
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const kind = (node) => `${node.nodeName} ${node.id}`;
  const unmatched = [...old.childNodes];
  for (const child of [...fresh.childNodes]) {
    const index = unmatched.findIndex((node) => kind(node) === kind(child));
    if (index < 0) {
      old.insertBefore(child, unmatched[0] ?? null);
    } else {
      unmatched.splice(0, index).forEach((node) => node.remove());
      update(unmatched.shift(), child);
    }
  }
  unmatched.forEach((node) => node.remove());
}

// Appends the new lines, and keeps scrolling if the reader is at the end of the log.
function extendLog(fresh) {
  const text = log.firstElementChild;
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  if (fresh.dataset.start !== log.dataset.end) {
    text.append("[some lines are only in the whole log]\n");
  }
  if (fresh.textContent) text.append(fresh.textContent);
  for (let size = text.textContent.length; size > MAX_LOG_LENGTH; text.firstChild.remove()) {
    size -= text.firstChild.length;
  }
  log.dataset.end = fresh.dataset.end;
  log.hidden = false;
  if (following) log.scrollTop = log.scrollHeight;
}

function fetchThisPage() {
  // location.href may contain a password, and fetch refuses such a URL.
  const url = new URL(location.pathname + location.search, location.origin);
  if (log) url.searchParams.set("from", log.dataset.end);
  return fetch(url, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(15000) });
}

// A link from another site arrives without the session cookie, so it shows the sign-in page. A
// request from this script does include the cookie, and reveals whether there is a session.
async function reloadIfSignedIn() {
  if ((await fetchThisPage()).ok) location.replace(location.pathname + location.search);
}

async function refresh() {
  const response = await fetchThisPage();
  // The session has ended.
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = liveParts(page);
  const shown = liveParts(document).map((part) => part.id);
  // A reloaded config has added or removed a project.
  if (parts.length !== shown.length || parts.some((part) => !shown.includes(part.id))) {
    return location.reload();
  }
  for (const part of parts) update(document.getElementById(part.id), part);
  const freshLog = page.getElementById("log");
  if (freshLog && !freshLog.hidden) extendLog(freshLog);
  document.title = page.title;
  document.body.dataset.refresh = page.body.dataset.refresh;
}

async function refreshPeriodically() {
  while (document.body.dataset.refresh) {
    await new Promise((resolve) => setTimeout(resolve, document.body.dataset.refresh * 1000));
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
    // Browsers do not expose the clipboard to a page that another machine serves over plain HTTP.
    getSelection().selectAllChildren(text);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

document.addEventListener("keydown", (event) => {
  const bar = event.target.closest(".strip li");
  const neighbours = {
    ArrowLeft: bar?.previousElementSibling,
    ArrowRight: bar?.nextElementSibling,
  };
  const next = neighbours[event.key];
  if (!next || event.altKey || event.metaKey) return;
  next.firstElementChild.focus();
  event.preventDefault();
});

document.documentElement.classList.add("scripted");
if (log) log.scrollTop = log.scrollHeight;
refreshPeriodically();
if (document.getElementById("locked-out")) reloadIfSignedIn();
