// A section that lists named things. It can be searched, and each row opens to show its details.

import { get, reason } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { clip, number } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * A column's kind is its class: "figure" aligns right, and "extra" is left out on a phone.
 * @template Row
 * @typedef {{title: string, kind?: string, cell: (row: Row) => Child}} Column
 */
/** @typedef {<Row>(columns: Column<Row>[], rows: Row[]) => Node} Tabulate */

const pageRows = 12;

/**
 * @template {{name: string}} Row
 * @template Detail
 */
export class Listing {
  /** @type {Row[] | undefined} */
  #rows;
  #failure = "";
  /**
   * The rows that are open, with their details or why there are none.
   * @type {Map<string, Detail | string>}
   */
  #open = new Map();
  /**
   * How many rows each table shows, where the reader has asked for more.
   * @type {Map<string, number>}
   */
  #limits = new Map();
  #total = html("span", { class: "total" });
  #body = html("div", { class: "card listing" });
  #search;
  #of;

  /**
   * @param {object} of
   * @param {string} of.noun names the section's element, and the routes of the list and of one row
   * @param {string} of.title
   * @param {(rows: Row[]) => Row[]} [of.order]
   * @param {(rows: Row[]) => Column<Row>[]} of.columns those after the name
   * @param {(detail: Detail, table: Tabulate) => Child[]} of.details
   */
  constructor(of) {
    this.#of = of;
    this.#search = html("input", { type: "search", placeholder: "Filter", "aria-label": `Filter ${of.noun}s` });
    this.#search.addEventListener("input", () => this.#draw());
    byId(`${of.noun}s`).append(html("div", { class: "heading" }, html("h2", {}, of.title, this.#total), this.#search), this.#body);
  }

  async refresh() {
    try {
      /** @type {Row[]} */
      const rows = (await get(`${this.#of.noun}s`)) ?? [];
      this.#rows = this.#of.order?.(rows) ?? rows;
      this.#failure = "";
    } catch (error) {
      this.#failure = `This list could not be refreshed: ${reason(error)}`;
    }
    for (const name of [...this.#open.keys()]) {
      if (this.#rows?.some((row) => row.name === name)) await this.#load(name);
      else this.#open.delete(name);
    }
    this.#draw();
  }

  /** @param {string} name */
  async #load(name) {
    const detail = await get(this.#of.noun, { name }).catch(reason);
    if (this.#open.has(name)) this.#open.set(name, detail);
  }

  /** @param {string} name */
  async #toggle(name) {
    if (!this.#open.delete(name)) {
      this.#open.set(name, "Loading…");
      this.#draw();
      await this.#load(name);
    }
    this.#draw();
  }

  #draw() {
    const { noun, columns } = this.#of;
    const all = this.#rows ?? [];
    const wanted = this.#search.value.trim().toLowerCase();
    const rows = all.filter((row) => row.name.toLowerCase().includes(wanted));
    const name = { title: noun, kind: "name", cell: (/** @type {Row} */ row) => this.#opener(row.name) };
    fill(this.#total, this.#rows && number(all.length));
    fill(
      this.#body,
      this.#failure && note(this.#failure),
      rows.length > 0
        ? this.#table("", [name, ...columns(all)], rows, (row) => this.#details(row.name))
        : this.#rows && note(all.length ? `No ${noun} matches.` : `There are no ${noun}s.`),
    );
  }

  /** @param {string} name */
  #opener(name) {
    const button = html("button", { "data-key": `${this.#of.noun} ${name}`, "aria-expanded": this.#open.has(name) }, clip(name));
    button.addEventListener("click", () => this.#toggle(name));
    return button;
  }

  /** @param {string} name */
  #details(name) {
    const detail = this.#open.get(name);
    if (detail === undefined) return [];
    if (typeof detail === "string") return [note(detail)];
    return this.#of.details(detail, (columns, rows) => this.#table(`${columns[0].title} of ${name}`, columns, rows));
  }

  /**
   * @template R
   * @param {string} key
   * @param {Column<R>[]} columns
   * @param {R[]} rows
   * @param {(row: R) => Child[]} beneath
   */
  #table(key, columns, rows, beneath = () => []) {
    const limit = this.#limits.get(key) ?? pageRows;
    const across = (/** @type {string} */ kind, /** @type {Child[]} */ content) =>
      content.length > 0 && html("tr", { class: kind }, html("td", { colspan: columns.length }, ...content));
    const more = html("button", { "data-key": `more ${this.#of.noun} ${key}` }, `Show more (${number(rows.length - limit)} left)`);
    more.addEventListener("click", () => {
      this.#limits.set(key, 4 * limit);
      this.#draw();
    });
    const body = rows.slice(0, limit).flatMap((row) => [
      html("tr", {}, ...columns.map((c) => html("td", { class: c.kind }, c.cell(row)))),
      across("details", beneath(row)),
    ]);
    return html(
      "table",
      {},
      html("thead", {}, html("tr", {}, ...columns.map((c) => html("th", { class: c.kind, scope: "col" }, c.title)))),
      html("tbody", {}, ...body, across("more", rows.length > limit ? [more] : [])),
    );
  }
}

/** @param {string} text */
export const note = (text) => html("p", { class: "note" }, text);
