// Shows an error's entry in the list of corrections as a tooltip, on hover, focus or tap.
const TOOLTIP_MARGIN = 8; // in pixels, from the viewport's edges
const tooltip = createElement("div", { id: "tooltip", role: "tooltip", hidden: true });
document.body.append(tooltip);

function updateTooltip({ target }) {
  const error = target.closest(".error");
  tooltip.hidden = !error;
  if (!error) return;
  tooltip.replaceChildren(...document.getElementById(error.getAttribute("aria-describedby")).cloneNode(true).children);
  const { left, top, bottom } = [...error.getClientRects()].at(-1);
  const maxLeft = document.documentElement.clientWidth - tooltip.offsetWidth - TOOLTIP_MARGIN;
  const fitsBelow = bottom + tooltip.offsetHeight + TOOLTIP_MARGIN < innerHeight;
  tooltip.style.left = `${scrollX + Math.max(Math.min(left, maxLeft), TOOLTIP_MARGIN)}px`;
  tooltip.style.top = `${scrollY + (fitsBelow ? bottom : top - tooltip.offsetHeight)}px`;
}

// `mouseover` would also fire when focus scrolls the page under a stationary pointer, and hide the tooltip.
for (const type of ["mousemove", "focusin", "click"]) document.addEventListener(type, updateTooltip);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") tooltip.hidden = true;
  if (!["Enter", " "].includes(event.key) || !event.target.matches(".error")) return;
  event.preventDefault();
  updateTooltip(event);
});
for (const type of ["hashchange", "resize"]) addEventListener(type, () => (tooltip.hidden = true));
