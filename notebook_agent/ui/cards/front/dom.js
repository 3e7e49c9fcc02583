// @ts-check
// Builds elements. A string only ever becomes a text node, so data cannot become markup.

/** @import { Host } from "./host.js" */

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {{[Type in keyof HTMLElementEventMap as `on${Type}`]?: (event: HTMLElementEventMap[Type]) => unknown}} Handlers */
/** @typedef {Handlers & Record<string, unknown>} Attributes */

/**
 * h("button", {class: "nc-primary", onclick}, "Approve"). Attributes and children that are null or false are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (name === "value") Object.assign(element, { value });
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const kept = /** @type {unknown[]} */ (children).flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(.../** @type {(Node | string)[]} */ (kept));
  return element;
}

/**
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Attributes} attributes
 */
export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

/**
 * Tones are good, bad, warn, info and plain.
 * @param {string} text
 * @param {string} tone
 */
export const badge = (text, tone = "plain") => h("span", { class: `nc-badge nc-${tone}` }, text);
/**
 * @param {Child} text
 * @param {string} tone
 */
export const note = (text, tone = "plain") => h("div", { class: `nc-note nc-${tone}` }, text);
/** @param {boolean} live */
export const modeBadge = (live) => (live ? badge("LIVE", "bad") : badge("fixtures", "info"));
/**
 * @param {Child} summary
 * @param {Child[]} children
 */
export const fold = (summary, ...children) => h("details", {}, h("summary", {}, summary), children);

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/**
 * Returns what has the focus in the document or the shadow tree that holds `element`.
 * @param {Element} element
 */
export const focusAround = (element) => /** @type {Document | ShadowRoot} */ (element.getRootNode()).activeElement;

/**
 * @param {Element} element
 * @returns {NodeListOf<HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement | HTMLButtonElement>}
 */
export const controlsIn = (element) => element.querySelectorAll(".nc-field :is(input, select, textarea, button)");

let ids = 0;
// Each card has its own copy of this module, and ids are shared by the page.
const prefix = `nc-${Math.random().toString(36).slice(2)}`;
export const newId = () => `${prefix}-${ids++}`;

/**
 * Makes `element` the root of a screen, whose keys a notebook must not take for its own: `dd` deletes a cell.
 * Only Ctrl+S is passed on.
 * @param {HTMLElement} element
 * @param {string} label
 */
export function root(element, label) {
  element.classList.add("nc", "tex2jax_ignore", "mathjax_ignore");
  const attributes = { role: "group", "aria-label": label, tabindex: 0, "data-lm-suppress-shortcuts": true };
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "s") return;
    // JupyterLab ignores a key that comes from within the screen, so a copy starts outside it.
    const isUnhandled = element.parentElement?.dispatchEvent(new KeyboardEvent("keydown", event));
    if (!isUnhandled) event.preventDefault();
  });
  return element;
}

/**
 * A live region for what is happening now, the error and the prints. Put it beside the buttons.
 * @param {Host<unknown, never>} host
 */
export function statusLine(host) {
  const element = h("div", { class: "nc-status", role: "status" });
  let drawn = "";
  const draw = () => {
    const { busy, error, printed } = host.state;
    const isLost = host.connection === "lost";
    const now = busy || (host.connection === "waiting" ? host.words.waiting : "");
    const key = JSON.stringify([host.trouble, now, error, printed]);
    if (key === drawn) return;
    drawn = key;
    fill(
      element,
      host.trouble && note(host.trouble, "warn"),
      !isLost && now && h("div", { class: "nc-busy" }, now),
      !now && error && note(error, "bad"),
      printed && h("pre", { class: "nc-printed", "aria-label": "Printed", tabindex: 0 }, printed),
    );
  };
  host.onChange(draw);
  draw();
  return element;
}
