// What every page does: submit forms without leaving the page on an error, download files, and stay up to date.
import { patchNode } from "./patching.js";
import { fetchDocument, hideNotice, RequestError, sendRequest, showError, showNotice } from "./requests.js";
import { flushEdits, getEditCount, hasPendingEdits, restoreUnsavedValues } from "./saving.js";

const POLL_INTERVAL_MS = 1000;
const BLOB_LIFETIME_MS = 60_000;
const confirmation = document.getElementById("confirmation");
let refreshCount = 0;
let activeRefreshCount = 0;

// Fetches the current page again and patches it, unless an edit or a navigation has made the response stale.
export async function refreshPage() {
  if (hasPendingEdits()) return; // the "edits-saved" event refreshes it later
  const [url, refreshIndex, editCount] = [getPageUrl(), ++refreshCount, getEditCount()];
  activeRefreshCount++;
  const source = await fetchDocument(url).finally(() => activeRefreshCount--);
  if (url !== getPageUrl() || refreshIndex !== refreshCount || editCount !== getEditCount()) return;
  document.title = source.title;
  restoreUnsavedValues(); // marks the rejected fields, which patching keeps
  patchNode(document.querySelector("main"), source.querySelector("main"));
  restoreUnsavedValues();
  document.dispatchEvent(new Event("page-refreshed"));
}

function getPageUrl() {
  return location.pathname + location.search;
}

// Refreshes an assignment's page whenever its job progresses or another tab edits it.
async function pollStatus(lastErrorMessage = null) {
  let errorMessage = null;
  try {
    if (!document.hidden && !activeRefreshCount && !hasPendingEdits()) {
      const { statusUrl, status } = document.querySelector("main").dataset;
      if ((await (await sendRequest(statusUrl)).text()) !== status) await refreshPage();
    }
    if (lastErrorMessage) hideNotice(lastErrorMessage);
  } catch (error) {
    errorMessage = error.message;
    if (errorMessage !== lastErrorMessage) showError(error);
  }
  setTimeout(pollStatus, POLL_INTERVAL_MS, errorMessage);
}

async function requireSavedEdits() {
  await flushEdits();
  if (hasPendingEdits()) throw new RequestError("Your last changes are not saved yet. Try again once they are.", 0);
}

// Runs `action` once the edits are saved, and ignores `element` meanwhile, so that a double click acts once.
async function runExclusively(element, busyText, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  if (busyText) showNotice("busy", busyText);
  else hideNotice();
  try {
    await requireSavedEdits();
    if ((await action()) === "navigating") return;
    hideNotice(busyText ?? "");
  } catch (error) {
    showError(error);
  }
  element.ariaBusy = null;
}

function confirmAction(question, actionText) {
  confirmation.querySelector("p").textContent = question;
  confirmation.querySelector("[value=confirm]").textContent = actionText;
  confirmation.returnValue = "";
  confirmation.showModal();
  return new Promise((resolve) => (confirmation.onclose = () => resolve(confirmation.returnValue === "confirm")));
}

// The response is JSON with the `location` to go to, or with a `message` to show, or null.
async function submitForm(form, submitter) {
  const body = new FormData(form, submitter);
  for (const input of form.querySelectorAll("[data-submit-on-change]")) input.value = ""; // so that the same file can be chosen again
  const maxBytes = Number(document.body.dataset.maxRequestBytes);
  if ([...body.values()].reduce((total, value) => total + (value.size ?? 0), 0) > maxBytes) {
    throw new RequestError(`These files are too large. The limit is ${maxBytes / 1e6} MB at a time.`, 413);
  }
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const result = await (await sendRequest(url, { method: "POST", body })).json();
  form.dispatchEvent(new Event("form-saved"));
  if (result?.location) {
    location.assign(result.location);
    return "navigating";
  }
  await refreshPage();
  if (result?.message) showNotice("done", result.message);
}

function submitChosenFiles() {
  for (const input of document.querySelectorAll("[data-submit-on-change]")) if (input.value) input.form.requestSubmit();
}

// A plain link would hide the server's error, and show nothing while a large file is generated.
async function downloadFile(url) {
  const response = await sendRequest(url);
  const download = decodeURIComponent(response.headers.get("Content-Disposition").split("UTF-8''")[1]);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(URL.revokeObjectURL, BLOB_LIFETIME_MS, href);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.dataset.confirm && !(await confirmAction(form.dataset.confirm, submitter.textContent))) return;
  runExclusively(form, form.dataset.busy, () => submitForm(form, submitter));
});
document.addEventListener("change", submitChosenFiles);
submitChosenFiles(); // files may have been chosen before this script ran
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.hasAttribute("download")) {
    event.preventDefault();
    runExclusively(link, link.dataset.busy ?? "Preparing the file…", () => downloadFile(link.href));
  } else if (!link.target && hasPendingEdits()) {
    event.preventDefault();
    await flushEdits();
    location.assign(link.href);
  }
});
document.addEventListener("edits-saved", () => refreshPage().catch(showError));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// The response to a URL with the token has set the cookie, so the token can leave the address bar.
const pageUrl = new URL(location.href);
if (pageUrl.searchParams.has("token")) {
  pageUrl.searchParams.delete("token");
  history.replaceState(null, "", pageUrl);
}
if (document.querySelector("main").dataset.statusUrl) setTimeout(pollStatus, POLL_INTERVAL_MS);
