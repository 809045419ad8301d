// Package coordinator is the shell around the three coordinators: group (consumer groups and their offsets), txn
// (transactions) and share (share groups).
//
// Each coordinator keeps its state in a compacted internal topic of one partition, as Kafka does. State machines
// without I/O decide each request and return records. The coordinator hands the records to storage, applies them in
// memory, releases its lock, and answers once they are durable. Concurrent requests therefore share one flush of the
// disk.
//
// This package has the parts that all three need:
//
//   - Shell creates the topic, loads it at start-up, appends to it, waits for durability and owns the timers.
//     Shell.Records holds the one policy for a record that cannot be decoded. Compaction is storage's work, under the
//     settings that catalog.EnsureInternal gives the topic.
//   - Lock guards a coordinator's state, and lets heartbeats and monitoring through while a write waits for the disk.
//   - Index finds the records of groups and transactional ids that have been evicted from memory.
//
// The packages caller and offsets hold types that more than one coordinator uses. No coordinator imports another: txn
// and share each declare a small interface for what they need of group.
package coordinator
