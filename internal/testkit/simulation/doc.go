// Package simulation tests a whole site from a seed: storage, the catalog, the group and transaction coordinators and
// tiering, on a disk and a bucket in memory, in simulated time. It has only tests.
//
// Clients work concurrently until a fault ends the round. A model records what they were told, and after each recovery
// the box is compared with the model.
//
//	world_test.go       the rounds of one seed
//	trace_test.go       the record of events that a failure prints
//	box_test.go         the broker, without its sockets
//	faults_test.go      the faults of the disk, the bucket and the clock
//	model_test.go       what clients have been told
//	producer_test.go    the clients, which check each response against the model
//	transactor_test.go
//	consumer_test.go
//	operator_test.go
//	audit_test.go       the comparison of all that a box holds with the model
//	takeover_test.go    restores, and two boxes on one prefix
//	corruption_test.go  damage to the disk and the bucket
//
// The simulated year uses the same box, with few faults and many short-lived clients:
//
//	year_test.go          its days, and the check that nothing grows with age
//	year_clients_test.go  the clients, and the model of what they were told
//	year_audit_test.go    the comparison of a box with that model
//	year_events_test.go   what happens to the box overnight
//	year_losses_test.go   objects that the bucket loses
//
// A failure names the promise that it breaks by its number in docs/reference/promises.md.
package simulation
