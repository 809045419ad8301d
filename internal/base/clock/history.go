package clock

import (
	"encoding/binary"
	"slices"
)

const (
	historyVersion = 1
	// Past maxEras, the oldest era is forgotten, and its stamps are judged by the nearest era that is left.
	maxEras = 64
	// MaxSavedBytes bounds the result of Save.
	MaxSavedBytes = (3 + 4*maxEras) * binary.MaxVarintLen64
)

// An era is a span of stamps with no jump in it. A stamp minus its era's offset is steady time, which advances evenly
// from one era to the next.
type era struct {
	first, last int64 // In the current era, last is not kept up to date.
	offset      int64
	// afterStop marks the first era after a start, until the time for which the broker was stopped has been counted.
	afterStop bool
}

// history is the state of a Clock that survives a restart.
type history struct {
	eras        []era // never empty, and never changed in place, as readings share it
	jump        int64 // the jump that is on probation, or 0
	trustedFrom int64 // in steady time
}

func (h *history) current() era { return h.eras[len(h.eras)-1] }

// begin ends the current era at a stamp, and starts the next.
func (h *history) begin(last int64, next era) {
	h.eras = slices.Concat(h.eras[max(len(h.eras)+1-maxEras, 0):], []era{next})
	h.eras[len(h.eras)-2].last = last
}

// settled returns the eras with each stop counted as time that passed. A stop counts only as far as two readings agree
// on its length: the clock at the next shutdown, and the present clock.
func settled(eras []era) []era {
	eras = slices.Clone(eras)
	for i := range eras {
		if eras[i].afterStop && i > 0 {
			end := i
			for end+1 < len(eras) && !eras[end+1].afterStop {
				end++
			}
			stopped := min(eras[end].offset, eras[len(eras)-1].offset) - eras[i-1].offset
			for j := i; j < len(eras) && stopped > 0 && stopped <= year; j++ {
				eras[j].offset -= stopped
			}
		}
		eras[i].afterStop = false
	}
	return merged(eras)
}

// merged joins neighbouring eras that have no jump between them.
func merged(eras []era) (joined []era) {
	for _, e := range eras {
		if n := len(joined) - 1; n >= 0 && joined[n].offset == e.offset {
			joined[n].last = e.last
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}

func (h *history) encode(last int64) (b []byte) {
	put := func(numbers ...int64) {
		for _, n := range numbers {
			b = binary.AppendVarint(b, n)
		}
	}
	put(historyVersion, h.jump, h.trustedFrom)
	for i, e := range h.eras {
		var afterStop int64
		if e.afterStop {
			afterStop = 1
		}
		if i == len(h.eras)-1 {
			e.last = last
		}
		put(e.first, e.last, e.offset, afterStop)
	}
	return b
}

func decodeHistory(b []byte) (h history, ok bool) {
	var numbers []int64
	for len(b) > 0 {
		n, size := binary.Varint(b)
		if size <= 0 {
			return h, false
		}
		numbers, b = append(numbers, n), b[size:]
	}
	if len(numbers) < 7 || len(numbers)%4 != 3 || numbers[0] != historyVersion {
		return h, false
	}
	h.jump, h.trustedFrom = numbers[1], numbers[2]
	for n := range slices.Chunk(numbers[3:], 4) {
		h.eras = append(h.eras, era{first: n[0], last: n[1], offset: n[2], afterStop: n[3] != 0})
	}
	return h, true
}
