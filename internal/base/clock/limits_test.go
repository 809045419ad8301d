package clock

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"skerry/internal/testkit/limittest"
)

func TestAHistoryReadsBackAndKeepsToItsBound(t *testing.T) {
	limittest.Each(t, 100, func(t *rapid.T) history {
		n := limittest.Number
		drawEra := func(t *rapid.T) era { return era{n(t), n(t), n(t), rapid.Bool().Draw(t, "after a stop")} }
		h := history{eras: []era{drawEra(t)}, jump: n(t), trustedFrom: n(t)}
		for _, next := range limittest.Many(t, 2*maxEras, drawEra) {
			h.begin(h.current().last, next)
		}
		return h
	}, func(h history) {
		saved := h.encode(h.current().last)
		if got, ok := decodeHistory(saved); !ok || len(saved) > MaxSavedBytes || !reflect.DeepEqual(got, h) {
			t.Errorf("%+v takes %d bytes, and reads back as %+v", h, len(saved), got)
		}
	})
}
