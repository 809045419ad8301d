// The top of the page: the verdict, the findings and the last minute's figures.

import { badge, byId, fill, gauge, html, visible } from "./dom.js";
import { byteRate, bytes, count, number, seconds } from "./format.js";

/** @param {Status} status */
export function drawOverview(status) {
  const { findings, broker } = status;
  const gravest = findings[0]?.severity;
  const verdict = gravest ? count(findings.length, "finding") : "Healthy";
  document.title = visible(`${verdict} · ${broker.site} · Skerry`);
  fill(byId("site"), broker.site);
  fill(byId("verdict"), html("span", { class: "uptime" }, `up ${seconds(Math.round(broker.uptime_seconds))}`), badge(gravest ?? "good", verdict));
  fill(byId("findings"), ...findings.map(finding));
  fill(byId("tiles"), ...tiles(status));
}

/**
 * Sets what stands between backquotes as code.
 * @param {string} text
 */
const withCommands = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html("code", {}, part) : part));

/** @param {Finding} f */
const finding = (f) =>
  html(
    "article",
    { class: `card finding ${f.severity}` },
    html("h3", {}, badge(f.severity, f.severity), html("span", {}, f.what)),
    html("ul", {}, ...(f.evidence ?? []).map((line) => html("li", {}, line))),
    html("p", {}, html("b", {}, "What to do "), ...withCommands(f.advice)),
  );

/** @param {Status} status */
function tiles({ traffic, disk: { space }, memory, groups, broker }) {
  const latency = traffic?.produce_latency;
  const resident = memory.resident_bytes;
  return [
    tile("Produced", byteRate(traffic?.produced_bytes_per_second), `${number(traffic?.produced_records_per_second)} records/s`),
    tile("Fetched", byteRate(traffic?.fetched_bytes_per_second), count(broker.connections, "connection")),
    tile("Ack latency, p99", seconds(latency?.p99_seconds), latency ? `median ${seconds(latency.p50_seconds)}` : "nothing produced"),
    tile("Consumer lag", number(groups?.lag_records), groups ? `records, in ${count(groups.count, "group")}` : "not known"),
    tile(
      "Disk free",
      bytes(space?.free_bytes),
      space?.filling ? `full in ${seconds(space.filling.until_full_seconds)}` : `of ${bytes(space?.size_bytes)}`,
      space && 1 - space.free_bytes / space.size_bytes,
    ),
    tile("Memory", bytes(resident), `of ${bytes(memory.limit_bytes)}`, resident && resident / memory.limit_bytes),
  ];
}

/**
 * @param {string} label
 * @param {string} value a figure, and perhaps a space and its unit
 * @param {string} note
 * @param {number} [used] a share of some limit
 */
function tile(label, value, note, used) {
  const [figure, unit] = value.split(" ");
  return html(
    "div",
    { class: "card tile" },
    html("h3", {}, label),
    html("strong", {}, figure, unit && html("small", {}, ` ${unit}`)),
    html("p", {}, html("span", {}, note), used !== undefined && gauge(used)),
  );
}
