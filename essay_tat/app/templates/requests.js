// HTTP requests to the app's server, and the notice that reports their progress or failure.
const notice = document.getElementById("notice");

export class RequestError extends Error {
  // `status` is the HTTP status, or 0 if there was no response.
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// Returns the response if it is successful, and otherwise throws a RequestError with a message for the user.
export async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new RequestError("The app is not answering. Check that it is still running.", 0);
  });
  if (!response.ok) throw new RequestError(await response.text(), response.status);
  return response;
}

export async function fetchDocument(url, options) {
  return new DOMParser().parseFromString(await (await sendRequest(url, options)).text(), "text/html");
}

// Shows `text` at a fixed position in the viewport. `kind` is "busy", "done" or "error".
export function showNotice(kind, text) {
  notice.className = `notice ${kind}`;
  notice.querySelector("p").textContent = text;
}

export function showError(error) {
  showNotice("error", error.message);
}

// Hides the notice if it shows `text`, or whatever it shows if `text` is omitted.
export function hideNotice(text) {
  if (text === undefined || notice.querySelector("p").textContent === text) showNotice("", "");
}

document.addEventListener("input", () => notice.classList.contains("error") && hideNotice());
notice.querySelector("button").addEventListener("click", () => hideNotice());
