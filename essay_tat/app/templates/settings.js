// The rubric form. The server renders its traits again after each change of structure or scale.
// Each change is stored as a draft in sessionStorage, because an incomplete rubric must not replace the saved one.
import { patchNode } from "./patching.js";
import { fetchDocument, hideNotice, showError, showNotice } from "./requests.js";
import { accessStorage } from "./saving.js";

const DRAFT_KEY = `essay-tat-draft:${location.pathname}${location.search}`;
const SETTING_NAMES = ["name", "expected_length", "model", "source"];
const form = document.getElementById("assignment-form");
let inputCount = 0;
let hasUnsavedChanges = false;
let lastUpdate = Promise.resolve();

// The rubric file is part of the draft, as it supplies what the form does not show, such as a total.
async function saveDraft() {
  const [file] = form.elements.rubric_file.files;
  const rubricFile = file && { name: file.name, bytes: [...new Uint8Array(await file.arrayBuffer())] };
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => typeof value === "string"));
  if (hasUnsavedChanges) accessStorage(() => sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ fields, rubricFile })));
}

function discardDraft() {
  hasUnsavedChanges = false;
  accessStorage(() => sessionStorage.removeItem(DRAFT_KEY));
}

async function restoreDraft({ fields, rubricFile }) {
  const body = new URLSearchParams({ ...fields, action: "update" });
  form.inert = true; // an input would replace the draft before it is restored
  const source = await fetchDocument("/rubric-editor", { method: "POST", body }).finally(() => (form.inert = false));
  patchNode(document.getElementById("traits"), source.getElementById("traits"));
  for (const name of SETTING_NAMES) form.elements[name].value = fields[name];
  if (rubricFile) {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(rubricFile.bytes)], rubricFile.name));
    form.elements.rubric_file.files = transfer.files;
  }
  hasUnsavedChanges = true;
  showNotice("done", "This form has changes that you have not submitted yet. Cancel discards them.");
}

// `action` is "load", "add", "remove:INDEX" or "update".
async function updateEditor(action) {
  let source, requestInputCount;
  do {
    requestInputCount = inputCount;
    const body = new FormData(form);
    body.set("action", action);
    source = await fetchDocument("/rubric-editor", { method: "POST", body });
  } while (requestInputCount !== inputCount); // the response would overwrite what was typed meanwhile
  hideNotice();
  patchNode(document.getElementById("traits"), source.getElementById("traits"));
  if (action === "add") document.querySelector("#traits .trait-form:last-of-type input[type=text]").focus();
  await saveDraft();
}

function queueUpdate(action) {
  hasUnsavedChanges = true;
  lastUpdate = lastUpdate.then(() => updateEditor(action)).catch(showError);
}

form.addEventListener("input", () => {
  inputCount++;
  hasUnsavedChanges = true;
  saveDraft().catch(showError);
});
form.addEventListener("change", ({ target }) => {
  if (target.name === "source") form.elements.rubric_file.value = "";
  if (target.dataset.editorAction) queueUpdate(target.dataset.editorAction);
});
form.addEventListener("click", ({ target }) => target.matches("button[data-editor-action]") && queueUpdate(target.dataset.editorAction));
form.addEventListener("form-saved", discardDraft);
document.getElementById("cancel").addEventListener("click", discardDraft);
addEventListener("beforeunload", (event) => hasUnsavedChanges && event.preventDefault());

const draft = accessStorage(() => JSON.parse(sessionStorage.getItem(DRAFT_KEY)));
if (draft) lastUpdate = restoreDraft(draft).catch(showError);
