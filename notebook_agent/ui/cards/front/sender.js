// @ts-check
// Lets a chat's screen send one message at a time, and keeps its status line at the place of the last click.
import { button, focusAround, statusLine } from "./dom.js";
import { settling } from "./settling.js";

/** @import { Attributes } from "./dom.js" */
/** @import { Host } from "./host.js" */
/** @import { ChatState, Decide, Message } from "./types.js" */

/** @typedef {ReturnType<typeof sender<Decide>>} Sender */

/**
 * `redraw` is called whenever a lock changes.
 * @template {Message} Sent
 * @param {Host<ChatState, Sent>} host
 * @param {() => void} redraw
 */
export function sender(host, redraw) {
  const status = statusLine(host);
  const pause = settling(redraw);
  /** @type {string | null} */
  let sendingAt = null;
  let lastPlace = "";
  const isLocked = () => sendingAt !== null || Boolean(host.state.busy) || host.connection === "lost";

  /**
   * @param {string} place
   * @param {Sent} message
   */
  async function send(place, message) {
    sendingAt = lastPlace = place;
    redraw();
    await host.send(message);
    sendingAt = null;
    pause.begin();
    redraw();
  }

  return {
    send,
    isLocked,
    mayDecide: () => !isLocked() && !pause.isOn,
    /**
     * A button that does nothing while it is locked, and yet keeps the focus.
     * @param {string} label
     * @param {() => unknown} work
     * @param {Attributes} [attributes]
     */
    act: (label, work, attributes) => button(label, (event) => !isLocked() && event.detail < 2 && work(), attributes),
    place: () => sendingAt ?? (host.connection === "lost" ? lastPlace : host.state.place),
    /**
     * Moving a live region silences it, so it moves only when it must.
     * @param {Element} slot
     */
    placeStatus: (slot) => status.parentNode !== slot && slot.append(status),
  };
}

/**
 * Calls `draw`, and keeps `element` in view if it was and a person is working in `screen`.
 * @param {Element} screen
 * @param {Element} element
 * @param {() => void} draw
 */
export function keepingInView(screen, element, draw) {
  const { top, bottom } = element.getBoundingClientRect();
  const isFollowed = bottom > 0 && top < window.innerHeight && screen.contains(focusAround(screen));
  draw();
  const now = element.getBoundingClientRect();
  if (isFollowed && now.bottom !== bottom) element.scrollIntoView({ block: "nearest" });
}
