// @ts-check
// The chat window (cards/chat.py).
import { button, fill, h, modeBadge, newId, note, root } from "./dom.js";
import { keepingInView, sender } from "./sender.js";
import { messageView, transcript } from "./turn.js";

/** @import { Host } from "./host.js" */
/** @import { Sender } from "./sender.js" */
/** @import { ChatWindowState, Decide, NewChat, SaveChat, Say } from "./types.js" */

/** @typedef {Host<ChatWindowState, Decide | Say | NewChat | SaveChat>} ChatHost */
/** @typedef {"chat" | "turns"} Seen What was on the screen. A `Post` adds it to the message. */
/** @typedef {(place: string, message: Omit<Say, Seen> | Omit<NewChat, Seen> | Omit<SaveChat, Seen>) => Promise<void>} Post */

/**
 * @param {HTMLElement} element
 * @param {ChatHost} host
 */
export function mount(element, host) {
  root(element, `Chat with ${host.state.name}`);
  const sending = sender(host, draw);
  /** @type {Post} */
  const post = (place, message) =>
    sending.send(place, { chat: host.state.chat, turns: host.state.turns.length, ...message });
  const writing = composer(host, sending, post, draw);
  const log = transcript(
    host,
    sending,
    host.state.live && ((tool) => writing.suggest(`Please propose that ${tool} call again.`)),
  );
  const saving = saveForm(host, sending, post);
  const begin = () => host.state.turns.length > 0 && post("message", { type: "new" }).then(writing.focus);
  const anew = sending.act("New chat", begin);
  const [id, opening] = [h("span", { class: "nc-dim" }), h("div", { class: "nc-dim nc-opening" })];
  const title = h(
    "div",
    { class: "nc-row nc-chat-title" },
    h("span", { class: "nc-title" }, host.state.name),
    modeBadge(host.state.live),
    id,
    anew,
  );
  fill(element, h("div", { class: "nc-box nc-chat" }, title, opening, log.element, writing.element, saving.element));

  function draw() {
    const { chat, live, turns, earlier } = host.state;
    const place = sending.place();
    const form = place === "save" ? saving : writing;
    keepingInView(element, log.proposalAt(place)?.answer ?? form.element, () => {
      if (live && id.textContent !== chat) fill(id, chat);
      const what = live
        ? "Messages go to the model, and its tools really run."
        : "Golden traces answer. No model is called, and nothing is written.";
      fill(
        opening,
        h("p", {}, what),
        earlier && h("p", {}, "To go back to the earlier chat, run ", h("code", { class: "nc-code" }, earlier)),
      );
      opening.hidden = turns.length > 0;
      anew.setAttribute("aria-disabled", String(sending.isLocked() || !turns.length));
      for (const part of [log, writing, saving]) part.draw();
      sending.placeStatus((log.proposalAt(place) ?? form).slot);
    });
  }
  // The second half of a double click on Send or Retry must not take the focus out of the message box.
  element.addEventListener("mousedown", (event) => event.detail > 1 && !sending.mayDecide() && event.preventDefault());
  host.onChange(draw);
  draw();
}

/**
 * @param {ChatHost} host
 * @param {Sender} sending
 * @param {Post} post
 * @param {() => void} redraw
 */
function composer(host, sending, post, redraw) {
  const entry = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    "aria-describedby": newId(),
    placeholder: "Write to the agent",
    onkeydown,
  });
  const hint = h("div", { class: "nc-dim nc-hint", id: entry.getAttribute("aria-describedby") });
  const sendButton = sending.act("Send", sendTyped, { class: "nc-primary" });
  const [echo, slot, notes, offers, question] = [
    h("div", { class: "nc-log" }),
    h("div"),
    h("div"),
    h("div", { class: "nc-row nc-offers" }),
    h("div", { role: "alert" }),
  ];
  const element = h(
    "div",
    {},
    echo,
    notes,
    offers,
    slot,
    h("div", { class: "nc-compose" }, entry, sendButton),
    question,
    hint,
  );
  const focus = () => entry.focus({ preventScroll: true });
  const waiting = () => Object.values(host.state.proposals).filter((each) => each.status === "pending");
  /** @type {{text?: string, turns: number} | null} */
  let outgoing = null;
  /** @type {string | undefined} */
  let askedAbout;
  let drawn = "";

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Escape") dismiss();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat && !sending.isLocked()) sendTyped();
  }

  function sendTyped() {
    if (entry.value.trim()) ask(sendTypedNow);
  }

  /**
   * The box is free at once for the next message. One that does not become a turn comes back into it.
   * @param {string[]} expiring
   */
  async function sendTypedNow(expiring) {
    const [text, token] = [entry.value, newId()];
    if (!text.trim()) return;
    entry.value = "";
    await send({ type: "send", text, token, expiring });
    if (host.state.heard !== token) entry.value = [text, entry.value].filter(Boolean).join("\n");
  }

  /** @param {Omit<Say, Seen>} message */
  async function send(message) {
    outgoing = { text: message.text, turns: host.state.turns.length };
    focus();
    await post("message", message);
    outgoing = null;
    redraw();
  }

  /**
   * Calls `go` with the ids of the proposals that the person has agreed to let expire.
   * @param {(expiring: string[]) => unknown} go
   */
  function ask(go) {
    const open = waiting();
    if (!open.length) return go([]);
    const ids = open.map((each) => each.request.id);
    const tools = open.map((each) => each.tool).join(", ");
    const what = open.length > 1 ? `${open.length} proposals (${tools}), and they` : `the proposal of ${tools}, and it`;
    const anyway = () => {
      dismiss();
      go(ids);
    };
    const choices = h("div", { class: "nc-row" }, button("Not yet", dismiss), sending.act("Send anyway", anyway));
    askedAbout = ids.join();
    fill(question, note([`Sending this expires ${what} will not run.`, choices], "warn"));
    question.scrollIntoView({ block: "nearest" });
  }

  function dismiss() {
    fill(question);
    focus();
  }

  /** @param {ChatWindowState} state */
  function drawOffers({ recorded, can_retry, doubt, trouble, live }) {
    /** @param {[string, string]} recorded */
    const offer = ([label, text]) =>
      sending.act(label, () => ask((expiring) => send({ type: "send", text, expiring })));
    const retry = sending.act("Retry", () => send({ type: "retry", expiring: [] }));
    const none = "No message is recorded from here on. Chat live, and save it as a golden trace.";
    fill(
      notes,
      [doubt, trouble].map((text) => text && note(text, "warn")),
    );
    fill(
      offers,
      can_retry && retry,
      !live && !trouble && h("span", { class: "nc-dim" }, recorded.length ? "Recorded:" : none),
      recorded.map(offer),
    );
  }

  function draw() {
    const { recorded, can_retry, doubt, trouble, turns } = host.state;
    const [key, open] = [JSON.stringify([recorded, can_retry, doubt, trouble]), waiting()];
    if (key !== drawn) drawOffers(host.state);
    drawn = key;
    if (open.map((each) => each.request.id).join() !== askedAbout) fill(question);
    fill(echo, outgoing?.text && turns.length === outgoing.turns && messageView(outgoing.text));
    fill(
      hint,
      open.length ? "Decide first: a message expires what waits above." : "Enter sends. Shift+Enter begins a new line.",
    );
    for (const each of [sendButton, ...offers.querySelectorAll("button")])
      each.setAttribute("aria-disabled", String(sending.isLocked()));
  }

  /** @param {string} text */
  function suggest(text) {
    entry.value = [entry.value, text].filter(Boolean).join("\n");
    entry.focus();
  }
  return { element, slot, draw, focus, suggest };
}

/**
 * @param {ChatHost} host
 * @param {Sender} sending
 * @param {Post} post
 */
function saveForm(host, sending, post) {
  const save = () => post("save", { type: "save", name: name.value, overwrite: overwrite.checked });
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => event.key === "Enter" && !event.isComposing && !sending.isLocked() && save();
  /** @type {HTMLInputElement} */
  const name = h("input", { id: newId(), autocomplete: "off", onkeydown });
  const overwrite = h("input", { type: "checkbox" });
  const saveButton = sending.act("Save", save);
  const [slot, saved] = [h("div"), h("div", { "aria-live": "polite" })];
  const fields = h(
    "div",
    { class: "nc-row" },
    h("label", { for: name.id }, "Trace name"),
    name,
    h("label", { class: "nc-row" }, overwrite, "Overwrite"),
    saveButton,
  );
  const element = h("details", { class: "nc-save" }, h("summary", {}, "Save as a golden trace"), fields, saved, slot);
  let drawn = "";
  /** @type {string | undefined} */
  let chat;

  function draw() {
    const state = host.state;
    // The next chat must not replace this one's trace by oversight.
    if (state.chat !== chat) [chat, name.value, overwrite.checked] = [state.chat, "", false];
    element.hidden = !state.turns.length;
    saveButton.setAttribute("aria-disabled", String(sending.isLocked()));
    if (String(state.saved) !== drawn) fill(saved, state.saved && note(state.saved[1], state.saved[0]));
    drawn = String(state.saved);
  }
  return { element, slot, draw };
}
