// Share groups: what waits, what is in flight, and what was given up.

import { badge, byId, html } from "./dom.js";
import { count, number } from "./format.js";
import { Listing, note } from "./listing.js";

/**
 * @template Row
 * @typedef {import("./listing.js").Column<Row>} Column
 */

/** @type {Column<QueueCounts>[]} */
const countColumns = [
  { title: "depth", kind: "figure", cell: (q) => number(q.depth_records) },
  { title: "in flight", kind: "figure extra", cell: (q) => number(q.in_flight_records) },
  { title: "backing off", kind: "figure extra", cell: (q) => number(q.backing_off_records) },
  { title: "delayed", kind: "figure extra", cell: (q) => number(q.delayed_records) },
  { title: "dead letters", kind: "figure", cell: deadLetters },
];

/** @param {QueueCounts} q */
function deadLetters({ dead_letters: written, waiting_dead_letters: waiting }) {
  return waiting > 0 ? badge("warning", `${number(written)}, and ${number(waiting)} waiting`) : number(written);
}

/** @type {Column<QueuePartition>[]} */
const partitionColumns = [
  { title: "topic", kind: "name", cell: (p) => p.topic },
  { title: "partition", kind: "figure", cell: (p) => String(p.partition) },
  ...countColumns,
];

/** @param {QueueDetail} q */
const outcomes = (q) =>
  `Since the broker started: ${count(q.accepted_records, "record")} accepted, ${number(q.rejected_records)} rejected, ` +
  `${number(q.exhausted_records)} out of attempts, ${number(q.expired_records)} expired and ${number(q.filtered_records)} filtered out.`;

/** @type {Column<Queue>} */
const members = { title: "members", kind: "figure extra", cell: (q) => number(q.members) };

/** @type {Listing<Queue, QueueDetail>} */
const listing = new Listing({
  noun: "queue",
  title: "Queues",
  columns: () => [members, ...countColumns],
  details: (queue, table) => [
    note(outcomes(queue)),
    queue.dead_letter_problem && html("p", { class: "note" }, badge("warning", "dead letters wait"), ` ${queue.dead_letter_problem}`),
    queue.by_partition.length ? table(partitionColumns, queue.by_partition) : note("It has not fetched from any partition."),
  ],
});

/**
 * The section shows only on a broker that has share groups.
 * @param {Status} status
 */
export async function refreshQueues(status) {
  byId("queues").hidden = !status.queues;
  if (status.queues) await listing.refresh();
}
