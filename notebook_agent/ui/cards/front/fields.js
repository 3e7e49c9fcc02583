// @ts-check
// The fields in which a person corrects a draft. Every value is text, and cards/fields.py gives it its type.
import { button, h, newId } from "./dom.js";

/** @import { Decide, Field, FieldRow } from "./types.js" */

/** @typedef {NonNullable<Decide["fields"]>} Entered */

const MOST_IN_A_MENU = 12;

/**
 * @param {Element} element
 * @returns {HTMLElement | null}
 */
const firstControl = (element) => element.querySelector("input, select, textarea");

/**
 * Returns the values that differ from the draft, or null if none does.
 * @param {Field[]} fields
 * @param {Entered} values
 * @returns {Entered | null}
 */
export function editOf(fields, values) {
  /** @param {Field} field */
  const differs = ({ name, value }) =>
    Object.hasOwn(values, name) && JSON.stringify(values[name]) !== JSON.stringify(value);
  const changed = fields.filter(differs).map(({ name }) => [name, values[name]]);
  return changed.length ? Object.fromEntries(changed) : null;
}

/**
 * `entered` holds earlier values to start from. `values()` reads every field as it is on the screen.
 * @param {Field[]} fields
 * @param {Entered | null} entered
 * @param {(values: Entered) => void} onInput
 */
export function fieldsEditor(fields, entered = {}, onInput = () => {}) {
  const controls = fields.map((field) => {
    const value = entered && Object.hasOwn(entered, field.name) ? entered[field.name] : field.value;
    return typeof value === "string" ? control(field, value, field.name) : records(field, value);
  });
  /**
   * @param {{element: HTMLElement, id?: string}} control
   * @param {number} at
   */
  const labelled = ({ element, id }, at) =>
    h("div", { class: "nc-field" }, h("label", { for: id }, fields[at].name), element);
  const values = () => Object.fromEntries(fields.map((field, at) => [field.name, controls[at].read()]));
  const element = h("div", { class: "nc-fields", oninput: () => onInput(values()) }, controls.map(labelled));
  return { element, values, focus: () => firstControl(element)?.focus() };
}

/**
 * @param {Field} field
 * @param {string} value
 * @param {string} label
 */
function control({ kind, choices }, value, label) {
  const id = newId();
  const common = { id, "aria-label": label };
  if (choices.length > MOST_IN_A_MENU) return search(common, choices, value);
  /** @type {HTMLSelectElement | HTMLInputElement | HTMLTextAreaElement} */
  let element;
  if (choices.length) {
    const all = choices.includes(value) ? choices : [value, ...choices];
    element = h(
      "select",
      common,
      all.map((choice) => h("option", { value: choice }, choice || "(none)")),
    );
  } else if (kind === "number") {
    element = h("input", { ...common, inputmode: "decimal", autocomplete: "off" });
  } else {
    const lines = value.split("\n").reduce((sum, line) => sum + Math.floor(line.length / 60) + 1, 0);
    element = h("textarea", { ...common, rows: Math.min(lines, 16), class: kind === "json" && "nc-code" });
  }
  element.value = value;
  return { id, element, read: () => element.value };
}

/**
 * The browser's own search among the choices. The kernel refuses any other text.
 * @param {{id: string}} common
 * @param {string[]} choices
 * @param {string} value
 */
function search(common, choices, value) {
  const list = h(
    "datalist",
    { id: newId() },
    choices.map((choice) => h("option", { value: choice })),
  );
  const placeholder = `Search ${choices.length} choices`;
  /** @type {HTMLInputElement} */
  const input = h("input", {
    ...common,
    type: "search",
    list: list.id,
    value,
    placeholder,
    onfocus: () => input.select(),
  });
  const shown = input.value; // An input drops line breaks.
  return {
    id: common.id,
    element: h("div", {}, input, list),
    read: () => (input.value === shown ? value : input.value),
  };
}

/**
 * @param {Field} field
 * @param {FieldRow[]} rows
 */
function records({ name, columns }, rows) {
  const body = h("tbody");
  /** @type {Map<Element, () => FieldRow>} */
  const readers = new Map();
  const tell = () => body.dispatchEvent(new Event("input", { bubbles: true }));
  let made = 0;
  /** @param {FieldRow} record */
  function add({ origin, cells }) {
    const number = ++made;
    const controls = columns.map((column) =>
      control(column, cells[column.name] ?? "", `${column.name}, row ${number}`),
    );
    const remove = () => {
      row.remove();
      adding.focus();
      tell();
    };
    const removing = button("×", remove, { "aria-label": `Remove row ${number}` });
    const row = h(
      "tr",
      {},
      controls.map((each) => h("td", {}, each.element)),
      h("td", {}, removing),
    );
    readers.set(row, () => ({
      origin,
      cells: Object.fromEntries(columns.map((column, at) => [column.name, controls[at].read()])),
    }));
    body.append(row);
    return row;
  }
  const adding = button("Add a row", () => {
    firstControl(add({ origin: null, cells: {} }))?.focus();
    tell();
  });
  rows.forEach(add);
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map((column) => h("th", { scope: "col" }, column.name)),
      h("td"),
    ),
  );
  const element = h(
    "div",
    {},
    h("div", { class: "nc-scroll" }, h("table", { "aria-label": name }, head, body)),
    adding,
  );
  return { element, read: () => [...body.rows].flatMap((row) => readers.get(row)?.() ?? []) };
}
