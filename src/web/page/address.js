// The filter and the open rows live in the page's address: ?filter=WORDS&open=ID&open=ID#ID. So it
// is a link to what the reader sees, and Back and a reload bring that back.

// Keeps a request well under the server's limit on headers.
const MAX_QUERY_LENGTH = 16000;

export function readAddress() {
  const query = new URLSearchParams(location.search);
  const target = location.hash.slice(1);
  return {
    words: query.get("filter") ?? "",
    open: [...query.getAll("open"), target].filter(Boolean),
    namesOpenRows: query.has("open"),
    target,
  };
}

// If there are too many, the rows that were opened last are kept.
export function openQuery(ids) {
  const parts = [...ids].map((id) => `open=${encodeURIComponent(id)}`);
  while (parts.join("&").length > MAX_QUERY_LENGTH) parts.shift();
  return parts.join("&");
}

export function addressOf({ words, open, target }) {
  const filter = words ? `${new URLSearchParams({ filter: words })}&` : "";
  // With no `open` at all, the server would open the first cause again.
  return `?${filter}${openQuery(open) || "open="}${target ? `#${target}` : ""}`;
}
