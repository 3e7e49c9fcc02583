// The turns of a chat (cards/turn.py), and the card of a turn that is displayed on its own (cards/chat_screen.py).
import { badge, fill, h, note, root } from "./dom.js";
import { proposalView } from "./proposal.js";
import { keepingInView, sender } from "./sender.js";

const TONES = { running: "info", "no result": "warn", proposed: "plain", done: "good", failed: "bad" };
const unseen = (text) => h("span", { class: "nc-unseen" }, text);

export function messageView(message, files = []) {
  return h(
    "div",
    { class: "nc-said nc-info" },
    unseen("You: "),
    files.map((name) => h("div", { class: "nc-dim" }, name)),
    message,
  );
}

function wordsView({ html }) {
  const element = h("div", { class: "nc-words" });
  element.innerHTML = html; // From cards/markdown.py, which lets no raw HTML and no image through.
  element.prepend(unseen("Agent: "));
  return element;
}

function toolView({ tool, status, summary, arguments: given, outcome }) {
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

/** What has not changed keeps its element, and with it the focus, a selection, an open fold and a half-typed note. */
export function transcript(host, sending, askAgain) {
  const element = h("div", { class: "nc-log", role: "log", "aria-label": "Conversation" });
  const proposals = new Map();
  let drawn = new Map();

  function proposal(id) {
    if (!proposals.has(id)) proposals.set(id, proposalView(host, sending, askAgain));
    proposals.get(id).draw(host.state.proposals[id]);
    return proposals.get(id).element;
  }

  function draw() {
    const before = drawn;
    drawn = new Map();
    const kept = (place, value, make) => {
      const key = JSON.stringify([place, value]);
      return drawn.set(key, before.get(key) ?? make(value)).get(key);
    };
    const wanted = host.state.turns.flatMap((turn, n) => [
      turn.message && kept(n, [turn.message, turn.files], (said) => messageView(...said)),
      ...turn.parts.map((part, at) => kept([n, at], part, part.kind === "words" ? wordsView : toolView)),
      ...turn.proposals.map(proposal),
      turn.error && kept(n, turn.error, (text) => note(text, "bad")),
    ]);
    element.setAttribute("aria-busy", host.state.place === "message" && Boolean(host.state.busy));
    arrange(element, wanted.filter(Boolean));
  }
  return { element, draw, proposalAt: (id) => (host.state.proposals[id] ? proposals.get(id) : undefined) };
}

function arrange(parent, wanted) {
  const staying = new Set(wanted);
  for (const child of [...parent.children]) if (!staying.has(child)) child.remove();
  for (const [at, child] of wanted.entries()) {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  }
}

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
