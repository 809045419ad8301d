// Package txn is the transaction coordinator. The state machine in package state decides each request. This package
// gives it a clock, stores its records in __transaction_state, and answers once they are durable.
//
// A transaction ends in one atomic change to storage, which holds the outcome and the markers of all its partitions.
// So Kafka's "prepare" states never occur, and recovery has no transaction to finish. If the transaction has
// committed offsets, the group coordinator stores that change: see Groups.
//
// Only open and recent transactional ids are in memory. The others are read from the log when a request names them
// (idle.go).
//
// # Locking
//
// Each request takes the lock of its transactional id, and holds it until storage has accepted its writes. So a write
// that was found to be inside a transaction comes before that transaction's marker. The request then waits for the
// disk without the lock, and concurrent transactions share a commit. Coordinator.mu guards the machine, and is never
// held during a call that may wait.
package txn
