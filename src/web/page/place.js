// Keeps the reader's place while rows come, go and change their order: the position on the screen of
// what is being read, and the focus.

const report = document.getElementById("report");
const ROWS = ".row, .active-bypass";

function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && bottom > 0 && top < window.innerHeight;
}

function distanceFromMiddle(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return Math.max(0, top - window.innerHeight / 2, window.innerHeight / 2 - bottom);
}

// What the reader is likely to be looking at, the likeliest first.
function anchors(freshPage) {
  const selection = getSelection();
  const selected = selection.isCollapsed ? null : selection.anchorNode;
  const used = [selected instanceof Element ? selected : selected?.parentElement, document.activeElement]
    .filter((element) => element?.closest(ROWS) && isInView(element))
    .flatMap((element) => [element, element.closest(ROWS)]);

  const rows = [...report.querySelectorAll(ROWS)].filter(isInView);
  rows.sort((a, b) => distanceFromMiddle(a) - distanceFromMiddle(b));
  const linked = rows.filter((row) => `#${row.id}` === location.hash);
  // Someone who has not scrolled is watching the gate, and must see a new cause appear below it.
  if (window.scrollY === 0) return [...used, ...linked];

  // A row whose rank changes moves far away. The screen follows it only if it is open.
  const stays = (row) => freshPage.getElementById(row.id)?.dataset.rank === row.dataset.rank;
  const open = rows.filter((row) => row.open ?? true);
  return [...used, ...open.filter(stays), ...linked, ...open, ...rows.filter(stays)];
}

// Where the focus goes if its element is removed: to its own row, or else to the nearest row.
function heirsOfFocus(focused) {
  const rows = [...report.querySelectorAll(ROWS)];
  const index = rows.indexOf(focused.closest(ROWS));
  return [...rows.slice(Math.max(index, 0)), ...rows.toReversed()];
}

export function focusRow(row) {
  (row.querySelector(":scope > summary") ?? row).focus({ preventScroll: true });
}

export function keepingPlace(freshPage, change) {
  const tops = anchors(freshPage).map((element) => [element, element.getBoundingClientRect().top]);
  const focused = document.activeElement;
  const heirs = heirsOfFocus(focused);

  change();

  if (!focused.checkVisibility()) {
    const heir = heirs.find((row) => row.checkVisibility());
    if (heir) focusRow(heir);
  } else if (focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  const [anchor, top] = tops.find(([element]) => element.checkVisibility()) ?? [];
  const moved = anchor ? anchor.getBoundingClientRect().top - top : 0;
  // Even a scroll by zero pixels would interrupt one that the reader has started.
  if (Math.abs(moved) >= 1) window.scrollBy(0, moved);
}
