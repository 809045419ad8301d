// Package writer orders every change to the logs, and makes it durable. It owns the journal, the commits, the
// tail pool and the checkpoints.
//
// # The way of a batch
//
//	admit.go       Memory, the journal and the disk are found to have room for the batch.
//	allocate.go    Its segment's file grows, or roll.go begins another segment.
//	producers.go   Its sequence number is checked.
//	append.go      It gets an offset, and is copied to the segment's tail in memory.
//	commit.go      All that is pending becomes one journal record. Large appends go straight to their segments.
//	complete.go    That record is durable, and readers may see the batch.
//	wait.go        The producer is told.
//	flush.go       Later, the tail is written to the segment's file.
//	checkpoint.go  Package capture syncs the files and stores the logs' state. The journal's space is then free.
//
// Admission is the only step that can wait or refuse. It comes before any offset is assigned, so what follows
// cannot fail halfway. A write that fails on the disk ends all writing, since the kernel may have dropped its data.
//
// # Other changes
//
// Creating, trimming, rolling and replacing are entries in the same commits, and apply.go applies them. The other
// parts of storage decide what to change, and use edit.go to have it done. Files that a change makes obsolete are
// listed in deletions.go. Package recovery rebuilds a writer through [Recovery], with the same functions.
//
// # Locking
//
// One mutex guards the writer, which is what makes a change atomic across logs. It is never held across I/O.
// Exported methods take it. Unexported ones expect it to be held, unless their comment says otherwise, and those
// that wait or do I/O release it meanwhile. The writer also takes a log's own lock to change that log, and so
// readers need only the log's.
package writer
