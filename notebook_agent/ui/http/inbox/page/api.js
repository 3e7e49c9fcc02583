// @ts-check
// Talks to the inbox's routes with the reviewer's token. There is no cookie, so no other site can send the token.

/** @import { Overview } from "../../../cards/front/types.js" */

const KEY = "notebook-agent-token";
let wasRefusedDecision = false;

export const whySignedOut = () =>
  wasRefusedDecision
    ? "Your decision did not count, and nothing was done. You are not signed in any more: ask for a new link."
    : "You are not signed in. Open your own sign-in link, or ask for a new one.";

/** A sign-in link has the token after its #, which no server or log ever sees. It leaves the address bar at once. */
export function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  localStorage.setItem(KEY, token);
  wasRefusedDecision = false;
  history.replaceState(null, "", location.pathname);
}

export const isSignedIn = () => localStorage.getItem(KEY) !== null;

export function signOut() {
  localStorage.removeItem(KEY);
  dispatchEvent(new Event("signedout"));
}

export class Refused extends Error {
  status = 0;
}

/**
 * Throws Refused if the inbox says no, and any other error if it cannot be reached.
 * @param {string} path
 * @param {object} [body]
 */
export async function call(path, body) {
  const response = await fetch(`inbox/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${localStorage.getItem(KEY)}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (response.status === 401 || response.status === 429) {
    wasRefusedDecision ||= body !== undefined && "message" in body;
    signOut();
  }
  if (response.ok) return response;
  const { error } = await response.json();
  throw Object.assign(new Refused(error[0].toUpperCase() + error.slice(1)), { status: response.status });
}

/**
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<unknown>}
 */
export const json = async (path, body) => (await call(path, body)).json();

export const overview = async () => /** @type {Overview} */ (await json("overview"));

/**
 * Calls `look` now, and again a moment after each time that it ends, until `signal` aborts.
 * @param {AbortSignal} signal
 * @param {number} milliseconds
 * @param {() => Promise<unknown>} look
 */
export async function poll(signal, milliseconds, look) {
  while (!signal.aborted) {
    if (!document.hidden) await look();
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}
