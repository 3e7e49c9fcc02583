// The review queue's buttons: each with its key, its label, what it does, and when it can.
import { button, fill, h } from "./dom.js";
import { keyHint } from "./queue_labels.js";

export const number = (n) => n.toLocaleString("en");

/** The first argument tells how the queue stands, and the second does the work. */
export function queueCommands(
  { store, pane, current, canAnswer, isSending, isLost, staged, expired, needsAttention },
  { decide, edit, undo, go, submit, nextWhere },
) {
  const allows = (action) => (row) =>
    canAnswer(row) && (row.phase === "label" ? action === "approve" : store.view(row).actions.includes(action));

  function attentionText() {
    const n = store.rows.filter(needsAttention).length;
    commands.attention.control.hidden = n === 0;
    return `${number(n)} ${n === 1 ? "needs" : "need"} attention`;
  }

  /** A button that stays in place and keeps the focus when it cannot act. */
  function command(key, label, work, isOn, attributes = {}) {
    const run = () => isOn(current()) && work();
    const shortcut = key?.replace("Ctrl+↵", "Control+Enter");
    const control = button("", (event) => (event.detail < 2 || attributes["data-repeats"]) && run(), {
      "aria-keyshortcuts": shortcut,
      ...attributes,
    });
    const text = h("span");
    fill(control, text, key && keyHint(key));
    const draw = (row) => {
      const now = typeof label === "function" ? label(row) : label;
      if (text.textContent !== now) text.textContent = now;
      control.setAttribute("aria-disabled", !isOn(row));
    };
    return { key, control, run, draw };
  }

  const moves = { "data-repeats": true };
  const commands = {
    approve: command(
      "a",
      (row) => (row.phase === "label" ? "Confirm" : "Approve"),
      () => decide("approve"),
      allows("approve"),
      { class: "nq-approve" },
    ),
    skip: command("s", "Skip for good", () => decide("skip"), allows("skip"), {
      title: "End this row's run without its writes",
    }),
    adjust: command("r", "Adjust", () => decide("adjust"), allows("adjust"), {
      title: "Have the model rewrite it as your note says",
    }),
    edit: command("e", "Edit", edit, (row) => canAnswer(row) && store.view(row).fields.length > 0),
    undo: command("u", "Undo", undo, (row) => canAnswer(row) && Boolean(store.action(row) || pane.isEditing(row)), {
      title: "Take back the decision, and then the edit",
    }),
    previous: command(
      "k",
      "Previous",
      () => go(store.cursor - 1),
      () => store.cursor > 0,
      moves,
    ),
    next: command(
      "j",
      "Next",
      () => go(store.cursor + 1),
      () => store.cursor < store.rows.length - 1,
      moves,
    ),
    send: command(
      "Ctrl+↵",
      () => `Send ${number(staged().length)} staged`,
      () => submit("send", staged()),
      () => staged().length > 0 && !isSending() && !isLost(),
      { class: "nc-primary nq-send" },
    ),
    reopen: command(
      null,
      "Reopen",
      () => submit("reopen", [current()]),
      () => !isSending() && !isLost(),
    ),
    reopenAll: command(
      null,
      () => `Reopen all ${number(expired().length)}`,
      () => submit("reopen", expired()),
      () => !isSending() && !isLost(),
    ),
    attention: command(
      null,
      attentionText,
      () => go(nextWhere(needsAttention)),
      () => true,
      { class: "nq-attention", ...moves },
    ),
  };
  return commands;
}
