// Line charts and stacked areas.

import { html, svg } from "./dom.js";
import { endOf, startOf } from "./frame.js";

/** @typedef {{name: string, kind: string, value: (point: Point) => number | undefined}} Series */
/** @typedef {{x: number, low: number, high: number}} Reading */

/**
 * @param {import("./frame.js").Frame} frame
 * @param {Point[]} points
 * @param {{format: import("./format.js").Format, base?: number, stacked?: boolean}} axis base is the ratio between its units
 * @param {Series[]} series
 */
export function drawLines(frame, points, { format, base = 1000, stacked = false }, series) {
  frame.measure(points);
  const runs = series.map((s, i) => runsOf(frame, points, s, stacked ? series.slice(0, i) : []));
  const peak = Math.max(0, ...runs.flat(2).map((reading) => reading.high));
  const step = stepFor(peak || 1, base);
  const steps = Math.max(Math.ceil(peak / step), 1);
  const y = (/** @type {number} */ value) => frame.height * (1 - value / (steps * step));

  const marks = series.flatMap(({ kind }, i) =>
    runs[i].flatMap((run) => {
      const top = run.map((r) => `${r.x},${y(r.high)}`).join(" ");
      const bottom = run.toReversed().map((r) => `${r.x},${y(r.low)}`).join(" ");
      return [
        svg("polygon", { class: `${stacked ? "band" : "shade"} ${kind}`, points: `${top} ${bottom}` }),
        svg("polyline", { class: `${stacked ? "edge" : "line"} ${kind}`, points: top }),
      ];
    }),
  );
  frame.draw(
    marks,
    Array.from({ length: steps + 1 }, (_, i) => [y(i * step), i ? format(i * step) : "0"]),
    (point) => series.map((s) => html("span", { class: `key ${s.kind}` }, `${s.name} `, html("b", {}, format(point && s.value(point))))),
  );
}

/**
 * Splits a series where it has no value, so that no line is drawn through what was not measured.
 * @param {import("./frame.js").Frame} frame
 * @param {Point[]} points
 * @param {Series} series
 * @param {Series[]} beneath
 */
function runsOf(frame, points, series, beneath) {
  /** @type {Reading[][]} */
  const runs = [];
  const known = (/** @type {Point | undefined} */ point) => point && series.value(point) !== undefined;
  points.forEach((point, i) => {
    const value = series.value(point);
    if (value === undefined) return;
    const low = beneath.reduce((sum, other) => sum + (other.value(point) ?? 0), 0);
    const at = (/** @type {number} */ time) => ({ x: frame.x(time), low, high: low + value });
    if (!known(points[i - 1])) runs.push([at(startOf(point))]);
    const run = runs[runs.length - 1];
    run.push(at((startOf(point) + endOf(point)) / 2));
    if (!known(points[i + 1])) run.push(at(endOf(point)));
  });
  return runs;
}

/**
 * The distance between grid lines: a round figure in the peak's own unit, of which at most four reach it.
 * @param {number} peak
 * @param {number} base
 */
function stepFor(peak, base) {
  const unit = base ** Math.floor(Math.log(peak) / Math.log(base));
  return unit * ([0.5, 1, 2, 5, 10, 20, 50, 100, 200].find((n) => 4 * n * unit >= peak) ?? base / 4);
}
