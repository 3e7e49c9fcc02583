// @ts-check
// The widget's own module. It links the front end's modules, which arrive as text, and joins a Host to the model.

/** @import { Envelope } from "../cards/front/types.js" */

/**
 * @typedef {object} Model The part of anywidget's model that is used here. Its traits are those of widget.py.
 * @property {((trait: "kind" | "screen" | "outputs" | "own_id") => string) & ((trait: "modules") => Record<string, string>)} get
 * @property {any} [widget_manager]
 * @property {(envelope: Envelope) => void} send
 * @property {(event: string, listener: (reply: {json: string}) => void) => void} on
 */

const VIEW = "application/vnd.jupyter.widget-view+json";

/**
 * Gives a module an address of its own, with its relative imports pointed at theirs.
 * @param {string} name
 * @param {Record<string, string>} sources
 * @param {Record<string, string>} linked
 * @returns {string}
 */
function link(name, sources, linked) {
  /** @param {string} path */
  const resolve = (path) => new URL(path, `file:///${name}`).pathname.slice(1);
  /**
   * @param {string} _
   * @param {string} before
   * @param {string} path
   */
  const relink = (_, before, path) => `${before}"${link(resolve(path), sources, linked)}"`;
  linked[name] ??= URL.createObjectURL(
    new Blob([sources[name].replace(/^(import [^"]+)"(\.\.?\/[^"]+)"/gm, relink)], { type: "text/javascript" }),
  );
  return linked[name];
}

/**
 * Static output of another height takes the place of a card that ends. Its outcome must stay where the person looks.
 * @param {Element} element
 */
function followOutcome(element) {
  const area = element.closest(".jp-OutputArea");
  if (!area) return;
  const moved = new AbortController();
  const observer = new MutationObserver(() => {
    const outcome = /** @type {HTMLElement | null} */ (area.querySelector(".na-outcome"));
    if (!outcome) return;
    outcome.scrollIntoView({ block: "nearest" });
    if (document.activeElement !== document.body) return;
    outcome.tabIndex = -1; // The focus went with the button, and a screen reader would have nothing to say.
    outcome.focus({ preventScroll: true });
  });
  observer.observe(area, { childList: true, subtree: true });
  const stop = () => {
    observer.disconnect();
    moved.abort();
  };
  const options = { capture: true, signal: moved.signal };
  for (const type of ["pointerdown", "wheel"]) window.addEventListener(type, stop, { ...options, passive: true });
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    if (event.key === "Control" || event.key === "Meta") return;
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return stop();
    if (element.contains(/** @type {Node} */ (event.target))) return;
    // It was meant for the screen, which has just gone. The notebook would run the cell again.
    event.stopPropagation();
    event.preventDefault();
  };
  window.addEventListener("keydown", onKey, options);
}

/** @param {{model: Model, el: HTMLElement}} widget */
async function render({ model, el }) {
  const [sources, linked] = [model.get("modules"), {}];
  /** @param {string} name */
  const load = (name) => import(link(name, sources, linked));
  /** @type {[typeof import("../cards/front/host.js"), {mount: (element: HTMLElement, host: unknown) => void}]} */
  const [{ Host }, { mount }] = await Promise.all([load("host.js"), load(`${model.get("kind")}.js`)]);
  for (const address of Object.values(linked)) URL.revokeObjectURL(address);

  const state = () => JSON.parse(model.get("screen"));
  const host = new Host(state(), (envelope) => {
    model.send(envelope);
    if (envelope.message && envelope.message.type !== "stage") followOutcome(el);
  });
  model.on("change:screen", () => host.update(state()));
  // A change of state that was sent before a reply is applied a moment after it.
  model.on("msg:custom", (reply) => setTimeout(() => host.hear(JSON.parse(reply.json))));
  model.on("comm_live_update", () => host.lose());
  mount(el.appendChild(document.createElement("div")), host);
}

/**
 * Writes the card's two outputs into JupyterLab's notebook. After a reload, no update from the kernel reaches them,
 * and they are what is saved and exported.
 * @param {Model} model
 */
function keepOutputs(model) {
  const manager = model.widget_manager;
  if (!model.get("outputs") || !manager?.context) return;
  const [card, below] = JSON.parse(model.get("outputs"));
  for (const cell of manager.context.model.cells) {
    for (let at = 0; at < (cell.outputs?.length ?? 0); at++) {
      const id = cell.outputs.get(at).data[VIEW]?.model_id;
      if (id !== model.get("own_id")) continue;
      /** @type {(index: number, data: unknown) => void} */
      const replace = (index, data) => cell.outputs.set(index, { output_type: "display_data", data, metadata: {} });
      // A card that stays is changed only in the document. To draw it again would take the focus and what is typed.
      if (card[VIEW]?.model_id === id) cell.sharedModel.youtputs?.get(at)?.set?.("data", card);
      else replace(at, card);
      const next = cell.outputs.get(at + 1);
      if (next?.type === "display_data" && next.data["text/plain"] !== below["text/plain"]) replace(at + 1, below);
    }
  }
}

/** @param {{model: Model}} widget */
function initialize({ model }) {
  model.on("change:outputs", () => keepOutputs(model));
  keepOutputs(model);
}

export default { initialize, render };
