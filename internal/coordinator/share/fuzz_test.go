package share

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/testkit/fuzztest"
)

type storedState struct{ state }

func (s storedState) Encode() (key, value []byte) { return nil, new(queue).record(&s.state).Value }

func FuzzQueueState(f *testing.F) {
	// One span with a copy, both levels, and one run in the index.
	value := kbin.AppendInt16(nil, valueVersion)
	for _, n := range []int64{3, 10, 10, 0, 1, 2, 3, 1, 0, 1, 5, 7, 8, 4, 400, 0, 0, 1, 1, 0, 4, 1000, 2000, 400, 400} {
		value = kbin.AppendVarlong(value, n)
	}
	seed, err := decodeState(value)
	if err != nil {
		f.Fatal(err)
	}
	fuzztest.Records(f, func(_, value []byte) (storedState, error) {
		s, err := decodeState(value)
		return storedState{s}, err
	}, storedState{}, storedState{seed})
}
