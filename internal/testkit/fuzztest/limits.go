package fuzztest

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// EachSeed checks the values that draw makes from the seeds 0 to count-1, which are the same in every run.
func EachSeed[V any](t *testing.T, count int, draw func(*rapid.T) V, check func(*testing.T, V)) {
	t.Helper()
	values := rapid.Custom(draw)
	for seed := range count {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { check(t, values.Example(seed)) })
	}
}

// Text draws a text up to a given length. Half are short, and the others are at or near the lengths where an encoding
// or a limit changes. Some are not UTF-8.
func Text(t *rapid.T, most int) string {
	length := rapid.IntRange(1, 8).Draw(t, "length")
	if rapid.Bool().Draw(t, "long") {
		const uuidSuffix = 37 // which a member id has after its client's id
		limits := []int{math.MaxInt16, math.MaxInt16 - uuidSuffix, 1, 127, 255, 1024, 2048, 4096, 16383, math.MaxUint16}
		length = rapid.SampledFrom(limits).Draw(t, "limit") + rapid.IntRange(-1, 1).Draw(t, "beside")
	}
	length = min(length, most)
	unit := rapid.SampledFrom([]string{"a", "b/", "\xff", "é", "\x00", "\"\\"}).Draw(t, "unit")
	return strings.Repeat(unit, length)[:length]
}

// Integer draws a number at or beside a limit of an integer type that is no wider than N.
func Integer[N int16 | int32 | int64](t *rapid.T) N {
	power := rapid.SampledFrom([]int{63, 31, 15, 0, 6, 7, 8, 16, 32, 53}).Draw(t, "power")
	n := int64(1)<<power + rapid.Int64Range(-1, 1).Draw(t, "beside")
	if rapid.Bool().Draw(t, "negative") {
		n = -n
	}
	return N(n)
}
