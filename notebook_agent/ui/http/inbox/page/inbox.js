// @ts-check
// The inbox's page: signing in, and which view the address asks for.
import { badge, button, fill, h, note, number } from "../../../cards/front/dom.js";
import { isSignedIn, overview, Refused, rememberAddress, signOut, takeTokenFromLink, whySignedOut } from "./api.js";
import { LISTS, link, showLists } from "./lists.js";
import { showRecord } from "./record.js";
import { showScreen } from "./screen.js";

const TYPING_MS = 250;
const [header, search, main] = ["header", "search", "main"].map((tag) => document.getElementsByTagName(tag)[0]);
const tabs = h("nav");
const box = h("input", { type: "search", "aria-label": "Search", placeholder: "Search by key, name or any word" });
box.maxLength = 200;
let showing = new AbortController();
let typing = 0;
let isWaitingForSignIn = false;

const placeNow = () => new URLSearchParams(location.hash.slice(1));

/**
 * @param {string | null} current
 * @param {Record<string, number>} counts
 */
function drawTabs(current, counts = {}) {
  /** @param {[string, string]} entry */
  function tab([list, text]) {
    const tone = list === "attention" ? "bad" : "plain";
    const count = list !== "done" && counts[list] > 0 && badge(number(counts[list]), tone);
    return link({ list }, [text, count], { "aria-current": list === current && "page" });
  }
  fill(tabs, Object.entries(LISTS).map(tab));
}

/** One search is one step back in the history, however many keys it took. */
function searchAsTyped() {
  const address = `#${new URLSearchParams(box.value.trim() ? { search: box.value } : {})}`;
  history[placeNow().has("search") ? "replaceState" : "pushState"](null, "", address);
  route();
}

async function route() {
  takeTokenFromLink();
  clearTimeout(typing);
  showing.abort();
  showing = new AbortController();
  const [{ signal }, place] = [showing, placeNow()];
  const [record, queue] = [place.get("record") ?? place.get("request"), place.get("queue")];
  fill(main);
  isWaitingForSignIn = !isSignedIn();
  if (isWaitingForSignIn) {
    rememberAddress();
    fill(header, h("h1", {}, "Inbox"));
    fill(search);
    return fill(main, note(whySignedOut(), "warn"));
  }
  if (record || queue) fill(search);
  else if (!box.isConnected) fill(search, box);
  box.value = place.get("search") ?? "";
  const back = h("p", {}, link({}, "Back to what waits"));
  try {
    const { you } = await overview();
    if (signal.aborted) return;
    const list = record || queue ? null : (place.get("list") ?? (box.value ? null : "waiting"));
    drawTabs(list);
    fill(header, h("h1", {}, "Inbox"), tabs, h("span", { class: "ni-you nc-row" }, you, button("Sign out", signOut)));
    /** @param {Record<string, number>} counts The tabs lead to every pipeline, so they do not count just one. */
    const onCounts = (counts) => drawTabs(list, place.has("name") ? {} : counts);
    if (!record && !queue) return showLists(main, signal, list, place, onCounts);
    const holder = h("div", {}, h("p", { class: "nc-busy" }, "Opening…"));
    fill(main, holder, back);
    await (record ? showRecord(holder, record, signal) : showScreen(holder, { queue }, signal));
  } catch (error) {
    const why = error instanceof Refused ? error.message : "The inbox is out of reach. Reload the page to try again.";
    if (!signal.aborted) fill(main, h("div", { role: "alert" }, note(why, "warn")), back);
  }
}

box.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(searchAsTyped, TYPING_MS);
});
// What has been erased must leave the screen too, so the page is drawn anew.
for (const change of ["hashchange", "signedout", "erased"]) addEventListener(change, route);
addEventListener("storage", () => isWaitingForSignIn && isSignedIn() && route()); // They signed in in another tab.
route();
