// Builds elements. A string only ever becomes a text node, so data cannot become markup.

/** h("button", {class: "nc-primary", onclick}, "Approve"). Attributes and children that are null or false are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value") element.value = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

/** Tones are good, bad, warn, info and plain. */
export const badge = (text, tone = "plain") => h("span", { class: `nc-badge nc-${tone}` }, text);
export const note = (text, tone = "plain") => h("div", { class: `nc-note nc-${tone}` }, text);
export const modeBadge = (live) => (live ? badge("LIVE", "bad") : badge("fixtures", "info"));
export const fold = (summary, ...children) => h("details", {}, h("summary", {}, summary), children);

let ids = 0;
// Each card has its own copy of this module, and ids are shared by the page.
const prefix = `nc-${Math.random().toString(36).slice(2)}`;
export const newId = () => `${prefix}-${ids++}`;

/** Makes `element` the root of a screen, whose keys a notebook must not take for its own: `dd` deletes a cell. */
export function root(element, label) {
  element.classList.add("nc", "tex2jax_ignore", "mathjax_ignore");
  const attributes = { role: "group", "aria-label": label, tabindex: 0, "data-lm-suppress-shortcuts": true };
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.addEventListener("keydown", (event) => event.stopPropagation());
  return element;
}

/** A live region for what is happening now, the error and the prints. Put it beside the buttons. */
export function statusLine(host) {
  const element = h("div", { class: "nc-status", role: "status" });
  let drawn;
  const draw = () => {
    const { busy, error, printed } = host.state;
    const isLost = host.connection === "lost";
    const now = busy || (host.connection === "waiting" ? host.words.waiting : "");
    const key = JSON.stringify([isLost, now, error, printed]);
    if (key === drawn) return;
    drawn = key;
    fill(
      element,
      isLost && note(host.words.lost, "warn"),
      !isLost && now && h("div", { class: "nc-busy" }, now),
      !now && error && note(error, "bad"),
      printed && h("pre", { class: "nc-printed", "aria-label": "Printed", tabindex: 0 }, printed),
    );
  };
  host.onChange(draw);
  draw();
  return element;
}
