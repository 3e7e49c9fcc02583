// @ts-check
// The review queue's buttons: each with its key, its label, what it does, and when it can.
import { button, fill, h, number } from "./dom.js";
import { keyHint } from "./queue_labels.js";

/** @import { Attributes } from "./dom.js" */
/** @import { Review } from "./queue_review.js" */
/** @import { Row } from "./queue_store.js" */
/** @import { Decide } from "./types.js" */

/**
 * @typedef {object} CommandSpec
 * @property {string} [key]
 * @property {string | ((row: Row) => string)} label
 * @property {() => unknown} work
 * @property {(row: Row) => boolean} isOn
 * @property {Attributes} [attributes]
 */
/** @typedef {{key?: string, control: HTMLButtonElement, run: () => unknown, draw: (row: Row) => void}} Command */
/** @typedef {ReturnType<typeof queueCommands>} Commands */

const REPEATS = { "data-repeats": true };

/** @param {Review} review */
export function queueCommands(review) {
  const { store } = review;

  /** @param {Decide["action"]} action */
  const deciding = (action) => ({
    work: () => review.decide(action),
    /** @param {Row} row */
    isOn: (row) =>
      review.canAnswer(row) &&
      !(action === "approve" && store.view(row)?.needs_edit && !store.entry(row)?.fields) &&
      (row.phase === "label" ? action === "approve" : Boolean(store.view(row)?.actions.includes(action))),
  });

  return {
    approve: command(review, {
      key: "a",
      label: (row) => (row.phase === "label" ? "Confirm" : "Approve"),
      ...deciding("approve"),
      attributes: { class: "nq-approve" },
    }),
    skip: command(review, {
      key: "s",
      label: "Skip for good",
      ...deciding("skip"),
      attributes: { title: "End this row's run without its writes" },
    }),
    adjust: command(review, {
      key: "r",
      label: "Adjust",
      ...deciding("adjust"),
      attributes: { title: "Have the model rewrite it as your note says" },
    }),
    edit: command(review, {
      key: "e",
      label: "Edit",
      work: () => review.edit(),
      isOn: (row) => review.canAnswer(row) && Boolean(store.view(row)?.fields.length),
    }),
    undo: command(review, {
      key: "u",
      label: "Undo",
      work: () => review.undo(),
      isOn: (row) => review.canUndo(row),
      attributes: { title: "Take back the decision, and then the edit" },
    }),
    previous: command(review, {
      key: "k",
      label: "Previous",
      work: () => review.go(store.cursor - 1),
      isOn: () => store.cursor > 0,
      attributes: REPEATS,
    }),
    next: command(review, {
      key: "j",
      label: "Next",
      work: () => review.go(store.cursor + 1),
      isOn: () => store.cursor < store.rows.length - 1,
      attributes: REPEATS,
    }),
    send: command(review, {
      key: "Ctrl+↵",
      label: () => `Send ${number(review.staged().length)} staged`,
      work: () => review.submit("send", review.staged()),
      isOn: () => review.staged().length > 0 && review.canSubmit(),
      attributes: { class: "nc-primary nq-send" },
    }),
    reopen: command(review, {
      label: "Reopen",
      work: () => review.submit("reopen", [review.current()]),
      isOn: () => review.canSubmit(),
    }),
    reopenAll: command(review, {
      label: () => `Reopen all ${number(review.expired().length)}`,
      work: () => review.submit("reopen", review.expired()),
      isOn: () => review.canSubmit(),
    }),
    attention: command(review, {
      label: () => attentionText(review.troubled().length),
      work: () => review.goToTrouble(),
      isOn: () => true,
      attributes: { class: "nq-attention", ...REPEATS },
    }),
  };
}

/** @param {number} n */
const attentionText = (n) => `${number(n)} ${n === 1 ? "needs" : "need"} attention`;

/**
 * Makes a button that stays in place and keeps the focus when it cannot act.
 * @param {Review} review
 * @param {CommandSpec} spec
 * @returns {Command}
 */
function command(review, { key, label, work, isOn, attributes = {} }) {
  const run = () => isOn(review.current()) && work();
  const shortcut = key?.replace("Ctrl+↵", "Control+Enter");
  const control = button("", (event) => (event.detail < 2 || attributes["data-repeats"]) && run(), {
    "aria-keyshortcuts": shortcut,
    ...attributes,
  });
  const text = h("span");
  fill(control, text, key && keyHint(key));
  /** @param {Row} row */
  const draw = (row) => {
    const now = typeof label === "function" ? label(row) : label;
    if (text.textContent !== now) text.textContent = now;
    control.setAttribute("aria-disabled", String(!isOn(row)));
  };
  return { key, control, run, draw };
}
