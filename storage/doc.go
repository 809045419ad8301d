// Package storage is a data directory of partition logs that survive power cuts.
//
// A record takes this way through the package:
//
//	append.go      it gets an offset and is copied to its segment's tail, in memory
//	admit.go       ... once memory, journal and disk all have room for it
//	commit.go      all that is pending becomes one durable journal record
//	read.go        readers see it, and take it from the tail or the segment's file
//	flush.go       the tail is written to that file
//	checkpoint.go  the files are synced, and the journal's space is freed
//	recover.go     after a crash, the journal is replayed over the last checkpoint
//
// Transactions are state that follows from the batches: see transactions.go.
//
// When the disk or its budget runs short:
//
//	budget.go      the room is measured, and appends wait for it or are refused
//	reclaim.go     local copies go, and then the oldest records of logs that allow it
//	reserve.go     the broker's own records and checkpoints draw on the reserve
//	starve.go      with that spent, they wait in the journal
//
// With a Remote, a record goes on:
//
//	snapshot.go    an uploader reads it from a snapshot of all logs
//	tiers.go       the uploader confirms it, and its local copy may go
//	remote.go      readers take it from the Remote
//	adopt.go       another store takes over, or mirrors, the snapshot's logs
//
// When a file is damaged:
//
//	damage.go      the ledger says what was found, and the bytes are kept aside
//	salvage.go     recovery takes what is sound from a broken journal
//	rebuild.go     ... and does without a checkpoint
//	scrub.go       segments are checked in the background, and by check.go on demand
//	mend.go        a segment is patched from a copy, or else
//	refill.go      ... written again without its bad batches
//
// One mutex guards all of it, which is what makes changes atomic across logs. It
// is never held across I/O. Unexported methods expect it to be held, unless
// their comment says that they do I/O.
package storage
