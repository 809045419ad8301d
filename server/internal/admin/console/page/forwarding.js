// The card for the [[forward]] sections.

import { panel } from "./dom.js";
import { bytes, count, number, seconds } from "./format.js";

/** @param {Status} status */
export function forwarding({ forwarding }) {
  if (!forwarding) return undefined;
  const { forwards, set_aside_records: setAside } = forwarding;
  return panel("Forwarding", [...forwards.flatMap(facts), ["Set aside", setAside > 0 && count(setAside, "record")]]);
}

/**
 * @param {Route} route
 * @returns {[label: string, value: import("./dom.js").Child][]}
 */
function facts(route) {
  const behind = route.backlog_records > 0;
  return [
    [`Section ${route.name}`, `${count(route.topics, "topic")} to ${route.brokers[0]}`],
    ["Link", route.problem ? "interrupted" : "working"],
    ["Records sent", number(route.sent_records)],
    ["Backlog", behind ? `${count(route.backlog_records, "record")}, ${bytes(route.backlog_bytes)}` : "none"],
    ["Its age", behind && seconds(route.backlog_age_seconds)],
    ["Drained in", route.until_drained_seconds !== undefined && seconds(route.until_drained_seconds)],
  ];
}
