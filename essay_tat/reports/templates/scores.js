// Navigation, trait and view selection, sorting and printing. An essay is highlighted only when it is opened.
const state = { traitIndex: 0, view: "feedback", paneMethodIndices: [0, 1], showAllWords: false };
const classOverview = document.getElementById("class");
const articles = [...document.querySelectorAll(".essay")];
const parsedEssays = new Map();
let activeSection = null;

// Returns the articles in the class table's current order.
function getSortedArticles() {
  return [...document.querySelectorAll("#scores tbody a")].map((link) => document.getElementById(link.hash.slice(1)));
}

function renderEssay(article) {
  const [feedback, explanation] = [".feedback", ".explanation"].map((selector) => article.querySelector(selector));
  if (!feedback && !explanation) return;
  if (!article.querySelector(".tools")) {
    (feedback ?? explanation).before(document.getElementById("tools").content.cloneNode(true));
    if (!explanation) article.querySelector(".views").replaceChildren();
    if (!feedback) article.querySelectorAll('[data-view="feedback"], [data-print="handouts"]').forEach((node) => node.remove());
  }
  if (!explanation) return;
  const view = state.view === "feedback" && !feedback ? "highlights" : state.view;
  explanation.hidden = view === "feedback";
  if (feedback) feedback.hidden = !explanation.hidden;
  for (const [key, selectedValue] of [["trait", explanation.hidden ? null : state.traitIndex], ["view", view]]) {
    for (const button of article.querySelectorAll(`button[data-${key}]`)) {
      button.ariaPressed = button.dataset[key] === String(selectedValue);
    }
  }
  if (explanation.hidden) return;
  if (!parsedEssays.has(article)) parsedEssays.set(article, parseEssay(article));
  explanation.className = `explanation ${view}`;
  explanation.querySelector(".view").replaceChildren(...VIEW_RENDERERS[view](parsedEssays.get(article), state));
  explanation.querySelectorAll(".breakdowns section").forEach((section, traitIndex) => {
    section.classList.toggle("selected", traitIndex === state.traitIndex);
  });
}

// Opens the section that the URL's fragment names. Back in the overview, focus returns to the last essay's link.
function openLinkedSection() {
  const previousSection = activeSection;
  activeSection = classOverview
    ? (articles.find((article) => `#${article.id}` === location.hash) ?? classOverview)
    : articles[0];
  previousSection?.classList.remove("open");
  activeSection.classList.add("open");
  renderEssay(activeSection);
  if (!previousSection) return;
  const essayLink = activeSection === classOverview && classOverview.querySelector(`#scores a[href="#${previousSection.id}"]`);
  if (!essayLink) scrollTo(0, 0);
  (essayLink || activeSection.querySelector("h1")).focus({ preventScroll: !essayLink });
}

function sortTable(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const cell of heading.parentElement.cells) cell.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const collator = new Intl.Collator(undefined, { numeric: true });
  const body = document.querySelector("#scores tbody");
  const sortedRows = [...body.rows].sort((...rowPair) => {
    const cells = rowPair.map((row) => row.cells[heading.cellIndex]);
    if (cells[0]?.scope === "row") return sign * collator.compare(...cells.map((cell) => cell.textContent));
    const [a, b] = cells.map((cell) => Number(cell?.dataset.sort));
    return isNaN(a) - isNaN(b) || sign * (a - b) || 0; // essays without a score sort last in both directions
  });
  for (const row of sortedRows) body.append(row);
  updateNavigation();
}

// Makes Previous and Next follow the table's order.
function updateNavigation() {
  getSortedArticles().forEach((article, index, sortedArticles) => {
    article.querySelector(".position").textContent = index + 1;
    for (const [relation, neighbor] of [["prev", sortedArticles[index - 1]], ["next", sortedArticles[index + 1]]]) {
      Object.assign(article.querySelector(`[rel="${relation}"]`), { hidden: !neighbor, href: `#${neighbor?.id ?? "class"}` });
    }
  });
}

// `content` is "page", "all-essays" or "handouts". From the overview, the last two print the class in the table's order.
function printContent(content) {
  const printedArticles = activeSection === classOverview ? getSortedArticles() : [activeSection];
  if (content === "all-essays") {
    printedArticles.forEach(renderEssay);
    classOverview.after(...printedArticles);
  } else if (content === "handouts") {
    const handouts = printedArticles.flatMap((article) => article.querySelector("template")?.content.cloneNode(true) ?? []);
    document.getElementById("handouts").replaceChildren(...handouts);
  }
  document.body.className = `scripted print-${content}`;
  window.print();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  const { trait, view, print } = button.dataset;
  if (print) {
    printContent(print);
  } else if (trait || view) {
    if (trait) state.traitIndex = Number(trait);
    state.view = view ?? (state.view === "compare" ? "compare" : "highlights");
    renderEssay(activeSection);
  } else {
    sortTable(button.closest("th"));
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "checkbox") state.showAllWords = target.checked;
  else state.paneMethodIndices[target.dataset.pane] = Number(target.value);
  renderEssay(activeSection);
  activeSection.querySelector(`[name="${target.name}"]`).focus(); // rendering replaced the focused control
});

addEventListener("afterprint", () => (document.body.className = "scripted"));
addEventListener("hashchange", openLinkedSection);
openLinkedSection();
