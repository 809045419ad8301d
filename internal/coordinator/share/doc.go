// Package share is the coordinator of share groups (KIP-932), whose members consume a partition together as a queue.
// Each record is locked to one member at a time, and is acknowledged by itself.
//
// # Parts
//
//   - Coordinator serves the requests. It owns the members (package membership) and the sessions (package session),
//     neither of which is stored.
//   - A registry holds the groups and their queues, and keeps them within their limits. At a limit it packs groups
//     that have no members into one record each (packing.go).
//   - A queue is one partition as one group consumes it. Its window (package window) tracks the unfinished records,
//     and its index (package delays) holds copies of delayed records in order of due time. Each stored change to a
//     queue is one record in __share_group_state (records.go).
//   - One background goroutine does the tasks of all queues (tasks.go): it ends locks and back-offs, copies delayed
//     records to the index, moves due ones to the window, and writes dead letters (package deadletter).
//
// A ShareFetch applies its acknowledgements (requests.go), and waits at each of its queues (fetch.go). Once it is the
// first waiter at one, it reads the log and acquires records (acquire.go). It is answered when its acknowledgements
// are durable. Acquisitions are not stored, so after a restart those records are delivered again.
//
// # Locking
//
// The coordinator's lock guards the registry, the members and the sessions, and each queue has a lock of its own. The
// order is the coordinator, then the group coordinator or a queue, then the scheduler or storage. No mutex is held
// while a log is read or written.
package share
