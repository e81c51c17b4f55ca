// Updates the page in place to match a newer rendering, so that focus, scrolling and typed text are preserved.
// Elements are matched by id, so every element that contains a field needs one.
const CLIENT_ATTRIBUTES = new Set(["open", "aria-busy"]);
let editedField = null; // the focused field, once the user has typed in it

document.addEventListener("input", ({ target }) => (editedField = target.matches("textarea, [type=text]") ? target : null));
document.addEventListener("focusout", () => (editedField = null));

function getId(node) {
  return node.getAttribute?.("id") ?? null;
}

function findMatch(firstCandidate, source) {
  for (let candidate = firstCandidate; candidate; candidate = candidate.nextSibling) {
    if (candidate.nodeName === source.nodeName && getId(candidate) === getId(source)) return candidate;
    if (getId(candidate) && !getId(source)) break;
  }
  return null;
}

function patchChildren(element, source) {
  let cursor = element.firstChild;
  const removeUntil = (end) => {
    while (cursor !== end) {
      const node = cursor;
      cursor = node.nextSibling;
      if (!node.querySelector?.("textarea[aria-invalid]")) node.remove(); // the server lacks a comment that it rejected
    }
  };
  for (const child of [...source.childNodes]) {
    const match = findMatch(cursor, child);
    if (!match) {
      element.insertBefore(child, cursor);
      continue;
    }
    removeUntil(match);
    cursor = match.nextSibling;
    patchNode(match, child);
  }
  removeUntil(null);
}

// Makes `node` equal to `source`, whose children may be moved into it.
export function patchNode(node, source) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== source.data) node.data = source.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...source.getAttributeNames()])) {
    const value = source.getAttribute(name);
    if (CLIENT_ATTRIBUTES.has(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const { value, checked } = source;
  if (!node.matches("textarea")) patchChildren(node, source);
  if (node.matches("[type=checkbox]")) node.checked = checked;
  else if (node.matches("textarea, select, [type=text]") && node !== editedField && node.value !== value) node.value = value;
}
