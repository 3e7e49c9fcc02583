// @ts-check
// What a screen knows of the page that it is on: the state, a way to send, and whether anybody is listening.

/** @import { Activity, Envelope, Message, Query, Reply, Results } from "./types.js" */

/** @typedef {<Q extends Query>(query: Q) => Promise<Results[Q["type"]]>} Fetch */
/** @typedef {{resolve: (result: unknown) => void, reject: (error: Error) => void, isMessage: boolean, isWaiting: boolean}} Call */

/**
 * `post(envelope)` carries a message or a query to the presenter, and may throw.
 * The page calls `update(state)`, `lose()`, and `hear(reply)` for each reply.
 * Where a connection can break and come back, it also calls `miss(id)` and `reconnect()`.
 * @template State
 * @template {Message} Sent
 */
export class Host {
  words = {
    waiting: "Waiting for the kernel…",
    lost: "The kernel has restarted or is out of reach, so this card cannot act. Open it again as the line below says.",
    offline: "The server is out of reach. What you typed is still here.",
    unanswered: "No answer came, so your click may not have arrived. Press again: it counts only once.",
  };
  #post;
  /** @type {(() => void)[]} */
  #listeners = [];
  /** @type {Map<string, Call>} */
  #open = new Map();
  /** @type {(() => void)[]} */
  #reconnected = [];
  #isLost = false;
  #isOffline = false;
  #isUnanswered = false;

  /**
   * @param {State & Activity} state
   * @param {(envelope: Envelope) => void} post
   */
  constructor(state, post) {
    this.state = state;
    this.#post = post;
  }

  /** "waiting" while a message has not been taken up. A busy kernel cannot be told from a slow one. */
  get connection() {
    if (this.#isLost) return "lost";
    return [...this.#open.values()].some((call) => call.isWaiting) ? "waiting" : "ok";
  }

  /** What a person must know of the connection, if anything. */
  get trouble() {
    if (this.#isLost) return this.words.lost;
    return [this.#isOffline && this.words.offline, this.#isUnanswered && this.words.unanswered]
      .filter(Boolean)
      .join(" ");
  }

  /** @param {() => void} listener */
  onReconnect(listener) {
    this.#reconnected.push(listener);
  }

  /** @param {() => void} listener */
  onChange(listener) {
    this.#listeners.push(listener);
  }

  /**
   * Resolves when the message has been handled, or cannot be. The outcome is in the state.
   * @param {Sent} message
   */
  send(message) {
    this.#isUnanswered = false;
    return this.#call({ message }, true).catch(() => undefined);
  }

  /**
   * Tells what is typed or staged, for which nobody waits. Resolves to whether it arrived.
   * @param {Sent} message
   */
  keep(message) {
    return this.#call({ message }, false).then(
      () => true,
      () => false,
    );
  }

  /**
   * @template {Query} Q
   * @param {Q} query
   * @returns {Promise<Results[Q["type"]]>}
   */
  fetch(query) {
    return this.#call({ query }, false);
  }

  /** @param {State & Activity} state */
  update(state) {
    // Any news but that of what is unsent shows what became of a click that had no answer.
    /** @param {State} each */
    const news = (each) => JSON.stringify({ ...each, unsent: null, staged: null });
    this.#isUnanswered &&= news(state) === news(this.state);
    this.state = state;
    this.#tell();
  }

  /** @param {Reply} reply */
  hear({ id, began, result, error }) {
    if (id === null) return;
    const call = this.#open.get(id);
    if (!call) return;
    call.isWaiting = false;
    if (!began) {
      this.#open.delete(id);
      if (error) call.reject(new Error(error));
      else call.resolve(result);
    }
    if (call.isMessage) this.#tell();
  }

  /**
   * An exchange had no answer. Nothing is sent again unasked, since the person may have thought better of it.
   * @param {string} id
   */
  miss(id = "") {
    const call = this.#open.get(id);
    this.#open.delete(id);
    this.#isOffline = true;
    this.#isUnanswered ||= Boolean(call?.isMessage);
    call?.reject(new Error(this.words.offline));
    this.#tell();
  }

  reconnect() {
    if (!this.#isOffline) return;
    this.#isOffline = false;
    for (const listener of this.#reconnected) listener();
    this.#tell();
  }

  lose() {
    this.#isLost = true;
    for (const call of this.#open.values()) call.reject(new Error("The kernel is out of reach."));
    this.#open.clear();
    this.#tell();
  }

  /**
   * @param {{message: Message} | {query: Query}} body
   * @param {boolean} isMessage
   * @returns {Promise<any>}
   */
  #call(body, isMessage) {
    return new Promise((resolve, reject) => {
      const id = Math.random().toString(36).slice(2);
      this.#open.set(id, { resolve, reject, isMessage, isWaiting: isMessage });
      try {
        this.#post({ id, ...body });
      } catch {
        this.lose();
      }
      if (isMessage) this.#tell();
    });
  }

  #tell() {
    for (const listener of this.#listeners) listener();
  }
}
