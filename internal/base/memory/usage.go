package memory

// A Kind is a sort of state that clients can make grow, and that has a limit.
type Kind string

// The kinds, as reports name them.
const (
	Topics             Kind = "topics"
	Partitions         Kind = "partitions"
	TopicSettings      Kind = "topic settings"
	Groups             Kind = "groups"
	IdleGroups         Kind = "idle groups on the disk"
	OffsetsLog         Kind = "MiB of __consumer_offsets"
	Members            Kind = "group members"
	Offsets            Kind = "committed offsets"
	TransactionalIDs   Kind = "transactional ids"
	ShareGroups        Kind = "share groups"
	SharePartitions    Kind = "partitions of share groups"
	RestingShareGroups Kind = "resting share groups"
	Producers          Kind = "producers"
	Restores           Kind = "restores"
)

// Usage is how much of one kind the broker holds, in the unit of its limit.
type Usage struct {
	Kind        Kind
	Held, Limit int
}
