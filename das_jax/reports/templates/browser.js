// Searches and filters the cards. Only one page of them is unpacked and in the document at a time.
const CONTROLS = ["search", "label", "show", "size", "highlight"];
const data = JSON.parse(byId("rows").textContent);

const fold = text => text.normalize("NFKC").toLowerCase().replace(/[‘’ʼ`]/g, "'").replace(/[“”]/g, '"');
const phrase = (name, values) => PHRASES[name].replace(/\$(\w+)/g, (_, key) => values[key].toLocaleString("en"));

const homes = data.packs.flatMap(([size], pack) => Array.from({length: size}, (_, slot) => ({pack, slot})));
const rows = data.rows.map(([text, place, predicted, gold, reason], number) => ({
  ...homes[number], predicted, gold, reason,
  words: fold(`${place}\n${text}`),
  names: fold(place).split(/ · |, /),
  wrong: gold !== null && reason !== "empty" && (gold.length !== predicted.length || gold.some(x => !predicted.includes(x))),
}));

const SHOWN = {
  all: () => true,
  undecided: row => row.reason,
  answered: row => !row.reason,
  errors: (row, label) => label ? SHOWN.missed(row, label) || SHOWN.alarms(row, label) : row.wrong,
  missed: (row, label) => row.wrong && row.gold.includes(label) && !row.predicted.includes(label),
  alarms: (row, label) => row.wrong && row.predicted.includes(label) && !row.gold.includes(label),
};

let found = [], groupOf = () => "", terms = [], first = 0, turn = 0;

function filter(start = 0) {
  const label = byId("label").value, show = byId("show"), labelled = rows.some(row => row.gold);
  for (const option of show.options) {
    const ofOneLabel = ["missed", "alarms"].includes(option.value);
    option.disabled = ofOneLabel ? !(labelled && label) : option.value === "errors" && !labelled;
  }
  if (show.selectedOptions[0].disabled) show.value = labelled ? "errors" : "all";

  const query = fold(byId("search").value).trim();
  const number = query.match(/^(?:row|line|record|第)?\s*(\d+)\s*行?$/)?.[1];
  const names = [query, ...(number ? ["row", "line", "record"].map(kind => `${kind} ${number}`) : [])];
  const named = row => query !== "" && row.names.some(name => names.includes(name));
  terms = query.split(/\s+/).filter(Boolean);
  const shown = SHOWN[show.value], split = label && ["errors", "missed", "alarms"].includes(show.value);
  found = rows.filter(row =>
    (!label || row.predicted.includes(label) || row.gold?.includes(label)) && shown(row, label) &&
    (named(row) || terms.every(term => row.words.includes(term))));

  groupOf = row => !split ? "" : row.gold.includes(label) ? "missed" : "alarms";
  const leads = split ? row => groupOf(row) === "missed" : named;
  found = [...found.filter(leads), ...found.filter(row => !leads(row))];
  return showPage(start);
}

async function unpack(number) {
  const binary = atob(data.packs[number][1]), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function showPage(start) {
  const own = ++turn, size = Number(byId("size").value), cards = byId("cards");
  first = start;
  cards.setAttribute("aria-busy", "true");
  const page = found.slice(first, first + size), numbers = [...new Set(page.map(row => row.pack))];
  const packs = await Promise.all(numbers.map(unpack));
  if (own !== turn) return;

  cards.innerHTML = page.map((row, at) => {
    const group = groupOf(row), opens = group && (at === 0 || group !== groupOf(page[at - 1]));
    const total = opens && found.filter(other => groupOf(other) === group).length;
    const html = packs[numbers.indexOf(row.pack)][row.slot];  // Escaped when it was made.
    return opens ? `<h3 class="${group}">${phrase(group, {total})}</h3>${html}` : html;
  }).join("");
  cards.querySelectorAll(".view[open]").forEach(unfoldMatches);
  const range = {first: first + 1, last: first + page.length, total: found.length};
  byId("count").innerHTML = phrase(found.length ? "count" : "none", range);
  for (const button of document.querySelectorAll(".previous")) button.disabled = first === 0;
  for (const button of document.querySelectorAll(".next")) button.disabled = first + size >= found.length;
  byId("foot").hidden = found.length <= size;
  cards.setAttribute("aria-busy", "false");
  remember();
}

function unfoldMatches(view) {
  const hidden = fold([...view.querySelectorAll(".folded")].map(part => part.textContent).join("\n"));
  if (terms.some(term => hidden.includes(term))) view.querySelector(".whole input").checked = true;
}

// In the history and not the address, which would give away what was searched for.
function remember() {
  history.replaceState({first, ...Object.fromEntries(CONTROLS.map(id => [id, byId(id).value]))}, "");
}

async function turnPage(direction) {
  await showPage(first + direction * Number(byId("size").value));
  byId("count").focus({preventScroll: true});
  if (byId("pager").getBoundingClientRect().top < 0) byId("pager").scrollIntoView();
}

const labels = new Set(rows.flatMap(row => [...row.predicted, ...row.gold ?? []]));
for (const label of [...labels].sort(new Intl.Collator("zh", {numeric: true}).compare)) byId("label").add(new Option(label, label));
for (const id of ["search", "label", "show", "size"]) byId(id).oninput = () => filter();
byId("highlight").oninput = remember;
addEventListener("hashchange", remember);
for (const button of document.querySelectorAll(".previous")) button.onclick = () => turnPage(-1);
for (const button of document.querySelectorAll(".next")) button.onclick = () => turnPage(1);

// The file may have been written again since, with other labels or fewer rows.
const saved = history.state ?? {};
for (const id of CONTROLS) {
  const control = byId(id), offered = [...control.options ?? []].some(option => option.value === saved[id]);
  if (id in saved && (offered || !control.options)) control.value = saved[id];
}
filter(saved.first ?? 0).then(() => first >= found.length && first > 0 && showPage(0));
