// Consumer groups, their lag and their rebalances.

import { badge, gauge, html } from "./dom.js";
import { count, dateAndTime, number, percent, seconds } from "./format.js";
import { Listing, note } from "./listing.js";

/**
 * @template Row
 * @typedef {import("./listing.js").Column<Row>} Column
 */

/** @type {Column<Lag>[]} */
const lagColumns = [
  { title: "lag", kind: "figure", cell: (lag) => number(lag.lag_records) },
  { title: "behind by", kind: "figure extra", cell: (lag) => seconds(lag.lag_seconds) },
  { title: "retention used", kind: "share", cell: retention },
];

/** @param {Lag} lag */
function retention({ lost_records: lost, lag_retention_ratio: share }) {
  if (lost > 0) return badge("critical", `${number(lost)} lost`);
  return share === undefined ? "–" : html("div", {}, gauge(share), html("span", {}, percent(share)));
}

/** @param {Group} group */
function state(group) {
  const kind = group.state === "Stable" ? "good" : group.members > 0 ? "warning" : "";
  return badge(kind, group.state.replace(/(?<=[a-z])(?=[A-Z])/, " ").toLowerCase());
}

/** @type {Column<Position>[]} */
const positionColumns = [
  { title: "topic", kind: "name", cell: (p) => p.topic },
  { title: "partition", kind: "figure", cell: (p) => String(p.partition) },
  { title: "committed", kind: "figure extra", cell: (p) => (p.committed_offset < 0 ? "none" : number(p.committed_offset)) },
  ...lagColumns,
];

/** @type {Column<Rebalance>[]} */
const rebalanceColumns = [
  { title: "rebalanced", kind: "when", cell: (r) => dateAndTime(r.started) },
  { title: "took", kind: "figure", cell: (r) => (r.took_seconds === null ? "ongoing" : r.took_seconds ? seconds(r.took_seconds) : "<1 ms") },
  {
    title: "cause",
    kind: "prose",
    cell: (r) => html("ul", {}, ...r.events.map(event), Boolean(r.omitted_events) && html("li", {}, `and ${count(r.omitted_events ?? 0, "more event")}`)),
  },
];

/** @param {RebalanceEvent} e */
function event(e) {
  const who = e.client_id || e.member_id;
  const slow = e.exceeded_max_poll_interval;
  return html(
    "li",
    {},
    who && html("b", {}, html("bdi", {}, who), " "),
    e.cause,
    slow && badge("warning", `${slow === "inferred" ? "probably " : ""}exceeded max.poll.interval.ms`),
    e.host && html("small", {}, ` on ${e.host}`),
    e.client_reason && html("q", {}, e.client_reason),
  );
}

/** @type {Listing<Group, GroupDetail>} */
export const groups = new Listing({
  noun: "group",
  title: "Groups",
  columns: () => [
    { title: "state", kind: "extra", cell: state },
    { title: "members", kind: "figure extra", cell: (g) => number(g.members) + (g.idle_members ? ` (${number(g.idle_members)} idle)` : "") },
    { title: "recent rebalances", kind: "figure extra", cell: (g) => number(g.recent_rebalances) },
    ...lagColumns,
  ],
  details: (group, table) => [
    html("p", { class: "note" }, state(group), ` ${count(group.members, "member")}, on the ${group.type} protocol`),
    group.by_partition?.length ? table(positionColumns, group.by_partition) : note("It holds no partitions, and has committed no offsets."),
    group.rebalances?.length ? table(rebalanceColumns, group.rebalances.toReversed()) : note("No rebalance is remembered."),
  ],
});
