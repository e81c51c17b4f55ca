// The marking page: entering labels from the keyboard, editing comments, and moving between prefetched essays.
import { refreshPage } from "./page.js";
import { fetchDocument, hideNotice, showError } from "./requests.js";
import { flushEdits, hasPendingEdits, restoreUnsavedValues, saveEdit } from "./saving.js";

const SCROLL_STEP_PIXELS = 120;
const POPOVER_MARGIN_PIXELS = 8;
const popover = document.getElementById("correction-popover");
let prefetchedPages = new Map(); // by URL, a promise of the document, or of null if the request failed
let navigationCount = 0;
let openedPath = location.pathname;
let popoverSource = null;

function prefetchPages() {
  const urls = new Set([...document.querySelectorAll("a[data-essay-link]")].map((link) => link.href));
  const needsRequest = (url) => !prefetchedPages.has(url) && !hasPendingEdits();
  for (const url of [...urls].filter(needsRequest)) prefetchedPages.set(url, fetchDocument(url).catch(() => null));
}

function focusFirstField() {
  const hasKeyboard = !matchMedia("(pointer: coarse)").matches; // on a touch screen, focus would open the keyboard
  focusElement(document.querySelector(hasKeyboard ? ".label-input:not([data-total]):placeholder-shown" : "h1") ?? document.getElementById("next-action"), true);
}

function focusElement(element, preventScroll = false) {
  element.focus({ preventScroll });
  element.select?.();
}

// Shows the prefetched page at once if there is one, and then brings it up to date.
async function openEssay(url, addsHistoryEntry = true) {
  document.activeElement.blur(); // commits a partly typed label
  const navigationIndex = ++navigationCount;
  const prefetchedPage = prefetchedPages.get(url);
  prefetchedPages = new Map();
  try {
    const source = (await prefetchedPage) ?? (await flushEdits().then(() => fetchDocument(url)));
    if (navigationIndex !== navigationCount) return;
    if (addsHistoryEntry) history.pushState(null, "", url);
    openedPath = location.pathname;
    document.title = source.title;
    document.querySelector("main").replaceWith(source.querySelector("main"));
    popover.hidden = true;
    hideNotice();
    scrollTo(0, 0);
    restoreUnsavedValues();
    focusFirstField();
    await refreshPage();
  } catch (error) {
    showError(error);
  }
}

function normalizeLabel(text) {
  return text.trim().toLowerCase().replace(",", ".").replace("−", "-");
}

// Returns the levels whose names start with the text in `input`.
function findMatchingLevels(input) {
  return JSON.parse(input.dataset.levels).filter((level) => normalizeLabel(level).startsWith(normalizeLabel(input.value)));
}

// Returns the level that the text in `input` names, "" if it is blank, or null if it names none.
function resolveLevel(input) {
  const [text, levels] = [normalizeLabel(input.value), findMatchingLevels(input)];
  return text && (levels.find((level) => normalizeLabel(level) === text) ?? (levels.length === 1 && isNaN(text) ? levels[0] : null));
}

// Saves the label in `input`, and returns whether it is valid. The server rejects any other text, with the reason.
function commitLabel(input) {
  const level = resolveLevel(input);
  input.uncommitted = false;
  if (level !== null) input.value = level;
  for (const button of input.closest(".trait").querySelectorAll("[data-level]")) button.ariaPressed = button.dataset.level === level;
  saveEdit(input, input.value);
  return level !== null;
}

function focusNextField(input) {
  const inputs = [...document.querySelectorAll(".label-input:not([data-total])")];
  focusElement((inputs.includes(input) && inputs[inputs.indexOf(input) + 1]) || document.getElementById("next-action"));
}

// A text that could still become another level, such as "1" on a scale to 10, waits for Enter. Saving it earlier
// could reveal the model's scores before the label is final.
function handleLabelInput(input) {
  input.uncommitted = true;
  const levels = findMatchingLevels(input);
  const isComplete = levels.length === 1 && normalizeLabel(levels[0]) === normalizeLabel(input.value);
  if (isComplete || !input.value.trim()) commitLabel(input);
  if (isComplete) focusNextField(input);
}

function handleCommentInput(textarea) {
  if (!textarea.value.trim()) return; // the "change" handler deletes the comment if it stays blank
  if (textarea.dataset.saveTemplate) {
    // These ids are the ones that the server gives the comment once it is saved.
    const commentId = crypto.randomUUID();
    textarea.dataset.save = textarea.dataset.saveTemplate.replace("COMMENT_ID", commentId);
    delete textarea.dataset.saveTemplate;
    textarea.closest("li").id = `comment-${commentId}`;
    textarea.id = `comment-${commentId}-text`;
  }
  saveEdit(textarea, textarea.value, true);
}

// Shows the error's entry from the list of corrections beside it, with its button.
function openPopover(error) {
  popover.replaceChildren(...document.getElementById(error.getAttribute("aria-describedby")).cloneNode(true).children);
  popover.hidden = false;
  popoverSource = error;
  const { left, top, bottom } = [...error.getClientRects()].at(-1);
  const maxLeft = document.documentElement.clientWidth - popover.offsetWidth - POPOVER_MARGIN_PIXELS;
  const fitsBelow = bottom + popover.offsetHeight + POPOVER_MARGIN_PIXELS < innerHeight;
  popover.style.left = `${scrollX + Math.max(Math.min(left, maxLeft), POPOVER_MARGIN_PIXELS)}px`;
  popover.style.top = `${scrollY + (fitsBelow ? bottom : top - popover.offsetHeight)}px`;
  popover.querySelector("button").focus();
}

function closePopover(focusTarget) {
  if (popover.hidden) return;
  if (popover.contains(document.activeElement)) focusTarget?.focus({ preventScroll: true });
  popover.hidden = true;
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(".label-input")) handleLabelInput(target);
  else if (target.matches(".comment textarea")) handleCommentInput(target);
});
document.addEventListener("change", ({ target }) => {
  if (target.matches(".comment textarea") && !target.value.trim()) target.closest("li").querySelector("button")?.click();
});
document.addEventListener("focusin", ({ target }) => {
  if (target.matches(".label-input")) target.select();
  if (!popover.contains(target)) closePopover();
});
document.addEventListener("focusout", ({ target }) => target.uncommitted && commitLabel(target));

// This listener captures, so that it runs before page.js handles a link.
document.addEventListener(
  "click",
  (event) => {
    const { target } = event;
    const [link, levelButton, error] = ["a[data-essay-link]", "[data-level]", ".error[role=button]"].map((selector) => target.closest(selector));
    if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
      event.preventDefault();
      openEssay(link.href);
    } else if (levelButton) {
      const input = levelButton.closest(".trait").querySelector(".label-input");
      Object.assign(input, { value: levelButton.dataset.level, uncommitted: true });
      commitLabel(input);
    } else if (error) {
      openPopover(error);
    } else if (!popover.contains(target) || target.matches("button")) {
      closePopover(popoverSource?.closest("p"));
    }
  },
  true,
);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey || event.isComposing || target.closest("dialog")) return;
  if (key === "Tab") return closePopover(popoverSource); // focus then moves on from the error
  const isLabelInput = target.matches(".label-input");
  if (key === "Escape") {
    if (popover.hidden) focusFirstField();
    closePopover(popoverSource);
  } else if (!isLabelInput && target.matches("textarea, select, [type=text]")) {
    return;
  } else if (key === "Enter" && isLabelInput) {
    // A habitual Enter after a complete label must not skip the next trait.
    if (target.uncommitted && commitLabel(target)) focusNextField(target);
  } else if ((key === "Enter" || key === " ") && target.matches(".error[role=button]")) {
    openPopover(target);
  } else if ((key === "ArrowLeft" || key === "ArrowRight") && !event.shiftKey) {
    document.querySelector(key === "ArrowLeft" ? "a[rel=prev]" : "a[rel=next]")?.click();
  } else if (key === "ArrowUp" || key === "ArrowDown") {
    scrollBy(0, key === "ArrowUp" ? -SCROLL_STEP_PIXELS : SCROLL_STEP_PIXELS);
  } else {
    return;
  }
  event.preventDefault();
});

document.addEventListener("page-refreshed", prefetchPages);
addEventListener("popstate", () => location.pathname !== openedPath && openEssay(location.href, false));
focusFirstField();
prefetchPages();
