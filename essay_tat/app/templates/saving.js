// The queue of edits. An edit is an idempotent PUT of one value, and stays in the queue until the server confirms it.
// The queue is mirrored in sessionStorage, so that it survives a reload while the server is unreachable.
import { sendRequest } from "./requests.js";

const STORAGE_KEY = "essay-tat-unsaved-edits";
const TYPING_DELAY_MS = 300;
const RETRY_DELAY_MS = 1000;
const REJECTION_STATUSES = [400, 404, 413]; // a retry cannot succeed

const statusElement = document.getElementById("save-status");
const failureElement = document.getElementById("save-failure");
// By URL, in order of modification: { value, description, rejection }. `rejection` is the server's reason.
const edits = new Map(accessStorage(() => JSON.parse(sessionStorage.getItem(STORAGE_KEY))));
let editCount = 0;
let connectionError = null;
let flushPromise = null;
let flushTimer = null;

// Storage may be blocked or full. The queue then still works in memory.
export function accessStorage(operation) {
  try {
    return operation();
  } catch {
    return null;
  }
}

function findPendingEdit() {
  return [...edits].find(([, edit]) => !edit.rejection);
}

export function hasPendingEdits() {
  return Boolean(findPendingEdit());
}

// A page that was requested before this count last changed is stale.
export function getEditCount() {
  return editCount;
}

function commitQueue() {
  accessStorage(() => (edits.size ? sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...edits])) : sessionStorage.removeItem(STORAGE_KEY)));
  const rejectedEdits = [...edits.values()].filter((edit) => edit.rejection);
  const messages = rejectedEdits.map(({ description, value, rejection }) => `Not saved: ${description}${typeof value === "string" ? `, “${value}”` : ""}. ${rejection}`);
  if (connectionError) messages.push(`Not saved yet. ${connectionError.message} Keep this tab open: it will keep trying.`);
  const [state, text] = messages.length ? ["failed", "Not saved"] : edits.size ? ["saving", "Saving…"] : ["saved", editCount ? "Saved" : ""];
  statusElement.className = state;
  if (statusElement.textContent !== text) statusElement.textContent = text;
  const paragraph = failureElement.querySelector("p");
  if (paragraph.textContent !== messages.join("\n")) paragraph.textContent = messages.join("\n");
  failureElement.className = messages.length ? "notice error" : "notice";
  failureElement.querySelector("button").hidden = !rejectedEdits.length;
}

async function sendEdits() {
  for (let entry; (entry = findPendingEdit()); ) {
    const [url, edit] = entry;
    try {
      await sendRequest(url, { method: "PUT", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ value: edit.value }) });
      if (edits.get(url) === edit) edits.delete(url);
    } catch (error) {
      if (!REJECTION_STATUSES.includes(error.status)) {
        connectionError = error;
        commitQueue();
        return scheduleFlush(RETRY_DELAY_MS);
      }
      edit.rejection = error.message;
    }
    connectionError = null;
    editCount++;
    commitQueue();
    if (!hasPendingEdits()) document.dispatchEvent(new Event("edits-saved"));
  }
}

// Sends the pending edits in order. Resolves when none is left, or when the server cannot be reached.
export function flushEdits() {
  return (flushPromise ??= sendEdits().finally(() => (flushPromise = null)));
}

function scheduleFlush(delayMs) {
  clearTimeout(flushTimer);
  flushTimer = setTimeout(flushEdits, delayMs);
}

// Queues `value` for the URL in the `data-save` attribute of `element`.
export function saveEdit(element, value, isTyping = false) {
  const url = element.dataset.save;
  const label = element.ariaLabel ?? element.labels?.[0]?.textContent ?? element.querySelector("legend")?.textContent;
  edits.delete(url);
  edits.set(url, { value, description: `${(label ?? element.textContent).trim()} (${document.title})` });
  editCount++;
  commitQueue();
  scheduleFlush(isTyping ? TYPING_DELAY_MS : 0);
}

// Puts the unsaved values back into the text fields of a page that the server has just rendered.
export function restoreUnsavedValues() {
  for (const field of document.querySelectorAll("textarea[data-save], [type=text][data-save]")) {
    const edit = edits.get(field.dataset.save);
    if (edit && field !== document.activeElement) field.value = edit.value;
    field.ariaInvalid = edit?.rejection ? "true" : null;
  }
}

// The value of a button or an option is JSON. A fieldset's is the list of its selections.
function readValue(element) {
  if (element.matches("fieldset")) return [...element.querySelectorAll("option:checked, input:checked")].map(({ value }) => JSON.parse(value));
  if (element.matches("[type=checkbox]")) return element.checked;
  return element.matches("select, button") ? JSON.parse(element.value) : element.value;
}

// A field with `data-lazy` is saved when it loses focus, because its partial values are invalid or costly.
// One with `data-manual` is saved by its page's own script.
document.addEventListener("input", ({ target }) => {
  const element = target.closest("[data-save]:not([data-lazy], [data-manual])");
  if (element) saveEdit(element, readValue(element), element.matches("textarea, [type=text]"));
});
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-save][data-lazy]")) saveEdit(target, readValue(target));
});
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-save]");
  if (button) saveEdit(button, readValue(button));
});
failureElement.querySelector("button").addEventListener("click", () => {
  for (const [url, edit] of edits) if (edit.rejection) edits.delete(url);
  commitQueue();
  document.dispatchEvent(new Event("edits-saved"));
});
addEventListener("beforeunload", (event) => {
  document.activeElement?.blur(); // queues the value of a `data-lazy` field
  if (edits.size) event.preventDefault();
});

commitQueue();
restoreUnsavedValues();
flushEdits();
