// Package fuzztest holds what the fuzz targets of stored records share.
package fuzztest

import (
	"bytes"
	"testing"
)

// A Record is stored as a key and a value.
type Record interface {
	Encode() (key, value []byte)
}

// Records fuzzes a decoder. What it accepts must encode to bytes that it accepts, and that then stay the same.
func Records[R Record](f *testing.F, decode func(key, value []byte) (R, error), seeds ...R) {
	f.Helper()
	for _, seed := range seeds {
		key, value := seed.Encode()
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if len(value) == 0 {
			value = nil // a tombstone
		}
		first, err := decode(key, value)
		if err != nil {
			return
		}
		key, value = first.Encode()
		second, err := decode(key, value)
		if err != nil {
			t.Fatalf("%+v is stored as %x %x, which is refused: %v", first, key, value, err)
		}
		if gotKey, gotValue := second.Encode(); !bytes.Equal(gotKey, key) || !bytes.Equal(gotValue, value) {
			t.Fatalf("%x %x became %x %x", key, value, gotKey, gotValue)
		}
	})
}
