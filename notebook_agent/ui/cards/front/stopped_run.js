// @ts-check
// The card of a run that has stopped short of its end (cards/stopped_run.py).
import { button, fill, h, root, statusLine } from "./dom.js";
import { settling } from "./settling.js";

/** @import { Host } from "./host.js" */
/** @import { Resolve, Resume, StoppedRunState } from "./types.js" */

/**
 * @param {HTMLElement} element
 * @param {Host<StoppedRunState, Resolve | Resume>} host
 */
export function mount(element, host) {
  root(element, `Run of ${host.state.name}`);
  const [run, choices] = [h("div"), h("div")];
  fill(element, run, choices, statusLine(host));
  const pause = settling(draw);
  let [drawn, isSending] = ["", false];
  const isLocked = () => isSending || pause.isOn || Boolean(host.state.busy) || host.connection === "lost";

  /**
   * @param {string} label
   * @param {Resolve | Resume} message
   */
  function act(label, message) {
    return button(label, async (event) => {
      if (isLocked() || event.detail > 1) return;
      isSending = true;
      await host.send(message);
      isSending = false;
      draw();
    });
  }

  /** @param {StoppedRunState} state */
  function offered({ write, can_resume, events }) {
    if (!write) return can_resume && h("div", { class: "nc-row" }, act("Resume", { type: "resume", events }));
    return h(
      "div",
      { class: "nc-box" },
      h("div", { class: "nc-title" }, `Did ${write.action} happen?`),
      h("div", { class: "nc-dim" }, "Find out before you answer. It was called with:"),
      h("div", { class: "nc-code nc-text nc-scroll", tabindex: 0 }, write.arguments),
      h(
        "div",
        { class: "nc-row nc-answer" },
        act("It happened: go on", { type: "resolve", events, done: true }),
        act("It did not happen: do it now", { type: "resolve", events, done: false }),
      ),
    );
  }

  function draw() {
    const { html, write, can_resume, events } = host.state;
    const key = JSON.stringify([html, write, can_resume, events]);
    if (key !== drawn) {
      drawn = key;
      run.innerHTML = html; // From views/html.py, which escapes all text.
      fill(choices, offered(host.state));
      pause.begin();
    }
    for (const each of choices.querySelectorAll("button")) each.setAttribute("aria-disabled", String(isLocked()));
  }
  host.onChange(draw);
  draw();
}
