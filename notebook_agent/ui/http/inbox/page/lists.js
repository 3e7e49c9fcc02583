// @ts-check
// The lists of the inbox: what waits, by pipeline, and what was decided.
import { badge, fill, h, note, number } from "../../../cards/front/dom.js";
import { call, json, overview, poll } from "./api.js";

/** @import { Attributes, Child } from "../../../cards/front/dom.js" */
/** @import { PastDecision, WaitingName, WaitingRequest } from "../../../cards/front/types.js" */

const LOOK_MS = 3000;
const [AT_A_GLANCE, ON_A_PAGE] = [5, 50];
/** @param {number} seconds */
const time = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
/**
 * @param {Record<string, string>} place
 * @param {Child} text
 * @param {Attributes} attributes
 */
export const link = (place, text, attributes = {}) =>
  h("a", { href: `#${new URLSearchParams(place)}`, ...attributes }, text);

/**
 * Draws what `load` gives, and again whenever that has changed. The link that has the focus keeps it.
 * @template Data
 * @param {Element} main
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child} draw
 */
function follow(main, signal, load, draw) {
  const [trouble, content] = [h("div", { role: "status" }), h("div")];
  let drawn = "";
  fill(main, trouble, content);
  poll(signal, LOOK_MS, async () => {
    try {
      const data = await load();
      fill(trouble);
      if (signal.aborted || JSON.stringify(data) === drawn) return;
      drawn = JSON.stringify(data);
      const focused = [...content.querySelectorAll("a")].find((each) => each.matches(":focus"))?.href;
      fill(content, draw(data));
      [...content.querySelectorAll("a")].find((each) => each.href === focused)?.focus({ preventScroll: true });
    } catch {
      fill(trouble, note("The inbox is out of reach, so this list may be out of date. It keeps trying.", "warn"));
    }
  });
}

/**
 * @param {string} name
 * @param {string} after
 * @param {number} limit
 * @returns {Promise<{requests: WaitingRequest[], next: string | undefined}>}
 */
async function page(name, after, limit) {
  const response = await call(`requests?${new URLSearchParams({ name, after, limit: String(limit) })}`);
  return { requests: await response.json(), next: response.headers.get("Link")?.match(/after=(\d+)/)?.[1] };
}

/** @param {WaitingRequest} request */
function requestLine(request) {
  const { id, title, step, since, quorum, approved_by: approvedBy, approvers, is_up_to_you: isYours } = request;
  const facts = [step || "a proposal", `since ${time(since)}`];
  if (approvedBy.length) facts.push(`approved by ${approvedBy.join(", ")}`);
  const needs = quorum > 1 ? `${approvedBy.length} of ${quorum}` : !isYours && `for ${approvers.join(", ")}`;
  const content = [
    h("span", { class: "ni-title" }, title),
    needs && badge(needs, isYours ? "info" : "plain"),
    request.warnings.length > 0 && badge("warning", "warn"),
    h("span", { class: "nc-dim ni-facts" }, facts.join(" · ")),
  ];
  return h("li", {}, link({ request: id }, content, { class: "ni-line" }));
}

/**
 * @param {{name: string, kind?: string, waiting: number}} heading
 * @param {WaitingRequest[]} requests
 * @param {Child} more
 */
function section({ name, kind, waiting }, requests, more) {
  const queue = kind !== "chat" && waiting > 1 && link({ queue: name }, "Review in a queue", { class: "ni-button" });
  const title = h(
    "div",
    { class: "nc-row ni-heading" },
    h("h2", {}, name),
    badge(`${number(waiting)} waiting`, "warn"),
    queue,
  );
  return h("section", { "aria-label": name }, title, h("ul", {}, requests.map(requestLine)), more);
}

/**
 * @param {Element} main
 * @param {AbortSignal} signal
 */
export function showWaiting(main, signal) {
  async function load() {
    const { names } = await overview();
    return Promise.all(names.map(async (each) => ({ each, ...(await page(each.name, "0", AT_A_GLANCE)) })));
  }
  /** @param {WaitingName} heading */
  const all = ({ name, waiting }) => link({ name }, `All ${number(waiting)} of ${name}`, { class: "ni-more" });
  follow(main, signal, load, (found) =>
    found.length
      ? found.map(({ each, requests, next }) => section(each, requests, next && all(each)))
      : h("p", { class: "nc-dim" }, "Nothing waits for a decision."),
  );
}

/**
 * @param {Element} main
 * @param {AbortSignal} signal
 * @param {string} name
 * @param {string} after
 */
export function showName(main, signal, name, after) {
  const load = () => Promise.all([overview(), page(name, after, ON_A_PAGE)]);
  follow(main, signal, load, ([{ names }, { requests, next }]) => {
    const more = next && link({ name, after: next }, `The next ${ON_A_PAGE}`, { class: "ni-more" });
    return section(names.find((each) => each.name === name) ?? { name, waiting: 0 }, requests, more);
  });
}

/**
 * @param {Element} main
 * @param {AbortSignal} signal
 * @param {string | null} before
 */
export function showDecided(main, signal, before) {
  /** @param {PastDecision} decision */
  const line = ({ name, title, said, via, when }) =>
    h(
      "li",
      { class: "ni-line" },
      h("span", { class: "ni-title" }, said),
      h("span", { class: "ni-facts" }, title),
      h("span", { class: "nc-dim ni-facts" }, [name, via && `via ${via}`, time(when ?? 0)].filter(Boolean).join(" · ")),
    );
  const query = new URLSearchParams({ limit: String(ON_A_PAGE), ...(before && { before }) });
  const load = async () => /** @type {PastDecision[]} */ (await json(`decisions?${query}`));
  follow(main, signal, load, (found) => [
    found.length ? h("ul", {}, found.map(line)) : h("p", { class: "nc-dim" }, "Nothing has been decided."),
    found.length === ON_A_PAGE &&
      link({ decided: String(found[ON_A_PAGE - 1].when) }, "Earlier decisions", { class: "ni-more" }),
  ]);
}
