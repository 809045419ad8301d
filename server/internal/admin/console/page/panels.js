// The cards at the foot of the page, one for each subsystem.

import { byId, fill, panel } from "./dom.js";
import { forwarding } from "./forwarding.js";
import { byteRate, bytes, count, dateAndTime, number, seconds } from "./format.js";

/**
 * Each returns its card, or nothing if the broker does not use that subsystem.
 * @type {((status: Status) => import("./dom.js").Child)[]}
 */
const panels = [
  storage,
  bucket,
  forwarding,
  logins,
  identity,
];

/** @param {Status} status */
export const drawPanels = (status) => fill(byId("panels"), ...panels.map((draw) => draw(status)));

/** @param {Status} status */
function storage({ disk, probes }) {
  const amplification = disk.wear?.amplification;
  const { used_bytes: used, budget_bytes: budget, full, dropped_records: dropped = 0 } = disk.usage ?? {};
  return panel("Storage", [
    ["Data directory", disk.data_dir],
    ["It takes", budget === undefined ? bytes(used) : `${bytes(used)} of a budget of ${bytes(budget)}`],
    ["Producers", full && "refused, for want of space"],
    ["Dropped for space", dropped > 0 && count(dropped, "record")],
    ["Device", probes.device],
    ["I/O back end", disk.backend],
    ["Written a day", disk.wear && bytes(disk.wear.bytes_per_day)],
    ["Written per byte stored", amplification !== undefined && number(amplification)],
  ]);
}

/** @param {Status} status */
function logins({ security }) {
  /** @type {(label: string, value: string) => [string, string]} */
  const fact = (label, value) => [label, value];
  return security && panel("Security", [
    ...security.certificates.slice(0, 4).map((c) => fact(c.subject, `until ${c.not_after.slice(0, 10)}`)),
    ...security.logins.map((l) => fact(`Logins by ${l.method}`, `${number(l.succeeded)}, and ${number(l.failed)} failed`)),
  ]);
}

/** @param {Status} status */
function bucket({ tiering }) {
  if (!tiering) return undefined;
  const { backlog_bytes, backlog_age_seconds, until_drained_seconds, bandwidth_bytes_per_second, traffic } = tiering;
  const backlog = tiering.up_to_date ? "nothing" : `${bytes(backlog_bytes)}, the oldest ${seconds(backlog_age_seconds)} old`;
  return panel(tiering.read_only ? "Bucket, read-only" : "Bucket", [
    ["Address", tiering.bucket],
    ["Complete up to", tiering.reaches && dateAndTime(tiering.reaches)],
    ["To upload", !tiering.read_only && backlog],
    ["Drained in about", until_drained_seconds !== undefined && seconds(until_drained_seconds)],
    ["Bandwidth cap", bandwidth_bytes_per_second !== undefined && byteRate(bandwidth_bytes_per_second)],
    ["Since the start", `${bytes(traffic.sent_bytes)} sent, ${bytes(traffic.received_bytes)} received`],
    ["Problem", tiering.problem],
  ]);
}

/** @param {Status} status */
function identity({ broker, clock, probes }) {
  return panel("Broker", [
    ["Version", broker.version],
    ["Cluster id", broker.cluster_id],
    ["Clock", clock && trust(clock)],
    ["eBPF probes", probes.attached ? "attached" : "not attached"],
    ["Because", probes.reason],
  ]);
}

/** @param {NonNullable<Status["clock"]>} clock */
function trust({ doubt, trusted_in_seconds: left }) {
  if (!doubt) return "trusted";
  return doubt === "unset" ? "not set" : `distrusted for another ${seconds(left)}`;
}
