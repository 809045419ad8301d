// Package topicname has Kafka's rules for the name of a topic, and the names of the internal topics. It stands apart
// from the catalog, so that the configuration and the command line can check a name without importing a service.
package topicname

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// MaxLength is the most bytes in a name.
const MaxLength = 249

const (
	// Offsets holds the groups and their committed offsets.
	Offsets = "__consumer_offsets"
	// Transactions holds the state of each transactional id.
	Transactions = "__transaction_state"
	// Share holds the share groups and their delivery state.
	Share = "__share_group_state"
	// Metadata is the name by which DescribeQuorum knows the catalog's own log. It is not a topic.
	Metadata = "__cluster_metadata"
)

// IsInternal reports whether Kafka keeps a coordinator's state under that name.
func IsInternal(name string) bool {
	return name == Offsets || name == Transactions || name == Share
}

// IsReserved reports whether no topic may be created under that name.
func IsReserved(name string) bool { return name == Metadata }

// Check refuses what Kafka does not take as a topic's name. No name ever
// reaches a path: storage knows a partition only by its log's id.
func Check(name string) error {
	invalid := func(format string, args ...any) error {
		return protocol.Errorf(kerr.InvalidTopicException, "Topic name is invalid: "+format, args...)
	}
	switch {
	case name == "":
		return invalid("the empty string is not allowed")
	case name == "." || name == "..":
		return invalid("'%s' is not allowed", name)
	case len(name) > MaxLength:
		return invalid("the length of '%.300s' is longer than the max allowed length %d", name, MaxLength)
	case strings.ContainsFunc(name, illegalInName):
		return invalid("'%s' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'", name)
	}
	return nil
}

func illegalInName(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && r != '.' && r != '_' && r != '-'
}

// CollisionKey is equal for names that differ only in '.' and '_', which metric names cannot tell apart.
func CollisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }
