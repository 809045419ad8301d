// A histogram of latency over time: a column for each point, and a row for each bucket.

import { html, svg } from "./dom.js";
import { number, seconds } from "./format.js";
import { endOf, startOf } from "./frame.js";

const shades = 7; // as in charts.css
const fewestRows = 10;

/**
 * @param {import("./frame.js").Frame} frame
 * @param {Point[]} points
 * @param {number[]} bounds the upper bound of each bucket but the last
 * @param {string} subject
 * @param {(point: Point) => number[]} countsOf
 */
export function drawHeatMap(frame, points, bounds, subject, countsOf) {
  frame.measure(points);
  // Points differ in length, so the shade goes by rate.
  const cells = points.flatMap((point) => countsOf(point).flatMap((n, bucket) => (n ? { point, bucket, rate: n / point.over_seconds } : [])));
  const lowest = Math.min(bounds.length, ...cells.map((cell) => cell.bucket));
  const highest = Math.max(lowest + fewestRows - 1, ...cells.map((cell) => cell.bucket));
  const peak = Math.max(0, ...cells.map((cell) => cell.rate));
  const rowHeight = frame.height / (highest - lowest + 1);
  const topOf = (/** @type {number} */ bucket) => (highest - bucket) * rowHeight;

  const marks = cells.map(({ point, bucket, rate }) => {
    const x = Math.round(frame.x(startOf(point)));
    const width = Math.round(frame.x(endOf(point))) - x;
    // The scale is logarithmic: the rare slow request is what matters, and it must stay visible.
    const shade = Math.ceil((shades * Math.log1p(rate)) / Math.log1p(peak));
    return svg("rect", { class: `shade${shade}`, x, y: topOf(bucket) + 0.5, width: width > 5 ? width - 1 : width, height: rowHeight - 1, rx: width > 5 ? 1.5 : 0 });
  });
  const stride = Math.ceil(28 / rowHeight);
  const labelled = bounds.flatMap((_, bucket) => (bucket >= lowest && bucket <= highest && (highest - bucket) % stride === 0 ? bucket : []));
  const scale = html("span", { class: "scale" }, "fewer", ...Array.from({ length: shades }, (_, i) => html("i", { class: `shade${i + 1}` })), "more");
  frame.draw(
    marks,
    labelled.map((bucket) => [topOf(bucket), seconds(Number(bounds[bucket].toPrecision(2)))]),
    (point) => [html("span", {}, `${subject} `, html("b", {}, summary(point, point ? countsOf(point) : [], bounds))), scale],
  );
}

/**
 * @param {Point | undefined} point
 * @param {number[]} counts which end with the slowest bucket that has any
 * @param {number[]} bounds
 */
function summary(point, counts, bounds) {
  if (!point || counts.length === 0) return "–";
  const rate = counts.reduce((sum, n) => sum + n) / point.over_seconds;
  const bound = bounds[counts.length - 1];
  return `${number(rate)}/s, ${bound ? `all within ${seconds(bound)}` : `some over ${seconds(bounds.at(-1))}`}`;
}
