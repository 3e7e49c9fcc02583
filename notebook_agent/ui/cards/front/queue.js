// The review queue (cards/queue.py). Its height is fixed and its buttons are at the foot, so they never move.
import { fill, h, modeBadge, note, root, statusLine } from "./dom.js";
import { number, queueCommands } from "./queue_commands.js";
import { labelBar, labelField } from "./queue_labels.js";
import { rowList, stateBadge } from "./queue_list.js";
import { rowPane } from "./queue_row.js";
import { Store } from "./queue_store.js";
import { settling } from "./settling.js";

const ADJUST_LOSES_EDIT =
  "Adjust rewrites the model's draft, so your edit would be lost. Approve it, or undo it first.";
const EXPIRED =
  "Nobody decided in time, so nothing was written. Reopen asks again with no model call, and keeps your edit and note.";

export function mount(element, host) {
  root(element, `Review queue of ${host.state.name}`).classList.add("nq");
  const store = new Store(host, hear);
  const current = () => store.rows[store.cursor];
  const leave = () => element.focus({ preventScroll: true });
  const list = rowList(store, go);
  const pane = rowPane(store, host, (fields) => type({ fields }), leave);
  const labels = labelBar(chooseLabel, leave);
  const pause = settling(draw);
  let [isAskingHow, wouldLoseEdit, said, seen] = [false, false, "", undefined];
  let hasItsPlace = false;

  const isLost = () => host.connection === "lost";
  const isSending = () => store.sending.size > 0 || Boolean(host.state.busy);
  const canAnswer = (row) =>
    ["open", "label"].includes(row.phase) && Boolean(store.view(row)) && !store.sending.has(row.id) && !isLost();
  const isToDo = (row) => ["waiting", "unchecked"].includes(row.status) && !store.action(row);
  const needsAttention = (row) => Boolean(row.problem) || row.phase === "expired";
  const staged = () => store.rows.filter((row) => store.action(row));
  const expired = () => store.rows.filter((row) => row.phase === "expired");

  const queue = { store, pane, current, canAnswer, isSending, isLost, staged, expired, needsAttention };
  const commands = queueCommands(queue, { decide, edit, undo, go, submit, nextWhere });
  const controls = (...names) => names.map((name) => commands[name].control);

  const [progress, tally] = [h("progress", { "aria-label": "Progress" }), h("span")];
  const [heading, messages] = [h("div", { class: "nc-row" }), h("div", { "aria-live": "polite" })];
  const [headline, spoken] = [
    h("div", { class: "nc-dim nq-headline" }),
    h("div", { class: "nc-unseen", "aria-live": "polite" }),
  ];
  const remark = h("input", {
    "aria-label": "Note",
    "aria-keyshortcuts": "n",
    autocomplete: "off",
    oninput: () => type({ text: remark.value }),
  });
  const reopening = h("div", { class: "nc-row" }, controls("reopen", "reopenAll"));
  // Staging tells the kernel too, but nothing waits for that.
  const hostWhileSending = {
    get state() {
      return host.state;
    },
    get connection() {
      return host.connection === "waiting" && !store.sending.size ? "ok" : host.connection;
    },
    words: host.words,
    onChange: (listener) => host.onChange(listener),
  };
  fill(
    element,
    h(
      "div",
      { class: "nq-top nc-row" },
      h("span", { class: "nc-title" }, `Review ${host.state.name}`),
      modeBadge(host.state.live),
      controls("attention"),
      h("span", { class: "nq-progress" }, tally, progress),
    ),
    h(
      "div",
      { class: "nq-body" },
      list.element,
      h(
        "div",
        { class: "nq-row" },
        h("div", { class: "nq-heading" }, heading, controls("previous", "next")),
        pane.element,
      ),
    ),
    h(
      "div",
      { class: "nq-foot" },
      h("div", { class: "nq-messages" }, messages, reopening, statusLine(hostWhileSending)),
      labels.element,
      remark,
      h("div", { class: "nc-row" }, controls("approve", "skip", "adjust", "edit", "undo", "send")),
      headline,
    ),
    spoken,
  );

  function go(at) {
    if (!store.rows[at]) return;
    if (at !== store.cursor) {
      store.flush();
      pane.open(null);
      [store.cursor, isAskingHow, wouldLoseEdit, pause.isOn] = [at, false, false, false];
    }
    draw();
    list.reveal();
    store.load();
  }

  /** Draws what the kernel has said. The queue opens at the first row to do, unless the person was quicker. */
  function hear() {
    const first = store.rows.findIndex((row) => isToDo(row) || needsAttention(row));
    const moves = !hasItsPlace && first >= 0 && first !== store.cursor;
    const wasShown = Boolean(seen);
    hasItsPlace ||= store.knowsStaged;
    if (!moves) return draw();
    go(first);
    if (wasShown) settle();
  }

  function nextWhere(test) {
    const after = store.rows.findIndex((row, at) => at > store.cursor && test(row));
    return after >= 0 ? after : store.rows.findIndex(test);
  }

  function type(change) {
    store.stage(current(), change, { isTyping: true });
    draw();
  }

  function decide(action, change = {}) {
    const row = current();
    if (pause.isOn) return;
    wouldLoseEdit = action === "adjust" && Boolean(store.entry(row)?.fields);
    if (wouldLoseEdit) return draw();
    isAskingHow = action === "adjust" && !remark.value.trim();
    if (isAskingHow) {
      draw();
      return remark.focus();
    }
    store.stage(row, { action, ...change });
    said = `${row.name} ${stateBadge(store, row).textContent}. `;
    // A row that needs no decision is not offered unasked to somebody who is deciding.
    const next = nextWhere((each) => isToDo(each) && (each.isGated || !row.isGated));
    go(next >= 0 ? next : store.cursor);
  }

  function chooseLabel(choice) {
    const row = current();
    if (!canAnswer(row)) return;
    const field = labelField(store.view(row));
    const fields = { ...store.entry(row)?.fields, [field.name]: choice };
    if (choice === field.value) delete fields[field.name];
    decide("approve", { fields: Object.keys(fields).length ? fields : null });
  }

  function edit() {
    pane.open(current());
    draw();
    pane.focus();
  }

  function undo() {
    const row = current();
    if (!store.action(row)) pane.open(null);
    store.stage(row, store.action(row) ? { action: null } : { fields: null });
    draw();
  }

  async function submit(kind, rows) {
    const from = store.cursor;
    const done = store.submit(kind, rows);
    if (reopening.querySelector(":focus")) leave();
    draw();
    await done;
    const ids = new Set(rows.map((row) => row.id));
    const troubled = store.rows.findIndex((row) => ids.has(row.id) && needsAttention(row));
    const asksAgain = store.rows.findIndex((row) => ids.has(row.id) && row.phase === "open");
    const isUndisturbed = from === store.cursor && !element.querySelector(":is(input, textarea, select):focus");
    const to = !isUndisturbed ? -1 : troubled >= 0 ? troubled : kind === "send" ? asksAgain : -1;
    if (to < 0 || to === from) return draw();
    go(to);
    settle();
  }

  function settle() {
    pause.begin();
    element.setAttribute("data-settling", "");
  }

  function drawProgress() {
    const gated = store.rows.filter((row) => row.isGated);
    const rows = current().isGated ? gated : store.rows.slice(gated.length);
    const done = rows.filter((row) => !isToDo(row) && row.phase !== "expired").length;
    [progress.max, progress.value] = [rows.length, done];
    fill(tally, `${number(done)} of ${number(rows.length)} ${current().isGated ? "decided" : "checked"}`);
    const unsent = staged().length ? "Nothing staged counts until you send it." : host.state.sent;
    fill(headline, [unsent, host.state.headline].filter(Boolean).join(" "));
  }

  function drawMessages(row) {
    const notes = [
      [row.outcome, "plain"],
      [row.problem, "bad"],
      [row.phase === "expired" && EXPIRED, "warn"],
      ...(store.view(row)?.warnings ?? []).map((text) => [text, "warn"]),
      [wouldLoseEdit && store.entry(row)?.fields && ADJUST_LOSES_EDIT, "warn"],
      [isAskingHow && "Say in the note what should change, and press Enter.", "info"],
    ].filter(([text]) => text);
    redraw(messages, notes, () => notes.map(([text, tone]) => note(text, tone)));
    reopening.hidden = row.phase !== "expired";
    commands.reopenAll.control.hidden = expired().length < 2;
  }

  function draw() {
    const row = current();
    if (!row) return fill(element, note("No row waits for a decision."), host.state.headline);
    if (seen?.id === row.id && seen.request !== row.request) settle();
    element.toggleAttribute("data-settling", pause.isOn);
    seen = row;
    const [entry, field, isLocked] = [store.entry(row), labelField(store.view(row)), !canAnswer(row)];
    const place = `${number(store.cursor + 1)} of ${number(store.rows.length)}`;
    fill(
      heading,
      h("span", { class: "nc-title" }, row.name),
      " ",
      stateBadge(store, row),
      " ",
      h("span", { class: "nc-dim" }, place),
    );
    pane.draw(row, isLocked);
    labels.show(field, field && (entry?.fields?.[field.name] ?? field.value), isLocked);
    if (remark.value !== (entry?.text ?? "")) remark.value = entry?.text ?? "";
    remark.readOnly = isLocked;
    remark.placeholder = isLocked ? "Note" : "Note, kept with your decision (n)";
    for (const each of Object.values(commands)) each.draw(row);
    drawMessages(row);
    drawProgress();
    list.draw();
    redraw(spoken, [row.id, heading.textContent], () => `${said}${heading.textContent}. ${row.title}`);
    said = "";
  }

  function onKey(event) {
    const key =
      { ArrowDown: "j", ArrowUp: "k" }[event.key] ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key);
    if (event.isComposing) return false;
    if (event.target.matches("input, textarea, select")) {
      const endsNote = key === "Enter" && event.target === remark;
      // Ctrl+Enter is how a cell is ended too, so in a field it sends nothing.
      if (!(key === "Escape" || endsNote || (key === "Enter" && (event.ctrlKey || event.metaKey)))) return false;
      const adjusts = isAskingHow && endsNote;
      isAskingHow = false;
      leave();
      if (adjusts) commands.adjust.run();
      else draw();
      return true;
    }
    if (event.repeat && !["j", "k", "Tab", "PageDown", "PageUp"].includes(key)) return true; // A key that is held decides one row.
    const isChord = event.ctrlKey || event.metaKey || event.altKey;
    const page = { PageDown: 1, PageUp: -1 }[key];
    const found = Object.values(commands).find((each) => each.key === (isChord ? key === "Enter" && "Ctrl+↵" : key));
    if (found) found.run();
    else if (isChord) return false;
    else if (page) pane.element.scrollBy(0, page * 0.9 * pane.element.clientHeight);
    else if (key === "Home" || key === "End") go(key === "Home" ? 0 : store.rows.length - 1);
    else if (key === "n") remark.focus();
    else return labels.press(key);
    return true;
  }

  element.addEventListener("keydown", (event) => onKey(event) && event.preventDefault());
  for (const type of ["keydown", "click"]) {
    element.addEventListener(type, () => {
      hasItsPlace = true;
    });
  }
  element.addEventListener("focusout", () => store.flush());
  host.onChange(() => {
    store.read();
    hear();
    if (!store.loadError) store.load();
  });
  store.read();
  hear();
  store.load();
}

const drawnKeys = new WeakMap();

/** A live region is read aloud whenever it is filled, so fill it only when it has changed. */
function redraw(element, key, content) {
  if (drawnKeys.get(element) === JSON.stringify(key)) return;
  drawnKeys.set(element, JSON.stringify(key));
  fill(element, content());
}
