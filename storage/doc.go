// Package storage is a data directory of partition logs that survive power cuts.
//
// [Open] returns a [Store] of logs. [Log.Append] orders a batch and names the commit
// that will hold it, and [Store.Wait] or [Store.Commit] makes that durable. [Log.Read]
// and [Log.Scan] then show it. A [Change] creates, trims, deletes and appends to several
// logs at once. Errors that a client may see are a [protocol.Error], with a Kafka code.
//
// # Seams of the broker's
//
// A few fields and methods have types from Skerry's internal packages, and say so: the disk,
// the clock, the scale of memory and the histograms. They are how the broker's other parts
// share those with the store. Another program needs none of them, and the fields and
// methods of those types may change in any release.
//
// # The way of a record
//
//	admit.go       memory, journal and disk are found to have room for it
//	allocate.go    ... its segment's file grows, or roll.go begins another
//	producers.go   ... and its sequence number is checked, within producer_limits.go
//	append.go      it gets an offset and is copied to the segment's tail, in memory
//	change.go      ... perhaps together with changes to other logs
//	commit.go      all that is pending becomes one journal record, of entry.go's entries
//	wait.go        that is durable: the writer is told, and watcher.go wakes readers
//	flush.go       the tail is written to the segment's file
//	checkpoint.go  the files are synced, the state is stored, and the journal is freed
//	saved.go       ... only the parts that have changed, in the encoding of state.go
//	recover.go     after a crash, replay.go applies the journal to the last checkpoint
//
// On the way back:
//
//	read.go          a fetch finds it, with reader.go and the index if it has fallen behind
//	transactions.go  ... up to the last stable offset, and aborts.go says what to drop
//	readahead.go     ... and load.go brings a cold range into the page cache
//	verify.go        whatever has been on the disk is checked against the index
//	records.go       it is sent from the tail or the file
//	scan.go          the broker's own readers visit it; find.go and backlog.go look it up
//
// In the end:
//
//	retention.go  its segment expires, unless hold.go keeps it
//	cleaner.go    or a round of compact.go finds it superseded, by compact_verdict.go's rules
//	rewrite.go    ... and the rest is written again, in the space that compact_room.go finds
//	graves.go     the files are removed, once nothing can need them
//
// # A second tier
//
// The store only ever reads from a [Remote]. An uploader drives the rest from outside.
//
//	snapshot.go  the uploader reads the record from a snapshot of all logs
//	confirm.go   it says what the tier holds for good, which tiers.go sums up
//	evict.go     the local copy goes, in the small segments of pieces.go
//	remote.go    readers take it from the Remote, and recall.go brings it back
//	adopt.go     another store takes over, or mirrors, the snapshot's logs
//
// # A full disk
//
//	budget.go   the room is measured, and appends wait for it or are refused
//	reclaim.go  local copies go, and then the oldest records of logs that allow it
//	starve.go   the broker's own records draw on a reserve, and past that wait in the journal
//
// # Damage
//
//	damage.go    the Ledger says what was found, and aside.go keeps the bytes
//	salvage.go   recovery takes what is sound from a broken journal
//	rebuild.go   ... and does without a checkpoint
//	inspect.go   a segment is checked: by scrub.go in the background, by check.go on demand
//	suspects.go  one that fails a check or a read waits for the mender
//	mend.go      it is patched from the bucket or from spares.go's copy
//	sources.go   ... whichever has most of each stretch, unless misplaced.go finds it another's
//	refill.go    ... or else written again without its bad batches
//
// # Locking
//
// One mutex guards all of it, which is what makes changes atomic across logs. It
// is never held across I/O. Unexported methods expect it to be held, unless
// their comment says that they do I/O or take it themselves.
package storage
