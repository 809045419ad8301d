// What all charts share: a card, an axis of time, and a legend that follows the pointer.

import { byId, fill, html, svg } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

const margin = { top: 8, right: 1, bottom: 22, left: 62 };
const tickSeconds = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const tickGapPx = 72;
const shortestMs = 60_000;

/** @param {Point} point */
export const endOf = (point) => Date.parse(point.time);

/** @param {Point} point */
export const startOf = (point) => endOf(point) - 1000 * point.over_seconds;

export class Frame {
  /** The plot's size in pixels, without its axes. */
  width = 0;
  height = 0;

  #from = 0;
  #to = 0;
  /** @type {Point[]} */
  #points = [];
  /** @type {(point: Point | undefined) => Child[]} */
  #describe = () => [];
  /** @type {number | undefined} */
  #pointerX;

  #moment = html("time", {});
  #legend = html("p", { class: "legend" });
  #cursor = svg("line", { class: "cursor" });
  #canvas;

  /**
   * @param {string} title
   * @param {string} kind
   */
  constructor(title, kind = "") {
    this.#canvas = svg("svg", { role: "img", "aria-label": title });
    byId("charts").append(html("figure", { class: `card ${kind}` }, html("h3", {}, title, this.#moment), this.#legend, this.#canvas));
    for (const type of /** @type {const} */ (["pointerdown", "pointermove", "pointerleave"])) {
      this.#canvas.addEventListener(type, (event) => {
        const x = /** @type {PointerEvent} */ (event).clientX - this.#canvas.getBoundingClientRect().left - margin.left;
        this.#pointerX = type === "pointerleave" ? undefined : x;
        this.#follow();
      });
    }
  }

  /**
   * Fits the frame to its card and to the points. Call it before x.
   * @param {Point[]} points
   */
  measure(points) {
    this.#points = points;
    this.width = Math.max(this.#canvas.clientWidth - margin.left - margin.right, 1);
    this.height = Math.max(this.#canvas.clientHeight - margin.top - margin.bottom, 1);
    this.#to = points.length ? endOf(points[points.length - 1]) : Date.now();
    this.#from = Math.min(points.length ? startOf(points[0]) : Infinity, this.#to - shortestMs);
  }

  /** @param {number} time */
  x = (time) => ((time - this.#from) / (this.#to - this.#from)) * this.width;

  /**
   * @param {Node[]} marks none, if there is nothing to show
   * @param {[y: number, label: string][]} levels
   * @param {(point: Point | undefined) => Child[]} describe gives the legend
   */
  draw(marks, levels, describe) {
    const grid = levels.flatMap(([y, label]) => [
      svg("line", { class: "grid", x2: this.width, y1: y, y2: y }),
      svg("text", { class: "level", x: -8, y }, label),
    ]);
    const nothing = svg("text", { x: this.width / 2, y: this.height / 2 }, "Nothing measured in this time");
    const plot = marks.length ? [...grid, ...marks, ...this.#ticks(), this.#cursor] : [nothing];
    fill(this.#canvas, svg("g", { transform: `translate(${margin.left} ${margin.top})` }, ...plot));
    this.#describe = describe;
    this.#follow();
  }

  #ticks() {
    const seconds = tickSeconds.find((s) => this.x(this.#from + 1000 * s) >= tickGapPx) ?? 86400;
    const step = 1000 * seconds;
    const zone = new Date(this.#from).getTimezoneOffset() * 60_000;
    const labels = [];
    for (let time = Math.ceil((this.#from - zone) / step) * step + zone; this.x(time) < this.width - 20; time += step) {
      labels.push(svg("text", { x: this.x(time), y: this.height + 17 }, clock(time, seconds < 60 ? "medium" : "short")));
    }
    return labels;
  }

  /** Describes the point under the pointer, or else the latest. */
  #follow() {
    const x = this.#pointerX;
    const pointed = x === undefined ? undefined : this.#points.find((point) => this.x(endOf(point)) >= x);
    const at = pointed ? this.x((startOf(pointed) + endOf(pointed)) / 2) : 0;
    for (const [name, value] of Object.entries({ x1: at, x2: at, y2: pointed ? this.height : 0 })) {
      this.#cursor.setAttribute(name, String(value));
    }
    fill(this.#moment, pointed && clock(pointed.time));
    fill(this.#legend, ...this.#describe(pointed ?? this.#points.at(-1)));
  }
}
