package catalog

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

const maxNameLength = 249

// CheckName refuses what Kafka does not take as a topic's name. No name ever
// reaches a path: storage knows a partition only by its log's id.
func CheckName(name string) error {
	invalid := func(format string, args ...any) error {
		return protocol.Errorf(kerr.InvalidTopicException, "Topic name is invalid: "+format, args...)
	}
	switch {
	case name == "":
		return invalid("the empty string is not allowed")
	case name == "." || name == "..":
		return invalid("'%s' is not allowed", name)
	case len(name) > maxNameLength:
		return invalid("the length of '%.300s' is longer than the max allowed length %d", name, maxNameLength)
	case strings.ContainsFunc(name, illegalInName):
		return invalid("'%s' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'", name)
	}
	return nil
}

func illegalInName(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && r != '.' && r != '_' && r != '-'
}

// lookalikeKey is equal for names that differ only in '.' and '_', which metric names cannot tell apart.
func lookalikeKey(name string) string { return strings.ReplaceAll(name, ".", "_") }
