// The cards at the foot of the page, one for each subsystem.

import { byId, fill, panel } from "./dom.js";
import { forwarding } from "./forwarding.js";
import { bytes, number } from "./format.js";

/**
 * Each returns its card, or nothing if the broker does not use that subsystem.
 * @type {((status: Status) => import("./dom.js").Child)[]}
 */
const panels = [
  storage,
  forwarding,
  logins,
  identity,
];

/** @param {Status} status */
export const drawPanels = (status) => fill(byId("panels"), ...panels.map((draw) => draw(status)));

/** @param {Status} status */
function storage({ disk, probes }) {
  const amplification = disk.wear?.amplification;
  return panel("Storage", [
    ["Data directory", disk.data_dir],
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
function identity({ broker, probes }) {
  return panel("Broker", [
    ["Release", broker.release],
    ["Cluster id", broker.cluster_id],
    ["eBPF probes", probes.attached ? "attached" : "not attached"],
    ["Because", probes.reason],
  ]);
}
