// Turns the shown elements into freshly fetched ones, and changes only what differs. A browser drops
// the selection and the focus from a node that is replaced or moved.

// These attributes record what the reader did, so a refresh must not overwrite them.
const KEPT_ATTRIBUTES = new Set(["open", "hidden", "data-done"]);

// Two nodes are the same if they have the same key: the tag name, with the `id` or `data-key`. Those
// that share a key pair up in order. A text node takes its key from the element before it, so that a
// row that moves does not displace all the others.
function keyOf(node) {
  if (node.nodeType === Node.ELEMENT_NODE) return `${node.nodeName} ${node.id || node.dataset.key || ""}`;
  return `text after ${node.previousElementSibling ? keyOf(node.previousElementSibling) : ""}`;
}

// The selected range, if there is one. It is read once for each update, because every question to
// the Selection itself makes the browser lay out the page.
let selected;
const isSelected = (node) => selected?.intersectsNode(node);

function copyAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (KEPT_ATTRIBUTES.has(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

// A selection survives in the parts that are not replaced, such as the words around an age.
function replaceDifference(shown, text) {
  const shorter = Math.min(shown.length, text.length);
  let [start, end] = [0, 0];
  while (start < shorter && shown.data[start] === text[start]) start += 1;
  while (start + end < shorter && shown.data.at(-1 - end) === text.at(-1 - end)) end += 1;
  shown.replaceData(start, shown.length - start - end, text.slice(start, text.length - end));
}

function arrange(parent, children) {
  const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);
  const comesAfter = (node, other) => other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
  let next = parent.firstChild;
  for (const child of children) {
    // A child that is in use stays where it is, and the ones that it overtakes are moved behind it.
    const stays = child === next || (next && child.parentNode === parent && isInUse(child) && comesAfter(child, next));
    if (stays) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function morphNode(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    replaceDifference(shown, fresh.data);
    return;
  }
  // An <output> is filled in by page.js, so a refresh leaves it alone. Text marked with `data-message`
  // can change with every probe, so it is not updated while it is selected. A status and a fix are
  // always updated.
  if (shown.matches("output") || (shown.matches("[data-message]") && isSelected(shown))) return;
  copyAttributes(shown, fresh);

  const unpaired = Map.groupBy(shown.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const same = unpaired.get(keyOf(child))?.shift();
    if (same) morphNode(same, child);
    return same ?? child;
  });
  for (const gone of [...unpaired.values()].flat()) gone.remove();
  arrange(shown, children);
}

export function morph(shown, fresh) {
  const selection = getSelection();
  selected = selection.isCollapsed ? undefined : selection.getRangeAt(0);
  morphNode(shown, fresh);
}
