// @ts-check
// Shows a card or a queue of the notebook's front end, with HTTP in the place of a kernel (http/inbox/screens.py).
import { mount as mountCard } from "../../../cards/front/card.js";
import { button, fill, h, note } from "../../../cards/front/dom.js";
import { Host } from "../../../cards/front/host.js";
import { mount as mountQueue } from "../../../cards/front/queue.js";
import { call, json, poll, Refused } from "./api.js";

/** @import { Activity, CardState, Envelope, QueueState, Reply, RequestView } from "../../../cards/front/types.js" */

const LOOK_MS = 1500;
const GONE = [401, 403, 404, 410];
const LOST = "This page can no longer act, and keeps nothing more that you type. Reload it to see where things stand.";

/** @typedef {Activity & CardState & QueueState} State It is that of a card or of a queue, as `what` asks. */

/**
 * Opens the card of a request, or the queue of a name, and keeps it up to date until `signal` aborts.
 * @param {Element} main
 * @param {{request?: string | null, queue?: string | null}} what
 * @param {AbortSignal} signal
 */
export async function showScreen(main, what, signal) {
  /** @param {typeof what} named */
  const open = async (named) => /** @type {{screen: string, state: State}} */ (await json("screens", named));
  let { screen, state } = await open(what);
  if (signal.aborted) return;
  let [line, asked, shown, drawn] = [Promise.resolve(), 0, 0, JSON.stringify(state)];

  /**
   * A card that the inbox no longer knows, as after a restart, is opened again, since its request says all about it.
   * @param {Envelope} [envelope]
   */
  async function ask(envelope) {
    try {
      return await json(`screens/${screen}`, envelope);
    } catch (error) {
      if (!(what.request && error instanceof Refused && error.status === 404)) throw error;
      ({ screen } = await open({ request: host.state.request.id }));
      return await json(`screens/${screen}`, envelope);
    }
  }

  /**
   * An answer that was overtaken by a later one is old news.
   * @param {Envelope} [envelope]
   */
  async function exchange(envelope) {
    const number = ++asked;
    const reply = /** @type {Reply & {state: State}} */ (await ask(envelope));
    host.reconnect();
    const text = JSON.stringify(reply.state);
    if (envelope?.message) shown = ++asked;
    else if (number < shown) return reply;
    else shown = number;
    if (text !== drawn) host.update(reply.state);
    drawn = text;
    return reply;
  }

  /**
   * Only the inbox's word that this screen is gone ends it. Any other failure may pass.
   * @param {unknown} error
   * @param {string} [id]
   */
  const fail = (error, id) => (error instanceof Refused && GONE.includes(error.status) ? host.lose() : host.miss(id));

  // Messages go one at a time, so that they arrive in the order in which they were made.
  /** @param {Envelope} envelope */
  function post(envelope) {
    const send = () =>
      exchange(envelope).then(
        (reply) => host.hear(reply),
        (error) => fail(error, envelope.id),
      );
    if (envelope.message) line = line.then(send);
    else send();
  }

  const host = new Host(state, post);
  host.words = { ...host.words, waiting: "Waiting for the inbox…", lost: LOST };
  const element = h("div");
  fill(main, element, what.request && downloads(state.request));
  (what.request ? mountCard : mountQueue)(element, host);
  if (what.queue) element.focus({ preventScroll: true }); // Its keys then work at once.
  poll(signal, LOOK_MS, () => exchange().catch(fail));
  return host;
}

/** @param {RequestView} request */
function downloads({ id, files }) {
  const trouble = h("div");
  /**
   * @param {string} name
   * @param {number} number
   */
  async function save(name, number) {
    try {
      const address = URL.createObjectURL(await (await call(`requests/${id}/files/${number}`)).blob());
      h("a", { href: address, download: name }).click();
      URL.revokeObjectURL(address);
    } catch (error) {
      fill(trouble, note(/** @type {Error} */ (error).message, "bad"));
    }
  }
  const buttons = files.map((name, number) => button(`Download ${name}`, () => save(name, number)));
  return [h("div", { class: "nc-row" }, buttons), trouble];
}
