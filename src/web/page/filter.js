// Hides the causes and webhooks that lack one of the filter's words. keywords.rs says what a webhook
// is found by.

const byId = (id) => document.getElementById(id);
const report = byId("report");
export const filter = byId("filter");

// The API groups that serve the resource that a word names, as "secrets" or "deployments.apps" do.
function groupsServing(word) {
  const [name, ...labels] = word.split("/")[0].split(".");
  return Object.entries(JSON.parse(report.dataset.served))
    .filter(([group, names]) => names.split(" ").includes(name) && [group, ""].includes(labels.join(".")))
    .map(([group]) => group);
}

function searchFor(word) {
  const groups = groupsServing(word);
  const coversIt = (group) => groups.includes(group) || (group === "*" && groups.length > 0);
  return ({ firstElementChild: summary, dataset: { keywords = "", wholeGroups = "" } }) =>
    `${summary.textContent} ${keywords}`.toLowerCase().includes(word) || wholeGroups.split(" ").some(coversIt);
}

// A row for which `isSpared` holds is shown even if it does not match.
export function applyFilter(isSpared = () => false) {
  const searches = filter.value.toLowerCase().split(/\s+/).filter(Boolean).map(searchFor);
  const matches = (row) => searches.every((finds) => finds(row));
  const [causes, webhooks] = [".cause", ".webhook"].map((kind) => [...report.querySelectorAll(kind)]);
  const found = new Set(webhooks.filter(matches));
  const theirCauses = new Set([...found].flatMap((row) => row.dataset.partOf.split(" ")));

  for (const row of webhooks) row.hidden = !(found.has(row) || isSpared(row));
  for (const row of causes) row.hidden = !(theirCauses.has(row.id) || matches(row) || isSpared(row));
  for (const row of report.querySelectorAll(".blocker")) row.hidden = !(matches(row) || isSpared(row));
  for (const list of report.querySelectorAll("#causes, #webhooks, .blockers")) {
    list.hidden = !list.querySelector(".row:not([hidden])");
  }

  const isFiltering = searches.length > 0 && webhooks.length > 0;
  // A filter that came with a link must not hide a cause unnoticed.
  const hidden = causes.filter((row) => row.hidden).length;
  const hiddenCauses = hidden > 0 ? `, ${hidden} ${hidden === 1 ? "cause" : "causes"} hidden` : "";
  const count = isFiltering ? `${found.size} of ${webhooks.length}${hiddenCauses}` : "";
  // A screen reader would read it out after every refresh.
  if (byId("matches").value !== count) byId("matches").value = count;
  byId("no-match").hidden = !isFiltering || Boolean(report.querySelector(".row:not([hidden])"));
}
