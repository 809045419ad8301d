// Package catalog keeps the topics, and the settings that clients have given to topics, groups and the broker. They
// are JSON records in a compacted internal log (record.go). Other packages keep users, ACLs and the like in the same
// log, each in a Table. Package settings defines what each setting means.
//
// A lookup takes no lock, sees only what is durable, and returns an immutable snapshot.
//
// Every change goes through Edit, and edits do not overlap. The caller adds its changes to a Draft, which checks
// them. The catalog then stores each record in one atomic change with the creation or deletion of the topic's logs,
// waits until that is durable, and publishes it to lookups. A Deleter can add records of its own to a deletion.
//
// A record that cannot be read stops start-up, and nothing is deleted, since the logs of a topic that was skipped
// would have no owner.
package catalog
