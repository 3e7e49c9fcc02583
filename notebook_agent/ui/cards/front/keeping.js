// @ts-check
// Has the kernel or the inbox keep what is unsent: in a pause of the typing, and again if a connection was broken.

/** @import { Host } from "./host.js" */

const TYPING_MS = 300;

/**
 * `flush()` tells whatever is still untold. It is called when the focus moves, and after a reconnection.
 * Returns a function to call on each keystroke.
 * @param {HTMLElement} element
 * @param {Pick<Host<unknown, never>, "onReconnect">} host
 * @param {() => void} flush
 */
export function keeping(element, host, flush) {
  /** @type {number | undefined} */
  let timer;
  element.addEventListener("focusout", flush);
  host.onReconnect(flush);
  return () => {
    clearTimeout(timer);
    timer = setTimeout(flush, TYPING_MS);
  };
}
