// Package group is the coordinator of consumer groups and their committed offsets. It serves both of Kafka's
// protocols, and moves a group between them.
//
// # Parts
//
//   - The state machines decide each request, and return records. They are the packages classic (JoinGroup and
//     SyncGroup), consumer (KIP-848) and offsets, and have no I/O or clock.
//   - Coordinator serves the requests. It owns the lock, the timers and the requests that wait for other members.
//   - Its state stores the machines' records in __consumer_offsets, and applies them, live and at start-up.
//   - When memory runs short, a group without members is paged out to a single record, and is then called idle. See
//     paging.go, idleGroups and package idle.
//
// # Durability and locking
//
// One coordinator.Lock guards all groups. A record is applied in memory as soon as storage has accepted it, and the
// request then waits for the disk without the lock, so concurrent requests share a commit. A read waits in the same
// way for all that it saw. A heartbeat that changes nothing never waits for another group's write, so a slow disk
// costs no member its session.
//
// The catalog deletes topics through Coordinator.deleteTopics, which stores the deletion together with the tombstones
// of the topics' offsets. The catalog's edit lock therefore comes before this package's lock, and so do the locks of
// the packages txn and share.
package group
