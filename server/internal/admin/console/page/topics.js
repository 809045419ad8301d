// Topics and their partitions.

import { bar, html } from "./dom.js";
import { bytes, number, percent } from "./format.js";
import { Listing } from "./listing.js";

/** @param {Load} load */
const sizeOf = (load) => load.local_bytes + load.tiered_bytes;

/**
 * The columns that a topic and a partition share. Each bar is to the scale of the largest.
 * @param {Load[]} rows
 * @returns {import("./listing.js").Column<Load>[]}
 */
function loadColumns(rows) {
  const largest = rows.reduce((most, row) => Math.max(most, sizeOf(row)), 1);
  return [
    { title: "records/s", kind: "figure", cell: (row) => number(row.records_per_second) },
    { title: "size", kind: "figure", cell: (row) => bytes(sizeOf(row)) },
    {
      title: "stored",
      kind: "share",
      cell: (row) =>
        sizeOf(row) > 0 &&
        html(
          "div",
          { title: `${bytes(row.local_bytes)} on the disk, and ${bytes(row.tiered_bytes)} only in the bucket` },
          bar([row.local_bytes / largest, "first"], [row.tiered_bytes / largest, "second"]),
          html("span", {}, row.tiered_bytes ? `${percent(row.tiered_bytes / sizeOf(row))} tiered` : "all local"),
        ),
    },
  ];
}

/** @type {Listing<Topic, TopicDetail>} */
export const topics = new Listing({
  noun: "topic",
  title: "Topics",
  // By name, so that rows stay where they are.
  order: (rows) => rows.toSorted((a, b) => Number(a.internal ?? 0) - Number(b.internal ?? 0) || a.name.localeCompare(b.name)),
  columns: (rows) => [{ title: "partitions", kind: "figure extra", cell: (t) => number(t.partitions) }, ...loadColumns(rows)],
  details: (topic, table) => {
    const partitions = topic.by_partition ?? [];
    /** @type {import("./listing.js").Column<Partition>[]} */
    const offsets = [
      { title: "partition", cell: (p) => String(p.partition) },
      { title: "start offset", kind: "figure extra", cell: (p) => number(p.start_offset) },
      { title: "end offset", kind: "figure extra", cell: (p) => number(p.end_offset) },
    ];
    return [table([...offsets, ...loadColumns(partitions)], partitions)];
  },
});
