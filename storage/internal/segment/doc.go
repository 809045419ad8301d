// Package segment is the data that the parts of storage share: a log as a sequence of segment files.
//
// A [Dir] is the open data directory. A [Log] has a partition's state, its watermarks and its segments. A
// [Segment] is a file of batches with two indexes, and its newest bytes are in a tail in memory. A [Draft] is a
// segment's next generation while it is being written.
//
// # Who may change a log
//
// Each log has a lock, which covers the log and its segments. Only package writer changes what is stored of a
// log, and it holds both its own lock and the log's to do so. So the writer reads a log under its own lock, and
// every other part reads it under the log's. Nobody holds a log's lock across I/O, or while calling the writer.
//
// Methods expect the log's lock to be held, unless they do I/O or say that they take it. A fetch holds it only to
// copy a [View].
//
// # How long a segment lives
//
// A segment that leaves its log is retired. Its files and its tail stay until its last user releases it, so a
// reader that has retained a segment never notices retention or compaction. Retaining takes no lock.
//
// # Continuations
//
// A tight bound on the disk needs small segments, but months of small segments would be too many to keep in
// memory and in each checkpoint. So a segment that was rolled early is followed by a continuation. On the disk, a
// continuation is a segment like any other. In the remote tier, it is the rest of the segment before it, from
// the byte at its JoinAt. The first segment of such a chain is its head.
//
//	on the disk        |  (evicted)  | continuation | continuation |  head  | continuation...
//	in the remote tier |                 one segment               |  the next segment...
//
// A continuation that leaves the disk is joined to its head, which has left before it.
package segment
