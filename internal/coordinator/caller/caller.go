// Package caller describes who sent a request to a coordinator. The request handlers fill in these types, and the
// state machines of every kind of group read them.
package caller

// A Client says where a request came from.
type Client struct {
	ID, Host   string
	Connection uint64 // tells connections apart; not stored, so 0 after a restart
	// Hidden, if set, picks the topics that the client's patterns must not match.
	Hidden func(topic string) bool
}

// A Member is the group member that a heartbeat or an offset commit claims to come from.
type Member struct {
	Group      string
	Generation int32
	MemberID   string
	InstanceID *string
	Version    int16 // of an OffsetCommit request
}
