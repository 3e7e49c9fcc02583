// @ts-check
// One proposal (cards/proposals.py): what would run, Confirm and Reject, and what became of it.
import { badge, fill, focusAround, h, modeBadge, newId, note } from "./dom.js";
import { requestView } from "./request.js";
import { valueView } from "./values.js";

/** @import { Fetch, Host } from "./host.js" */
/** @import { Sender } from "./sender.js" */
/** @import { ChatState, Decide, ProposalView } from "./types.js" */

const TONES = {
  pending: "warn",
  confirmed: "warn",
  applied: "good",
  failed: "bad",
  rejected: "plain",
  expired: "plain",
};

/**
 * `sender` comes from sender.js. `askAgain(tool)`, if there is one, is offered once the proposal has expired.
 * @param {Host<ChatState, never>} host
 * @param {Sender} sender
 * @param {false | ((tool: string) => void)} [askAgain]
 */
export function proposalView(host, sender, askAgain) {
  const [title, body, outcome, slot] = [
    h("div", { class: "nc-row" }),
    h("div"),
    h("div", { "aria-live": "polite" }),
    h("div"),
  ];
  const remark = h("textarea", { id: newId(), rows: 1, placeholder: "Optional. If you reject, the agent reads it" });
  /** @param {Decide["action"]} action */
  const decide = (action) => () => {
    if (!sender.mayDecide()) return;
    const { id, warnings } = proposal.request;
    sender.send(id, { ...view.decision(action, remark.value), warnings });
  };
  const buttons = [
    sender.act("Confirm", decide("approve"), { class: "nc-primary" }),
    sender.act("Reject", decide("skip")),
  ];
  const field = h("div", { class: "nc-field" }, h("label", { for: remark.id }, "Note"), remark);
  const form = h("div", {}, field, h("div", { class: "nc-row" }, buttons));
  const answer = h("div", { class: "nc-answer" }, form, outcome, slot);
  const element = h("section", { class: "nc-box nc-proposal", tabindex: -1 }, title, body, answer);
  /** @type {ProposalView} */
  let proposal;
  /** @type {ReturnType<typeof requestView>} */
  let view;
  let drawn = "";

  function drawContent() {
    const { tool, status, request, result, printed } = proposal;
    /** @type {Fetch} */
    const rows = (query) => host.fetch({ ...query, request: request.id, of: "result" });
    element.setAttribute("aria-label", `Proposal of ${tool}`);
    element.dataset.status = status;
    fill(
      title,
      h("span", { class: "nc-title" }, "Proposal "),
      badge(status, TONES[status]),
      modeBadge(host.state.live),
    );
    view = requestView(request, host);
    fill(body, view.element);
    // Not to a button, which a key that is held down would press.
    if (status !== "pending" && form.contains(focusAround(element))) element.focus({ preventScroll: true });
    form.hidden = status !== "pending";
    fill(
      outcome,
      proposal.outcome && note(proposal.outcome, TONES[status]),
      result && [h("div", { class: "nc-head" }, "Result"), valueView(result, rows)],
      printed && h("pre", { class: "nc-printed", "aria-label": "Printed", tabindex: 0 }, printed),
      status === "expired" && askAgain && sender.act("Ask again", () => askAgain(tool)),
    );
  }

  /** @param {ProposalView} next */
  function draw(next) {
    proposal = next;
    const key = JSON.stringify(next);
    if (key !== drawn) drawContent();
    drawn = key;
    for (const each of buttons) each.setAttribute("aria-disabled", String(!sender.mayDecide()));
    remark.readOnly = sender.isLocked(); // What is typed after a decision has left would not be part of it.
  }
  return { element, answer, slot, draw };
}
