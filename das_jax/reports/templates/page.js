const byId = id => document.getElementById(id);

// Phrases stand in the page in both languages. Only titles and options, which hold no markup, are set here.
function useLanguage(language) {
  document.documentElement.lang = language;
  document.title = TITLES[language];
  for (const option of document.querySelectorAll("option[data-zh]")) option.text = option.dataset[language];
}
useLanguage(navigator.languages.map(tag => tag.slice(0, 2)).find(code => code in TITLES) ?? "en");

function sortBy(button) {
  const head = button.closest("th"), body = head.closest("table").tBodies[0];
  const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const cell = row => row.cells[head.cellIndex];
  const compare = (a, b) => {
    const [x, y] = [a, b].map(row => cell(row).dataset.value);
    if (x === undefined) return sign * cell(a).textContent.localeCompare(cell(b).textContent, document.documentElement.lang);
    return (x === "") - (y === "") || sign * (x - y);  // Cells with no value stay last.
  };
  body.append(...[...body.rows].sort(compare));
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

addEventListener("DOMContentLoaded", () => {
  useLanguage(document.documentElement.lang);
  byId("language").onclick = () => useLanguage(document.documentElement.lang === "en" ? "zh" : "en");
  for (const button of document.querySelectorAll("th button")) button.onclick = () => sortBy(button);
});

// Paper cannot be clicked, so what is folded opens for printing.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open], .aside)");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach(details => details.open = false), {once: true});
});
