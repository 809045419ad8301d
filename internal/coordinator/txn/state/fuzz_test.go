package state

import (
	"testing"

	"skerry/internal/testkit/fuzztest"
)

func FuzzTransactionRecord(f *testing.F) {
	fuzztest.Records(f, Decode, &Record{ID: "t", Phase: Forgotten}, &Record{
		ID: "t", Producer: Producer{7, 2}, Previous: Producer{7, 1}, Phase: Ongoing, TimeoutMillis: 1000,
		Partitions: []Partition{{"a", 0}, {"a", 1}, {"b", 0}},
	})
}
