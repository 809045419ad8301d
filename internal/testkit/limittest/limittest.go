// Package limittest draws seeded values at and past the limits of stored formats, for round-trip properties.
package limittest

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

// Each checks a property of the same values in every run. It stops at the first that fails.
func Each[V any](t *testing.T, count int, draw func(*rapid.T) V, check func(V)) {
	t.Helper()
	values := rapid.Custom(draw)
	for seed := range count {
		check(values.Example(seed))
		if t.Failed() {
			t.Fatalf("the seed was %d", seed)
		}
	}
}

// Natural draws a non-negative number near the limit of some integer type or varint.
func Natural(t *rapid.T) int64 {
	bits := rapid.SampledFrom([]uint{0, 6, 7, 8, 13, 14, 15, 16, 31, 32, 40, 53, 62, 63}).Draw(t, "bits")
	return int64(min(uint64(1)<<bits-1+rapid.Uint64Range(0, 2).Draw(t, "past"), math.MaxInt64))
}

// Number is Natural with either sign.
func Number(t *rapid.T) int64 {
	if rapid.Bool().Draw(t, "negative") {
		return ^Natural(t)
	}
	return Natural(t)
}

// Length draws a length or count up to most, near a value at which its length prefix needs another byte.
func Length(t *rapid.T, most int) int {
	lengths := []int{0, 1, 2, 126, 127, 128, 255, 256, 16_383, 16_384, 32_766, 32_767, 32_768, 65_535, 65_536, most}
	return min(rapid.SampledFrom(lengths).Draw(t, "length"), most)
}

// Bytes draws random bytes of a Length. The result is never nil.
func Bytes(t *rapid.T, most int) []byte {
	b := make([]byte, Length(t, most))
	_, _ = rand.NewChaCha8([32]byte{rapid.Byte().Draw(t, "noise")}).Read(b) // it cannot fail
	return b
}

// Many is a list of a Length. Only its first few elements are drawn, and the rest repeat them.
func Many[E any](t *rapid.T, most int, draw func(*rapid.T) E) (list []E) {
	const drawn = 4
	for i := range Length(t, most) {
		if i < drawn {
			list = append(list, draw(t))
		} else {
			list = append(list, list[i-drawn])
		}
	}
	return list
}
