package offsets

import (
	"testing"

	"skerry/internal/testkit/fuzztest"
)

func FuzzOffsetRecord(f *testing.F) {
	expiring := commit("g", "t", 1, "")
	expiring.ExpiresAt = 1000
	fuzztest.Records(f, Decode, commit("g", "t", 0, "note"), expiring, Tombstone(expiring.Key))
}
