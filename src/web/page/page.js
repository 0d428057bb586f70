// Fetches the page again and again, and changes only what differs, so that the reader keeps the
// scroll position, open rows, focus, selection and filter.

const REFRESH_MS = 3000;
const FETCH_TIMEOUT_MS = 8000;
// Keeps the URL well under the server's limit on headers.
const MAX_OPEN_ROWS = 200;
// These attributes record what the reader did, so a refresh must not overwrite them.
const KEPT_ATTRIBUTES = new Set(["open", "hidden", "data-done"]);

const byId = (id) => document.getElementById(id);
const list = byId("webhooks");
const filter = byId("filter");
let timer;
let latestRequest = 0;

function copyAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (KEPT_ATTRIBUTES.has(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
  } else if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
  } else {
    copyAttributes(shown, fresh);
    const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
    for (const [index, child] of before.entries()) {
      if (after[index]) morph(child, after[index]);
      else child.remove();
    }
    shown.append(...after.slice(before.length));
  }
}

// Rows that kept their rank also kept their order, so only the others are moved.
function morphRows(freshRows, keepsRank) {
  const shown = new Map([...list.children].map((row) => [row.id, row]));
  for (const row of shown.values()) if (!keepsRank(row)) row.remove();
  let next = list.firstElementChild;
  for (const fresh of freshRows) {
    const row = shown.get(fresh.id) ?? fresh;
    morph(row, fresh);
    if (row === next) next = next.nextElementSibling;
    else list.insertBefore(row, next);
  }
}

// Picks the row whose position on the screen must not change: a visible open row, or else a visible
// row that keeps its rank.
function anchorRow(page, keepsRank) {
  if (window.scrollY === 0) return undefined;
  const inView = [...list.children].filter((row) => {
    const { top, bottom } = row.getBoundingClientRect();
    return bottom > 0 && top < window.innerHeight && page.getElementById(row.id);
  });
  return inView.find((row) => row.open) ?? inView.find(keepsRank);
}

function show(page) {
  const keepsRank = (row) => page.getElementById(row.id)?.dataset.rank === row.dataset.rank;
  const [anchor, focused] = [anchorRow(page, keepsRank), document.activeElement];
  const top = anchor?.getBoundingClientRect().top;

  document.title = page.title;
  for (const id of ["overview", "counts"]) morph(byId(id), page.getElementById(id));
  morphRows([...page.getElementById("webhooks").children], keepsRank);
  applyFilter();

  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  if (anchor && !anchor.hidden) window.scrollBy(0, anchor.getBoundingClientRect().top - top);
}

async function fetchPage() {
  const open = [...list.querySelectorAll(":scope > [open]")].slice(0, MAX_OPEN_ROWS);
  const query = new URLSearchParams(open.map((row) => ["open", row.id]));
  const response = await fetch(`?${query}`, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return response.ok && page.getElementById("webhooks") ? page : undefined;
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const page = await fetchPage().catch(() => undefined);
  if (request !== latestRequest) return;
  timer = setTimeout(refresh, REFRESH_MS);
  byId("lost").hidden = Boolean(page);
  if (page) show(page);
  else document.title = "? No answer · admitwatch";
}

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  let matches = 0;
  for (const row of list.children) {
    const text = `${row.firstElementChild.textContent} ${row.dataset.keywords}`.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
    if (!row.hidden) matches += 1;
  }
  byId("matches").value = words.length ? `${matches} of ${list.children.length}` : "";
}

async function copy(button) {
  const commands = button.previousElementSibling;
  // If the browser has no clipboard API, the reader can copy the selection with Ctrl-C.
  window.getSelection().selectAllChildren(commands);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(commands.textContent);
  button.toggleAttribute("data-done", true);
  setTimeout(() => button.removeAttribute("data-done"), 2000);
}

filter.addEventListener("input", applyFilter);
list.addEventListener("click", ({ target }) => target.matches("button") && copy(target));
// Toggle events do not bubble, so this listens in the capture phase.
list.addEventListener("toggle", ({ target }) => target.open && target.querySelector(".unloaded") && refresh(), true);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
applyFilter();
timer = setTimeout(refresh, REFRESH_MS);
