// Refreshes the page every few seconds, and handles the reader's clicks and typing.

import { addressOf, openQuery, readAddress } from "./address.js";
import { applyFilter, filter } from "./filter.js";
import { morph } from "./morph.js";
import { focusRow, keepingPlace } from "./place.js";

const REFRESH_MS = 3000;
const FETCH_TIMEOUT_MS = 8000;

const byId = (id) => document.getElementById(id);
const report = byId("report");
const folds = () => [...report.querySelectorAll("details")];
const hasReport = (page) => !page.getElementById("report").hasAttribute("data-none-yet");

// This also holds rows that are gone for now, so that a cause that returns is open again.
let openIds = new Set();
// The row that the address points to, until there is a report to find it in.
let awaitedTarget = "";
let timer;
let latestRequest = 0;

function saveAddress(target = readAddress().target) {
  history.replaceState(null, "", addressOf({ words: filter.value, open: openIds, target }));
}

function showAwaitedTarget() {
  if (!awaitedTarget || !hasReport(document)) return;
  const row = byId(awaitedTarget);
  awaitedTarget = "";
  byId("gone").hidden = Boolean(row);
  if (!row) return;
  applyFilter((other) => other.contains(row));
  row.scrollIntoView();
  focusRow(row);
}

function restoreFromAddress() {
  const { words, open, namesOpenRows, target } = readAddress();
  const alreadyOpen = namesOpenRows ? [] : folds().filter((fold) => fold.open);
  openIds = new Set([...alreadyOpen.map((fold) => fold.id), ...open]);
  for (const fold of folds()) fold.open = openIds.has(fold.id);
  filter.value = words;
  applyFilter((row) => row.id === target);
  byId("gone").hidden = true;
}

function show(page) {
  document.title = page.title;
  morph(byId("overview"), page.getElementById("overview"));
  // A server that has just restarted has no report. The old rows stay until it has one.
  byId("lost").hidden = hasReport(page) || !hasReport(document);
  if (!hasReport(page)) return;

  const known = new Set(folds());
  const isBeingRead = (row) => known.has(row) && !row.hidden && (row.open || row.contains(document.activeElement));
  for (const id of ["counts", "report"]) morph(byId(id), page.getElementById(id));
  for (const fold of folds()) if (fold.open && !known.has(fold)) openIds.add(fold.id);
  applyFilter(isBeingRead);
  if (byId(readAddress().target)) byId("gone").hidden = true;
}

function showNoContact() {
  morph(byId("gate"), byId("no-contact").content.firstElementChild.cloneNode(true));
  document.title = `${byId("gate").querySelector("h1").textContent} · admitwatch`;
  byId("lost").hidden = !hasReport(document);
}

async function fetchPage() {
  const query = openQuery(openIds) || (readAddress().namesOpenRows ? "open=" : "");
  const response = await fetch(`?${query}`, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return response.ok && page.getElementById("report") ? page : undefined;
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const page = await fetchPage().catch(() => undefined);
  if (request !== latestRequest) return;
  timer = setTimeout(refresh, REFRESH_MS);
  keepingPlace(page ?? document, page ? () => show(page) : showNoContact);
  showAwaitedTarget();
}

function onToggle({ target: fold }) {
  if (fold.open && fold.querySelector(".unloaded")) setTimeout(refresh);
  // This is also called for a row that this script has opened.
  if (fold.open === openIds.has(fold.id)) return;
  if (fold.open) openIds.add(fold.id);
  else openIds.delete(fold.id);
  const { target } = readAddress();
  byId("gone").hidden = true;
  if (fold.open) saveAddress(fold.closest(".row").id);
  else saveAddress(target === fold.id ? "" : target);
}

function onFilter() {
  applyFilter();
  const { target } = readAddress();
  saveAddress(byId(target)?.checkVisibility() ? target : "");
}

// Goes to another row of this page, and keeps the filter and the other open rows.
function followLink(link) {
  const target = link.hash.slice(1);
  saveAddress();
  history.pushState(null, "", addressOf({ words: filter.value, open: openIds.add(target), target }));
  restoreFromAddress();
  awaitedTarget = target;
  showAwaitedTarget();
}

async function copy(button) {
  const [commands, outcome] = [button.previousElementSibling, button.nextElementSibling];
  button.removeAttribute("data-done");
  try {
    // Over plain HTTP, a browser offers a clipboard only to a page on localhost.
    await navigator.clipboard.writeText(commands.textContent);
  } catch {
    getSelection().selectAllChildren(commands);
    outcome.value = "Not copied: the browser refused. The command is selected, so copy it with Ctrl-C or ⌘C.";
    return;
  }
  button.toggleAttribute("data-done", true);
  outcome.value = "Copied.";
  setTimeout(() => {
    if (button.hasAttribute("data-done")) outcome.value = "";
    button.removeAttribute("data-done");
  }, 2000);
}

function onClick(event) {
  const { target } = event;
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (target.matches(".commands button")) {
    copy(target);
  } else if (target.matches("#clear-filter")) {
    filter.value = "";
    onFilter();
    filter.focus();
  } else if (target.matches('a[href^="?open="]') && !opensElsewhere) {
    event.preventDefault();
    followLink(target);
  }
}

filter.addEventListener("input", onFilter);
document.addEventListener("click", onClick);
// We observe the `open` attribute rather than listen for toggle events. Such an event can arrive after
// the reader's next click, which would then lose the row that was just opened.
new MutationObserver((changes) => changes.forEach(onToggle)).observe(report, { subtree: true, attributeFilter: ["open"] });
document.addEventListener("visibilitychange", () => document.hidden || refresh());
window.addEventListener("popstate", restoreFromAddress);

restoreFromAddress();
// After Back or a reload, the browser itself scrolls to where the reader was.
const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isNewVisit || !hasReport(document)) awaitedTarget = readAddress().target;
showAwaitedTarget();
timer = setTimeout(refresh, REFRESH_MS);
