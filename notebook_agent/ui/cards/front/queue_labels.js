// Chooses a row's label: one key each for a few, and a search among many.
import { button, fill, h, newId } from "./dom.js";

const MOST_WITH_KEYS = 9;
const MOST_MATCHES = 50;
const spelt = (choice) => choice || "(none)";

export const keyHint = (key) => h("kbd", { "aria-hidden": "true" }, key);

export function labelField(view) {
  const ofKind = (kind) => view?.fields.find((field) => field.kind === kind);
  return ofKind("choice") ?? ofKind("boolean");
}

/** `show(field, value, isLocked)` draws it for a row. `press(key)` is true if the key was one of its own. */
export function labelBar(onChoose, leave) {
  const element = h("div", { class: "nq-labels", role: "group", "aria-label": "Label" });
  let [field, drawn, buttons, search] = [undefined, "", []];

  function show(next, value, isLocked) {
    field = next;
    element.hidden = !field;
    if (!field) return;
    const key = JSON.stringify([field.name, field.choices]);
    if (key !== drawn) {
      if (element.contains(element.getRootNode().activeElement)) leave();
      drawn = key;
      search = field.choices.length > MOST_WITH_KEYS ? searchBox(field, onChoose, leave) : null;
      buttons = search ? [] : field.choices.map(choiceButton);
      fill(element, h("span", { class: "nc-dim" }, field.name), buttons, search?.element);
    }
    search?.show(value, isLocked);
    buttons.forEach((each, at) => {
      each.setAttribute("aria-pressed", field.choices[at] === value);
      each.setAttribute("aria-disabled", isLocked);
    });
  }

  function choiceButton(choice, at) {
    return button([spelt(choice), keyHint(at + 1)], (event) => event.detail < 2 && onChoose(choice), {
      "aria-keyshortcuts": at + 1,
    });
  }

  function press(key) {
    if (field && search && key === "/") search.focus();
    else if (field && /^[1-9]$/.test(key) && buttons[key - 1]) onChoose(field.choices[key - 1]);
    else return false;
    return true;
  }
  return { element, show, press };
}

function searchBox({ name, choices }, onChoose, leave) {
  const list = h("div", {
    class: "nq-matches",
    role: "listbox",
    id: newId(),
    "aria-label": "Matches",
    hidden: true,
    tabindex: -1,
  });
  const roles = {
    role: "combobox",
    "aria-label": `Search ${name}`,
    "aria-controls": list.id,
    "aria-expanded": "false",
    "aria-keyshortcuts": "/",
  };
  const input = h("input", {
    ...roles,
    autocomplete: "off",
    placeholder: `Press / to search ${choices.length} labels`,
  });
  const current = h("b");
  let [matches, at, chosen] = [[], 0, undefined];

  function find() {
    const plain = (text) =>
      text
        .toLowerCase()
        .replace(/[_\s-]+/g, " ")
        .trim();
    const wanted = plain(input.value);
    const rank = (choice) => (plain(choice) === wanted ? 0 : plain(choice).startsWith(wanted) ? 1 : 2);
    const found = choices.filter((choice) => wanted.split(" ").every((word) => plain(spelt(choice)).includes(word)));
    matches = found.sort((a, b) => rank(a) - rank(b)).slice(0, wanted ? MOST_MATCHES : undefined);
    at = wanted ? 0 : Math.max(0, matches.indexOf(chosen)); // Enter alone keeps the label that the row has.
    draw();
  }

  function draw() {
    const option = (choice, n) =>
      h(
        "div",
        { role: "option", id: `${list.id}-${n}`, "aria-selected": String(n === at), onclick: () => choose(choice) },
        spelt(choice),
      );
    fill(list, matches.length ? matches.map(option) : h("div", { class: "nc-dim" }, "No label matches."));
    setOpen(true);
    input.setAttribute("aria-activedescendant", `${list.id}-${at}`);
    list.children[at]?.scrollIntoView({ block: "nearest" });
  }

  function setOpen(isOpen) {
    list.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
    if (!isOpen) input.value = "";
  }

  function choose(choice) {
    leave();
    onChoose(choice);
  }

  input.addEventListener("input", find);
  input.addEventListener("focus", find);
  input.addEventListener("blur", () => setOpen(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The input keeps the focus until the click.
  input.addEventListener("keydown", (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(by || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!matches.length) return;
    if (!by) return choose(matches[at]);
    at = (at + by + matches.length) % matches.length;
    draw();
  });

  function show(value, isLocked) {
    chosen = value;
    fill(current, spelt(value));
    input.disabled = isLocked;
  }
  return { element: [current, h("div", { class: "nq-search" }, input, list)], show, focus: () => input.focus() };
}
