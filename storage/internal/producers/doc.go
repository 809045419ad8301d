// Package producers remembers the last batches of each idempotent producer in one log, so that a retry is stored
// once and gets its first offset.
//
// A [Table] has each producer's epoch and its last five batches, which is as many as a Kafka producer may have in
// flight. [Table.Check] applies Kafka's rules to the next batch, and [Table.Add] notes it once it has an offset.
//
// # Pages
//
// Most producers are silent most of the time. A table therefore keeps them packed in pages, each with up to 32
// producers of neighbouring ids. A producer that writes is unpacked into a map, which overrides its page until
// [Table.Pack] folds it back.
//
// A [Page] never changes: packing and expiry replace it. Its bytes are also its stored form, which format.go
// describes. So a checkpoint can tell by a page's address whether it has changed, and can write it without a copy.
//
// # Producers that a log does not know
//
// An empty log wants a new producer to start at sequence 0. Any other log takes any sequence, since the producer's
// state may have expired. Two types, each shared by all logs, hold the exceptions:
//
//   - [Departed] has the producers that wrote to a deleted log. They may go on from their old sequence in the next
//     log of that name, though it is empty. Checkpoints store it.
//   - [Refused] has the first batches that were turned away, as on a full disk. No later batch may overtake one.
//     It is not stored.
//
// # Locking
//
// Nothing here locks or does I/O. The writer's lock guards every table, Departed and Refused. A log's own lock is
// not enough to read its table, so the other parts of storage ask the writer. The bytes of a page and the result
// of [Departed.Clone] may be used after the lock is released.
//
// The limits on producers, and the choice of when to pack and to expire them, are in package writer.
package producers
