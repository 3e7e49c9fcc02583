// @ts-check
// The turns of a chat (cards/turn.py), and the card of a turn that is displayed on its own (cards/chat_screen.py).
import { badge, fill, h, note, root } from "./dom.js";
import { proposalView } from "./proposal.js";
import { keepingInView, sender } from "./sender.js";

/** @import { Host } from "./host.js" */
/** @import { Sender } from "./sender.js" */
/** @import { ChatState, Decide, ToolUse, Words } from "./types.js" */

const TONES = { running: "info", "no result": "warn", proposed: "plain", done: "good", failed: "bad" };
/** @param {string} text */
const unseen = (text) => h("span", { class: "nc-unseen" }, text);

/**
 * @param {string} message
 * @param {string[]} files
 */
export function messageView(message, files = []) {
  return h(
    "div",
    { class: "nc-said nc-info" },
    unseen("You: "),
    files.map((name) => h("div", { class: "nc-dim" }, name)),
    message,
  );
}

/** @param {Words} words */
function wordsView({ html }) {
  const element = h("div", { class: "nc-words" });
  element.innerHTML = html; // From cards/markdown.py, which lets no raw HTML and no image through.
  element.prepend(unseen("Agent: "));
  return element;
}

/** @param {ToolUse} use */
function toolView({ tool, status, summary, arguments: given, outcome }) {
  /**
   * @param {string} title
   * @param {string} text
   */
  const part = (title, text) =>
    text && [h("div", { class: "nc-dim" }, title), h("div", { class: "nc-code nc-text nc-scroll", tabindex: 0 }, text)];
  const line = h(
    "summary",
    {},
    h("b", {}, tool),
    " ",
    badge(status, TONES[status]),
    " ",
    h("span", { class: "nc-dim" }, summary),
  );
  return h(
    "details",
    { class: "nc-tool" },
    line,
    h("div", {}, part("Arguments", given), part(status === "failed" ? "Error" : "Result", outcome)),
  );
}

/**
 * What has not changed keeps its element, and with it the focus, a selection, an open fold and a half-typed note.
 * @param {Host<ChatState, never>} host
 * @param {Sender} sending
 * @param {false | ((tool: string) => void)} [askAgain]
 */
export function transcript(host, sending, askAgain) {
  const element = h("div", { class: "nc-log", role: "log", "aria-label": "Conversation" });
  /** @type {Map<string, ReturnType<typeof proposalView>>} */
  const proposals = new Map();
  /** @type {Map<string, Element>} */
  let drawn = new Map();

  /** @param {string} id */
  function proposal(id) {
    const view = proposals.get(id) ?? proposalView(host, sending, askAgain);
    proposals.set(id, view);
    view.draw(host.state.proposals[id]);
    return view.element;
  }

  function draw() {
    const before = drawn;
    drawn = new Map();
    /**
     * @param {unknown} place
     * @param {unknown} value
     * @param {() => Element} make
     */
    const kept = (place, value, make) => {
      const key = JSON.stringify([place, value]);
      const child = before.get(key) ?? make();
      drawn.set(key, child);
      return child;
    };
    const wanted = host.state.turns.flatMap((turn, n) => [
      turn.message && kept(n, [turn.message, turn.files], () => messageView(turn.message, turn.files)),
      ...turn.parts.map((part, at) =>
        kept([n, at], part, () => (part.kind === "words" ? wordsView(part) : toolView(part))),
      ),
      ...turn.proposals.map(proposal),
      turn.error && kept(n, turn.error, () => note(turn.error, "bad")),
    ]);
    element.setAttribute("aria-busy", String(host.state.place === "message" && Boolean(host.state.busy)));
    arrange(
      element,
      wanted.filter((child) => child !== ""),
    );
  }

  /** @param {string} id */
  const proposalAt = (id) => (host.state.proposals[id] ? proposals.get(id) : undefined);
  return { element, draw, proposalAt };
}

/**
 * @param {Element} parent
 * @param {Element[]} wanted
 */
function arrange(parent, wanted) {
  const staying = new Set(wanted);
  for (const child of [...parent.children]) if (!staying.has(child)) child.remove();
  for (const [at, child] of wanted.entries()) {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  }
}

/**
 * @param {HTMLElement} element
 * @param {Host<ChatState, Decide>} host
 */
export function mount(element, host) {
  root(element, `Proposals of ${host.state.name}`);
  const sending = sender(host, draw);
  const [log, doubt, slot] = [transcript(host, sending), h("div"), h("div")];
  fill(element, h("div", { class: "nc-chat" }, log.element, doubt, slot));

  function draw() {
    keepingInView(element, log.proposalAt(sending.place())?.answer ?? slot, () => {
      log.draw();
      fill(doubt, host.state.doubt && note(host.state.doubt, "warn"));
      sending.placeStatus(log.proposalAt(sending.place())?.slot ?? slot);
    });
  }
  host.onChange(draw);
  draw();
}
