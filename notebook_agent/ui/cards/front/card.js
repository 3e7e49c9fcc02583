// @ts-check
// The approval card of one run (cards/run_card.py).
import { badge, button, controlsIn, fill, focusAround, h, modeBadge, newId, note, root, statusLine } from "./dom.js";
import { editOf } from "./fields.js";
import { keeping } from "./keeping.js";
import { requestView } from "./request.js";
import { settling } from "./settling.js";
import { valueView } from "./values.js";

/** @import { Attributes } from "./dom.js" */
/** @import { Fetch, Host } from "./host.js" */
/** @import { CardState, Decide, Reopen, RequestView, StepView, Typed } from "./types.js" */

/**
 * @param {HTMLElement} element
 * @param {Host<CardState, Decide | Reopen | Typed>} host
 */
export function mount(element, host) {
  root(element, `Approval card of ${host.state.name}`);
  const [steps, title, body, buttons] = [
    h("div"),
    h("div", { class: "nc-row" }),
    h("div"),
    h("div", { class: "nc-row" }),
  ];
  const outcome = h("div", { "aria-live": "polite" });
  const streamed = h("div", { class: "nc-text nc-scroll" });
  const remark = h("textarea", { id: newId(), rows: 2 });
  const remarkField = h("div", { class: "nc-field" }, h("label", { for: remark.id }, "Note"), remark);
  const finality = h("div", { id: newId(), class: "nc-dim nc-hint" });
  const answer = h("div", { class: "nc-answer" }, remarkField, buttons, finality, outcome, statusLine(host), streamed);
  fill(element, steps, h("div", { class: "nc-box" }, title, body, answer));

  /** @type {RequestView & {answered: number}} */
  let request;
  /** @type {ReturnType<typeof requestView>} */
  let view;
  /** @type {CardState["phase"]} */
  let phase;
  let drawnRun = "";
  let drawnOffer = "";
  let [isEditing, isSending] = [false, false];
  const pause = settling(draw);
  const isLocked = () => isSending || pause.isOn || Boolean(host.state.busy) || host.connection === "lost";

  let [wasTypedHere, isUntold] = [false, false];
  let drawnUnsent = "null";
  const flushSoon = keeping(element, host, flush);
  remark.addEventListener("input", typed);

  function typed() {
    wasTypedHere = true;
    isUntold = !request.is_proposal;
    flushSoon();
  }

  async function flush() {
    if (!isUntold) return;
    isUntold = false;
    const fields = editOf(request.fields, view.values());
    if (!(await host.keep({ type: "stage", request: request.id, text: remark.value, fields }))) isUntold = true;
  }

  /** Shows what was typed before a reload or a move of the cell, until the person types here. */
  function restore() {
    const unsent = host.state.unsent ?? null;
    if (wasTypedHere || JSON.stringify(unsent) === drawnUnsent) return;
    drawnUnsent = JSON.stringify(unsent);
    remark.value = unsent?.text ?? "";
    isEditing = Boolean(unsent?.fields);
    view.edit(isEditing, unsent?.fields);
    drawButtons();
  }

  /** @param {Decide | Reopen} message */
  async function send(message) {
    flush();
    isSending = true;
    await host.send(message);
    isSending = false;
    draw();
    if (host.state.error && phase === "open") view.recheck();
  }

  /**
   * @param {string} label
   * @param {() => unknown} work
   * @param {Attributes} [attributes]
   */
  function act(label, work, attributes) {
    return button(label, (event) => !isLocked() && event.detail < 2 && work(), attributes);
  }

  /** @param {boolean} isOn */
  function setEditing(isOn) {
    const dropsEdit = Boolean(editOf(request.fields, view.values()));
    isEditing = isOn;
    const editor = view.edit(isOn);
    if (dropsEdit) typed();
    drawButtons();
    editor?.focus();
  }

  function choices() {
    /** @param {Decide["action"]} action */
    const decide = (action) => () => send(view.decision(action, remark.value));
    const primary = { class: "nc-primary" };
    const { actions, needs_edit, can_reopen } = host.state.request;
    const mayApprove = actions.includes("approve");
    if (phase === "ended") return [];
    if (phase === "expired")
      return [can_reopen && act("Reopen", () => send({ type: "reopen", request: request.id }), primary)];
    if (isEditing)
      return [mayApprove && act("Approve edit", decide("approve"), primary), act("Cancel", () => setEditing(false))];
    return [
      mayApprove && !needs_edit && act(request.is_proposal ? "Confirm" : "Approve", decide("approve"), primary),
      actions.includes("adjust") &&
        act("Adjust", decide("adjust"), { title: "Have the model rewrite it as your note says" }),
      mayApprove && request.fields.length > 0 && act("Edit", () => setEditing(true)),
      actions.includes("skip") &&
        act(request.is_proposal ? "Reject" : "Skip", decide("skip"), { "aria-describedby": finality.id }),
    ];
  }

  function drawButtons() {
    const hadFocus = buttons.contains(focusAround(element));
    fill(buttons, choices());
    finality.hidden = phase !== "open" || isEditing || !host.state.request.actions.includes("skip");
    fill(finality, request.is_proposal ? "Reject refuses this call for good." : "Skip ends the run for good.");
    // Not to a button, which a key that is held down would press.
    if (hadFocus) element.focus({ preventScroll: true });
  }

  /** @param {RequestView} next */
  function showRequest(next) {
    // A request that is asked again unanswered keeps what was typed.
    const { outcomes, phase } = host.state;
    const isSame = phase !== "ended" && next.step === request?.step && outcomes.length === request.answered;
    const entered = isSame ? view.values() : {};
    if (!isSame) {
      [isEditing, wasTypedHere, isUntold] = [false, false, false];
      [remark.value, drawnUnsent] = ["", "null"];
    }
    if (request) pause.begin();
    request = { ...next, answered: outcomes.length };
    view = requestView(request, host, { editing: isEditing, entered, onInput: typed });
    remark.placeholder = request.actions.includes("adjust")
      ? "Kept with your decision. For Adjust, say what should change"
      : "Kept with your decision";
    fill(body, view.element);
  }

  /** @param {CardState} state */
  function drawRun(state) {
    const reopening = state.request.can_reopen ? "Reopen asks again, with no new model call." : "You cannot reopen it.";
    const heading = { open: "waits for a decision", expired: "has expired", ended: "is closed" }[phase];
    fill(title, h("span", { class: "nc-title" }, `${request.step || "A proposal"} ${heading}`), modeBadge(state.live));
    const name = h("div", { class: "nc-row" }, h("b", {}, `${state.name} `), badge(state.status, state.tone));
    const notes = state.notes.map(([tone, text]) => note(text, tone));
    fill(
      steps,
      name,
      state.steps.map((step) => stepView(step, host)),
      phase === "open" && notes,
    );
    fill(
      outcome,
      state.outcomes.map((text) => note(text)),
      phase === "expired" && note(`Nobody decided in time, so nothing was written. ${reopening}`, "warn"),
      phase === "ended" && [
        notes,
        h("div", { class: "nc-dim nc-text" }, `${request.step ? "The run" : "It"} is ${state.status}. ${state.advice}`),
      ],
    );
  }

  function draw() {
    const state = host.state;
    // A card that closes is drawn anew, with what was decided in place of what was typed.
    const isNew = state.request.id !== request?.id || (state.phase === "ended" && phase !== "ended");
    const wasLookedAt = isSending && isInView(buttons);
    if (isNew) showRequest(state.request);
    view.showPanel(state.phase === "open" ? state.request.panel : "");
    const offer = JSON.stringify([state.request.actions, state.request.needs_edit, state.request.can_reopen]);
    if (isNew || state.phase !== phase || offer !== drawnOffer) {
      // Another button may come to lie under the finger.
      if (!isNew && phase === "open" && state.phase === "open") pause.begin();
      [phase, drawnOffer] = [state.phase, offer];
      drawButtons();
    }
    if (phase !== "ended") restore();
    const run = JSON.stringify([
      request.id,
      phase,
      state.status,
      state.steps,
      state.notes,
      state.outcomes,
      state.advice,
    ]);
    if (run !== drawnRun) drawRun(state);
    drawnRun = run;
    remarkField.hidden = phase === "ended" || !state.request.actions.length;
    fill(streamed, state.streamed);
    for (const each of buttons.children) each.setAttribute("aria-disabled", String(isLocked()));
    // What is typed after a decision has left would not be part of it.
    const isFrozen = isSending || phase === "ended";
    for (const each of controlsIn(element)) each.disabled = isFrozen;
    if (wasLookedAt) answer.scrollIntoView({ block: "nearest" });
  }
  for (const approach of /** @type {const} */ (["pointerenter", "focusin"])) {
    element.addEventListener(approach, (event) => {
      const from = /** @type {Node | null} */ (event.relatedTarget);
      if (phase === "open" && !isLocked() && !element.contains(from)) view.recheck();
    });
  }
  host.onChange(draw);
  draw();
}

/** @param {Element} element */
function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < window.innerHeight;
}

/**
 * @param {StepView} step
 * @param {{fetch: Fetch}} host
 */
function stepView({ name, status, tone, spent }, host) {
  const inner = h("div");
  const load = () =>
    host.fetch({ type: "step", name }).then(
      ({ attempts }) =>
        fill(
          inner,
          attempts.length ? attempts.map((each) => valueView(each, (query) => host.fetch(query))) : "Nothing yet.",
        ),
      (error) => fill(inner, note(error.message, "bad")),
    );
  const summary = h("summary", {}, name, " ", badge(status, tone), " ", h("span", { class: "nc-dim" }, spent));
  const details = h("details", { class: "nc-step" }, summary, inner);
  details.addEventListener("toggle", () => details.open && load());
  return details;
}
