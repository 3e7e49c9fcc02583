// @ts-check
// The inbox's three lists of records, and what a search finds in them (http/inbox/lists.py).
import { badge, fill, h, note, number } from "../../../cards/front/dom.js";
import { json, poll } from "./api.js";

/** @import { Attributes, Child } from "../../../cards/front/dom.js" */
/** @import { Badge, ListPage, Lists, RecordRow, WaitingName } from "../../../cards/front/types.js" */

const LOOK_MS = 3000;
export const LISTS = { waiting: "Waiting", attention: "Needs attention", done: "Done" };
const EMPTY = {
  waiting: "Nothing waits for a decision.",
  attention: "Nothing needs attention.",
  done: "Nothing is done yet.",
};

/** @param {number} seconds */
export const time = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
/**
 * @param {Record<string, string>} place
 * @param {Child} text
 * @param {Attributes} attributes
 */
export const link = (place, text, attributes = {}) =>
  h("a", { href: `#${new URLSearchParams(place)}`, ...attributes }, text);

/** @param {{key: string, title: string}} record */
export const keyAndTitle = ({ key, title }) => [key && h("b", {}, key), " ", title !== key && title];

/** @param {{status: Badge, writes: Badge[]}} record */
export function badges({ status, writes }) {
  const all = [status, ...writes].map(([text, tone]) => badge(text, tone));
  return h("span", { class: "nc-row ni-badges" }, all);
}

/** @param {RecordRow} row */
function line(row) {
  const facts = [row.name, row.answer, time(row.updated)].filter(Boolean).join(" · ");
  const content = [
    h("span", { class: "ni-title" }, keyAndTitle(row)),
    badges(row),
    h("span", { class: "nc-dim ni-facts" }, facts),
  ];
  return h("li", {}, link({ record: row.run_id }, content, { class: "ni-line" }));
}

/** @param {WaitingName[]} names */
function nameLinks(names) {
  /** @param {WaitingName} each */
  const row = ({ name, waiting, has_queue: hasQueue }) =>
    h(
      "div",
      { class: "nc-row" },
      link({ list: "waiting", name }, `${name}: ${number(waiting)} waiting`, { class: "ni-more" }),
      hasQueue && link({ queue: name }, "Review in a queue", { class: "ni-more" }),
    );
  return (names.length > 1 || names[0]?.has_queue) && names.map(row);
}

/**
 * @param {ListPage} page
 * @param {Record<string, string>} place
 */
function section({ name, rows, has_more: hasMore }, place) {
  const at = Number(place.page ?? 1);
  /**
   * @param {number} page
   * @param {string} text
   */
  const turn = (page, text) => link({ ...place, list: name, page: String(page) }, text, { class: "ni-more" });
  const turning = place.list
    ? [at > 1 && turn(at - 1, "Previous page"), hasMore && turn(at + 1, "Next page")]
    : hasMore && turn(1, `All matches in ${LISTS[name]}`);
  const nothing = place.search ? "No match." : at > 1 ? "There is no more." : EMPTY[name];
  return h(
    "section",
    { "aria-label": LISTS[name] },
    place.search && h("h2", {}, LISTS[name]),
    rows.length ? h("ul", { class: "ni-list" }, rows.map(line)) : h("p", { class: "nc-dim" }, nothing),
    h("div", { class: "nc-row" }, turning),
  );
}

/**
 * Draws one list, or with no `list` the start of each, and again whenever it has changed. A link keeps its focus.
 * @param {Element} main
 * @param {AbortSignal} signal
 * @param {string | null} list
 * @param {URLSearchParams} address
 * @param {(counts: Lists["counts"]) => void} onCounts
 */
export function showLists(main, signal, list, address, onCounts) {
  const place = { ...Object.fromEntries(address), ...(list && { list }) };
  const [trouble, content] = [h("div", { role: "status" }), h("div")];
  let drawn = "";
  fill(main, trouble, content);
  poll(signal, LOOK_MS, async () => {
    try {
      const lists = /** @type {Lists} */ (await json(`lists?${new URLSearchParams(place)}`));
      fill(trouble);
      if (signal.aborted || JSON.stringify(lists) === drawn) return;
      drawn = JSON.stringify(lists);
      const focused = [...content.querySelectorAll("a")].find((each) => each.matches(":focus"))?.href;
      const sections = lists.pages.map((page) => section(page, place));
      fill(content, list === "waiting" && nameLinks(lists.names), sections);
      [...content.querySelectorAll("a")].find((each) => each.href === focused)?.focus({ preventScroll: true });
      onCounts(lists.counts);
    } catch {
      fill(trouble, note("The inbox is out of reach, so this list may be out of date. It keeps trying.", "warn"));
    }
  });
}
