// @ts-check
// Draws what cards/shown_values.py has laid out, and the pages of a file. `fetch(query)` gets what is not at hand.
import { button, fill, h, note } from "./dom.js";

/** @import { Fetch } from "./host.js" */
/** @import { Shown, Table } from "./types.js" */

/**
 * @param {Shown} shown
 * @param {Fetch} fetch
 * @returns {HTMLElement}
 */
export function valueView(shown, fetch) {
  if (shown.kind === "table") return tableView(shown, fetch);
  if (shown.kind !== "parts") return h("div", { class: shown.kind === "remark" ? "nc-dim" : "nc-text" }, shown.text);
  /** @param {[string, Shown]} part */
  const part = ([name, value]) =>
    h("div", { class: value.kind === "table" && "nc-whole" }, h("dt", {}, name), h("dd", {}, valueView(value, fetch)));
  return h("dl", { class: "nc-parts" }, shown.parts.map(part));
}

/**
 * @param {Table} table
 * @param {Fetch} fetch
 */
function tableView({ columns, rows, total, number }, fetch) {
  const body = h("tbody");
  const count = h("span", { class: "nc-dim" });
  const more = button("Show more rows", async () => {
    more.disabled = true;
    try {
      add((await fetch({ type: "rows", table: number, start: body.rows.length })).rows);
    } catch (error) {
      fill(count, /** @type {Error} */ (error).message);
    }
    more.disabled = false;
  });
  /** @param {string[][]} added */
  function add(added) {
    body.append(
      ...added.map((row) =>
        h(
          "tr",
          {},
          row.map((cell) => h("td", {}, cell)),
        ),
      ),
    );
    more.hidden = body.rows.length >= total;
    const all = `${total.toLocaleString("en")} ${total === 1 ? "row" : "rows"}`;
    fill(count, more.hidden ? all : `${body.rows.length} of ${all}`);
  }
  add(rows);
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  return h(
    "div",
    {},
    h("div", { class: "nc-scroll", tabindex: 0 }, h("table", {}, head, body)),
    h("div", { class: "nc-row" }, count, more),
  );
}

/**
 * @param {string[]} names
 * @param {Fetch} fetch
 */
export function filesView(names, fetch) {
  let [file, page, pages, latest] = [0, 1, 1, 0];
  const sheet = h("div", { class: "nc-sheet", tabindex: 0 }, h("span", { class: "nc-dim" }, "Loading…"));
  const place = h("span", { "aria-live": "polite" });
  /** @param {number} by */
  const turn = (by) => () => page + by >= 1 && page + by <= pages && show(file, page + by);
  const turning = h(
    "span",
    { class: "nc-row", hidden: true },
    button("‹", turn(-1), { "aria-label": "Previous page" }),
    place,
    button("›", turn(1), { "aria-label": "Next page" }),
  );
  const zoom = button("Enlarge", () => fill(zoom, element.classList.toggle("nc-large") ? "Shrink" : "Enlarge"));
  const options = names.map((name, at) => h("option", { value: at }, name));
  /** @param {Event} event */
  const choose = (event) => show(Number(/** @type {HTMLSelectElement} */ (event.target).value), 1);
  const title =
    names.length > 1 ? h("select", { "aria-label": "File", onchange: choose }, options) : h("b", {}, names[0]);
  const element = h(
    "section",
    { class: "nc-files", "aria-label": "Files" },
    h("div", { class: "nc-row" }, title, turning, zoom),
    sheet,
  );

  /**
   * @param {number} wantedFile
   * @param {number} wantedPage
   */
  async function show(wantedFile, wantedPage) {
    const call = ++latest;
    if (wantedFile !== file) pages = 1;
    [file, page] = [wantedFile, wantedPage];
    const got = await fetch({ type: "page", file, page }).catch((error) => ({
      error: error.message,
      image: "",
      excerpt: "",
      page,
      pages,
    }));
    if (call !== latest) return;
    ({ page, pages } = got);
    turning.hidden = pages < 2;
    fill(place, `page ${page} of ${pages}`);
    if (got.error) fill(sheet, note(got.error, "bad"));
    else if (got.image) fill(sheet, h("img", { src: got.image, alt: `${names[file]}, page ${page} of ${pages}` }));
    else fill(sheet, h("div", { class: "nc-text" }, got.excerpt));
  }
  show(0, 1);
  return element;
}
