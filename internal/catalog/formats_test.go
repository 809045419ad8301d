package catalog

import (
	"testing"

	"skerry/internal/testkit/formattest"
)

func TestTheFixturesHoldEveryKindOfRecord(t *testing.T) {
	prefixes := []string{topicPrefix, nodeKey, clusterKey}
	for _, kind := range kinds {
		prefixes = append(prefixes, string(kind)+"/")
	}
	formattest.ExpectKeys(t, prefixes...)
}
