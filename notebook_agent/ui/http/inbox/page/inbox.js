// @ts-check
// The inbox's page: signing in, and which view the address asks for.
import { button, fill, h, note } from "../../../cards/front/dom.js";
import { isSignedIn, overview, Refused, signOut, takeTokenFromLink, whySignedOut } from "./api.js";
import { link, showDecided, showName, showWaiting } from "./lists.js";
import { showScreen } from "./screen.js";

const [header, main] = ["header", "main"].map((tag) => document.getElementsByTagName(tag)[0]);
let showing = new AbortController();

/**
 * @param {string | null} you
 * @param {URLSearchParams} place
 */
function drawHeader(you, place) {
  /**
   * @param {Record<string, string>} to
   * @param {string} text
   * @param {boolean} isCurrent
   */
  const tab = (to, text, isCurrent) => link(to, text, { "aria-current": isCurrent && "page" });
  const tabs = [tab({}, "Waiting", !place.has("decided")), tab({ decided: "" }, "Decided", place.has("decided"))];
  const person = h("span", { class: "ni-you nc-row" }, you, button("Sign out", signOut));
  fill(header, h("h1", {}, "Inbox"), you && [h("nav", {}, tabs), person]);
}

async function route() {
  takeTokenFromLink();
  showing.abort();
  showing = new AbortController();
  const [{ signal }, place] = [showing, new URLSearchParams(location.hash.slice(1))];
  fill(main);
  if (!isSignedIn()) {
    drawHeader(null, place);
    return fill(main, note(whySignedOut(), "warn"));
  }
  const back = h("p", {}, link({}, "Back to what waits"));
  try {
    const { you } = await overview();
    if (signal.aborted) return;
    drawHeader(you, place);
    if (place.has("decided")) return showDecided(main, signal, place.get("decided"));
    if (place.has("name")) return showName(main, signal, place.get("name") ?? "", place.get("after") ?? "0");
    const kind = ["request", "queue"].find((each) => place.has(each));
    if (!kind) return showWaiting(main, signal);
    const holder = h("div", {}, h("p", { class: "nc-busy" }, "Opening…"));
    fill(main, holder, back);
    await showScreen(holder, { [kind]: place.get(kind) }, signal);
  } catch (error) {
    const why = error instanceof Refused ? error.message : "The inbox is out of reach. Reload the page to try again.";
    if (!signal.aborted) fill(main, h("div", { role: "alert" }, note(why, "warn")), back);
  }
}

addEventListener("hashchange", route);
addEventListener("signedout", route);
route();
