// @ts-check
// The one page of a record: how it stands, the cards of its open requests, and its history (http/inbox/record.py).
import { button, fill, fold, h, note, number } from "../../../cards/front/dom.js";
import { valueView } from "../../../cards/front/values.js";
import { json, poll, Refused } from "./api.js";
import { badges, keyAndTitle, link, time } from "./lists.js";
import { showScreen } from "./screen.js";

/** @import { Fetch } from "../../../cards/front/host.js" */
/** @import { Activity, CardState, Happening, RecordPage, RowsQuery, RunHistory } from "../../../cards/front/types.js" */

const LOOK_MS = 1500;
const OUT_OF_REACH = "The inbox is out of reach, so this page may be out of date. It keeps trying.";

/**
 * Shows the record that has a run or a request with this id, and keeps it up to date until `signal` aborts.
 * @param {Element} main
 * @param {string} id
 * @param {AbortSignal} signal
 */
export async function showRecord(main, id, signal) {
  const path = `records/${encodeURIComponent(id)}`;
  const load = async () => /** @type {RecordPage} */ (await json(path));
  const [heading, offers, cards, past] = [h("div"), h("div"), h("div", { class: "ni-cards" }), h("div")];
  const trouble = h("div", { "aria-live": "polite" });
  let record = await load();
  let drawn = "";
  /** @type {{state: CardState & Activity}[] | null} Those of the cards on show, once they have opened. */
  let hosts = null;
  let showingCards = new AbortController();
  signal.addEventListener("abort", () => showingCards.abort());
  if (signal.aborted) return;
  history.replaceState(null, "", `#record=${record.run_id}`);

  const moreRows = /** @type {Fetch} */ (
    (/** @type {RowsQuery} */ query) => json(`${path}/tables/${query.table}/${query.start}`)
  );

  async function showCards() {
    showingCards.abort();
    showingCards = new AbortController();
    const holders = record.requests.map(() => h("div"));
    fill(cards, holders);
    fill(offers);
    /**
     * @param {string} request
     * @param {number} at
     */
    const open = (request, at) =>
      showScreen(holders[at], { request }, showingCards.signal).catch((error) => {
        fill(holders[at], note(error instanceof Refused ? error.message : OUT_OF_REACH, "warn"));
      });
    hosts = null;
    hosts = (await Promise.all(record.requests.map(open))).flatMap((host) => host ?? []);
    drawOffers();
  }

  async function reopen() {
    try {
      record = /** @type {RecordPage} */ (await json(`records/${record.reopens}/reopen`, {}));
      draw();
      await showCards();
    } catch (error) {
      fill(offers, note(error instanceof Refused ? error.message : OUT_OF_REACH, "bad"));
    }
  }

  // A card is never swapped under a person's finger. They ask for the new one.
  let offered = "";
  function drawOffers() {
    if (!hosts) return;
    const states = hosts.map((host) => host.state);
    // A card that is open will follow its request itself, or say that it has closed.
    const open = states.filter((state) => state.phase !== "ended").length;
    const hasNew = record.requests.length > open;
    const offer = hasNew ? "Show the new request" : record.reopens && !open ? "Reopen" : "";
    if (offer === offered && (offers.hasChildNodes() || !offer)) return;
    offered = offer;
    const press = offer && button(offer, hasNew ? showCards : reopen, { class: "nc-primary" });
    fill(offers, press && h("div", { class: "nc-answer" }, press));
  }

  function draw() {
    if (JSON.stringify(record) === drawn) return;
    drawn = JSON.stringify(record);
    const { name, remark, status, parent } = record;
    fill(
      heading,
      h("h2", { class: "ni-name" }, keyAndTitle(record)),
      h("div", { class: "nc-row" }, h("span", { class: "nc-dim" }, name), badges(record)),
      parent && link({ record: parent }, "The run that this is an item of", { class: "ni-more" }),
      remark && note(remark, status[1]),
    );
    fill(past, pastView(record, moreRows));
  }

  fill(main, heading, trouble, offers, cards, past);
  draw();
  await showCards();
  poll(signal, LOOK_MS, async () => {
    try {
      record = await load();
      fill(trouble);
      draw();
      drawOffers();
    } catch (error) {
      if (!(error instanceof Refused)) return fill(trouble, note(OUT_OF_REACH, "warn"));
      if (error.status !== 404) return fill(trouble, note(error.message, "warn"));
      if (!signal.aborted) dispatchEvent(new Event("erased"));
    }
  });
}

/**
 * While a card shows the request, the values in the history are folded away.
 * @param {RecordPage} record
 * @param {Fetch} moreRows
 */
function pastView({ runs, items, requests, earlier_runs: earlier }, moreRows) {
  /** @param {Happening} happening */
  function entry({ at, text, tone, value }) {
    const shown = value && valueView(value, moreRows);
    const when = h("div", { class: "nc-dim ni-facts" }, time(at));
    return h("li", {}, when, note(text, tone), shown && (requests.length ? fold("Show", shown) : shown));
  }
  /**
   * @param {RunHistory} run
   * @param {number} at
   */
  const runView = ({ happenings }, at) =>
    h(
      "section",
      { "aria-label": at ? "An earlier run" : "History" },
      h("h2", {}, at ? "An earlier run" : "History"),
      h("ol", { class: "ni-history" }, happenings.map(entry)),
    );
  const itemLinks = items.map(([key, run]) => link({ record: run }, key, { class: "ni-more" }));
  return [
    items.length > 0 && [h("h2", {}, "Items"), h("div", { class: "nc-row" }, itemLinks)],
    runs.map(runView),
    earlier > 0 && h("p", { class: "nc-dim" }, `${number(earlier)} earlier runs are not shown.`),
  ];
}
