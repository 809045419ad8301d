// Package broker is the broker without its protocols. Kafka's handlers, the admin port and any other front door
// stand on it, so that each rule for reading and writing records exists once.
//
// # Node and State
//
// A [Node] has the parts that last as long as the process: the store, the client of the bucket, the uplink's
// bandwidth limit, and the counters. A [State] has what is read from the store and then kept in memory by whoever
// leads: the catalog, the three coordinators, ACLs, users, quotas, forwarding and uploads. [Node.OpenState] builds
// the State, and [State.Close] stops all of it. The Node can then open another, which is what a change of leader needs.
//
// A Node has at most one open State. Retention is paused whenever it has none, because forwarding and share groups
// protect their records with holds, and only an open State places those holds.
//
// # Writing and reading
//
// A [Caller] is one client: its principal, its address and the rights that it has already been granted.
// [State.Append] is the only way into a user topic. It checks the caller's rights and quota, validates
// the batch, and hands it to the store. It does not wait for the disk: the door waits for [Appended.Seq] before it
// acknowledges. [State.Read] serves fetches. Queues and forwarding read the logs themselves, through package
// committed.
//
// A front door gets a [Caller] for each client, and builds batches with protocol.NewBatch if its protocol has none. It
// must delay a client that is Throttled, and call the store's CommitLater after a result that is Async. It acknowledges
// with conn's ReplyAfter. A door that does not use package conn waits with the store's Wait, and bounds its own memory.
//
// # Locking
//
// A State has no lock of its own. Its fields do not change after it has opened, and each part is safe for concurrent
// use. A Caller belongs to one goroutine. The owner of a State must stop every door before it closes the State, and
// must not reload and close at the same time.
package broker
