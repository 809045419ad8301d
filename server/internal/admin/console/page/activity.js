// Says what each chart shows.

import { endOf, Frame, startOf } from "./frame.js";
import { drawHeatMap } from "./heatmap.js";
import { drawLines } from "./lines.js";
import { byteRate, percent, seconds } from "./format.js";

const throughput = new Frame("Throughput");
const latency = new Frame("Ack latency");
const stages = new Frame("Mean ack, by stage");
const disk = new Frame("Disk latency", "wide");
const pressure = new Frame("Disk and CPU");

/**
 * @param {Status} status
 * @param {Timeline} timeline
 * @param {number} span in seconds
 */
export function drawActivity(status, { points: all, bounds_seconds }, span) {
  // The oldest point can be minutes long, and reach far outside the span.
  const points = all.filter((point) => startOf(point) >= endOf(all[all.length - 1]) - 1000 * span);
  drawLines(throughput, points, { format: byteRate, base: 1024 }, [
    { name: "produced", kind: "first", value: (p) => p.produced_bytes_per_second },
    { name: "fetched", kind: "second", value: (p) => p.fetched_bytes_per_second },
  ]);
  drawLines(latency, points, { format: seconds }, [
    { name: "p99", kind: "third", value: (p) => p.produce_latency?.p99_seconds },
    { name: "median", kind: "first", value: (p) => p.produce_latency?.p50_seconds },
  ]);
  drawLines(stages, points, { format: seconds, stacked: true }, [
    { name: "disk", kind: "first", value: (p) => p.produce_latency?.disk_seconds },
    { name: "queue", kind: "second", value: (p) => p.produce_latency?.queue_seconds },
    { name: "reply", kind: "third", value: (p) => p.produce_latency?.reply_seconds },
  ]);
  drawLines(pressure, points, { format: percent }, [
    { name: "disk busy", kind: "first", value: (p) => p.device_busy_ratio },
    { name: "CPU", kind: "second", value: (p) => p.cpu_used_ratio },
    { name: "CPU wait", kind: "third", value: (p) => p.cpu_wait_ratio },
  ]);
  if (points.some((p) => p.device_buckets)) {
    drawHeatMap(disk, points, bounds_seconds, `all requests to ${status.probes.device}`, (p) => p.device_buckets ?? []);
  } else {
    drawHeatMap(disk, points, bounds_seconds, "the broker’s commits", (p) => p.commit_buckets ?? []);
  }
}
