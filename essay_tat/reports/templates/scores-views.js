// Renders the three views of an essay's per-word values. User text enters the page only as text nodes.
const settings = JSON.parse(document.getElementById("settings").textContent);
const MAX_HEATMAP_WORDS = 25;

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Reads an essay's words and values from its article, before any view has replaced the text.
// Each paragraph is an array of segments, in which words alternate with spaces.
function parseEssay(article) {
  const paragraphs = [...article.querySelectorAll(".prose p")].map((p) => p.textContent.split(/( )/));
  const words = paragraphs.flatMap((segments) => segments.filter((_, index) => index % 2 === 0));
  const methods = JSON.parse(article.querySelector("script").textContent).map(([name, valuesByTrait]) => {
    if (valuesByTrait[0].units.length !== words.length) throw new Error("The word and value counts differ.");
    const [label, isSigned] = settings.methods[name];
    return { label, isSigned, valuesByTrait };
  });
  return { paragraphs, words, methods };
}

function getMagnitude({ units, decimals }, wordIndex) {
  return Math.abs(units[wordIndex]) / 10 ** decimals;
}

function formatValue(method, values, wordIndex) {
  const magnitude = getMagnitude(values, wordIndex);
  if (!method.isSigned) return `${(100 * magnitude).toFixed(Math.max(values.decimals - 2, 0))}%`;
  return ["−", "", "+"][Math.sign(values.units[wordIndex]) + 1] + magnitude.toFixed(values.decimals);
}

function getHighlightClass(method, value) {
  return method.isSigned ? (value > 0 ? "positive" : "negative") : "weight";
}

// `intensity` is from 0 to 1, and sets the opacity of the background.
function setIntensity(node, intensity) {
  node.style.setProperty("--intensity", intensity.toFixed(2));
  return node;
}

function renderLegend(method, hasHighlights) {
  const renderKey = (className, text) => setIntensity(createElement("mark", { className }, text), 0.5);
  const keys = method.isSigned
    ? [renderKey("positive", "helped"), " ", renderKey("negative", "hurt")]
    : [renderKey("weight", "most attention")];
  const note = hasHighlights ? "Only the strongest words are marked. Darker is stronger." : "No word stands out.";
  return createElement("p", { className: "legend muted" }, ...(hasHighlights ? keys : []), ` ${note}`);
}

function renderHighlightedText(essay, method, traitIndex) {
  const values = method.valuesByTrait[traitIndex];
  const [negativeThreshold, positiveThreshold] = values.thresholds;
  const maxMagnitude = values.units.reduce((maximum, value) => Math.max(maximum, Math.abs(value)), 0);
  const container = createElement("div", { className: "prose" });
  let wordIndex = -1;
  for (const segments of essay.paragraphs) {
    const paragraph = container.appendChild(createElement("p"));
    segments.forEach((segment, index) => {
      const value = index % 2 ? 0 : values.units[++wordIndex];
      if (negativeThreshold < value && value < positiveThreshold) return paragraph.append(segment);
      const properties = { className: getHighlightClass(method, value), title: formatValue(method, values, wordIndex) };
      paragraph.append(setIntensity(createElement("mark", properties, segment), Math.abs(value) / maxMagnitude));
    });
  }
  return [renderLegend(method, Boolean(container.querySelector("mark"))), container];
}

function renderHighlightsView(essay, state) {
  const [method] = essay.methods;
  const title = createElement("h2", { className: "trait-name" }, createElement("bdi", {}, settings.traits[state.traitIndex]), " ");
  title.append(createElement("span", { className: "muted" }, method.label));
  return [title, ...renderHighlightedText(essay, method, state.traitIndex)];
}

function renderCompareView(essay, state) {
  const panes = state.paneMethodIndices.map((requestedIndex, paneIndex) => {
    const methodIndex = Math.min(requestedIndex, essay.methods.length - 1);
    const options = essay.methods.map(({ label }, index) => new Option(label, index, false, index === methodIndex));
    const ariaLabel = `${paneIndex ? "Second" : "First"} method`;
    const select = createElement("select", { name: `pane-${paneIndex}`, ariaLabel }, ...options);
    select.dataset.pane = paneIndex;
    return createElement("div", {}, select, ...renderHighlightedText(essay, essay.methods[methodIndex], state.traitIndex));
  });
  const title = createElement("h2", { className: "trait-name" }, settings.traits[state.traitIndex]);
  return [title, createElement("div", { className: "panes" }, ...panes)];
}

function renderHeatmapView(essay, state) {
  const [method] = essay.methods;
  // Shape [words][traits]. Points are divided by the trait's range, so that colors are comparable across columns.
  const magnitudes = essay.words.map((_, wordIndex) =>
    method.valuesByTrait.map(
      (values, traitIndex) => getMagnitude(values, wordIndex) / (method.isSigned ? settings.ranges[traitIndex] : 1),
    ),
  );
  const wordMaxima = magnitudes.map((row) => Math.max(...row));
  const rankedIndices = [...wordMaxima.keys()].sort((a, b) => wordMaxima[b] - wordMaxima[a]);
  const maxMagnitude = wordMaxima[rankedIndices[0]] || 1;
  const visibleIndices = rankedIndices.slice(0, state.showAllWords ? undefined : MAX_HEATMAP_WORDS).sort((a, b) => a - b);
  const body = createElement("tbody");
  for (const wordIndex of visibleIndices) {
    const cells = method.valuesByTrait.map((values, traitIndex) => {
      const className = getHighlightClass(method, values.units[wordIndex]);
      const cell = createElement("td", { className }, formatValue(method, values, wordIndex));
      return setIntensity(cell, magnitudes[wordIndex][traitIndex] / maxMagnitude);
    });
    body.append(createElement("tr", {}, createElement("th", { scope: "row" }, essay.words[wordIndex]), ...cells));
  }
  const headings = ["Word", ...settings.traits].map((name) => createElement("th", { scope: "col" }, name));
  const head = createElement("thead", {}, createElement("tr", {}, ...headings));
  const table = createElement("table", { className: "grid" }, head, body);
  const wordCount = essay.words.length;
  const rowsCaption = visibleIndices.length < wordCount ? `The ${visibleIndices.length} strongest words` : "Every word";
  const cellsCaption = method.isSigned ? "the points that each added or took away" : "the share of the attention that each got";
  const checkbox = createElement("input", { type: "checkbox", name: "show-all-words", checked: state.showAllWords });
  return [
    createElement("h2", {}, "Words by traits ", createElement("span", { className: "muted" }, method.label)),
    createElement("p", { className: "muted" }, `${rowsCaption}, in the essay's order, with ${cellsCaption}.`),
    createElement("label", { className: "no-print", hidden: wordCount <= MAX_HEATMAP_WORDS }, checkbox, " Show every word"),
    createElement("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: "Words by traits" }, table),
  ];
}

const VIEW_RENDERERS = { highlights: renderHighlightsView, compare: renderCompareView, heatmap: renderHeatmapView };
