package storage

import "slices"

// tierState is the store's part in tiering.
type tierState struct {
	note     []byte
	unsent   unsent
	rolled   signal
	arrivals uint64 // downloads that have ended
	lent     int    // downloaded bytes that Records hold
	allLocal bool   // there is no second tier, and no log has been found to need one
}

// Tiers says where a log's records are.
type Tiers struct {
	// LocalStart is the offset from which all records are on the disk.
	LocalStart int64
	// TieredEnd is the offset below which the second tier holds all of them.
	TieredEnd int64
	// Tiered means that new records are uploaded.
	Tiered bool
	// A byte may count as both local and tiered. Pending ones have yet to be uploaded.
	LocalBytes, TieredBytes, PendingBytes int64
	// PendingSince is when the first segment with pending bytes was begun, in Unix milliseconds.
	PendingSince int64
}

// Tiers returns where the log's records are.
func (l *Log) Tiers() Tiers {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.tiers()
}

// Tiers returns where the records of each log are.
func (s *Store) Tiers() map[LogID]Tiers {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[LogID]Tiers, len(s.logs))
	for id, l := range s.logs {
		all[id] = l.tiers()
	}
	return all
}

func (l *Log) tiers() Tiers {
	t := Tiers{LocalStart: l.start, TieredEnd: max(l.start, l.tieredEnd), Tiered: l.tiered()}
	gapless := true
	for _, seg := range l.segments {
		end, pending := seg.index.End().Offset, seg.size()-seg.uploaded
		if t.TieredBytes += seg.uploaded; seg.remote {
			t.LocalStart = max(t.LocalStart, end)
		} else {
			t.LocalBytes += seg.size()
		}
		if gapless = gapless && pending == 0; gapless && seg.size() > 0 {
			t.TieredEnd = max(t.TieredEnd, end)
		}
		if pending > 0 && t.Tiered {
			if t.PendingBytes == 0 {
				t.PendingSince = seg.firstAppend
			}
			t.PendingBytes += pending
		}
	}
	return t
}

// HasRemote reports whether any records are only in the second tier.
func (s *Store) HasRemote() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tier.allLocal {
		return false
	}
	for _, l := range s.logs {
		if l.hasRemote() {
			return true
		}
	}
	s.tier.allLocal = s.options.Remote == nil
	return false
}

func (l *Log) hasRemote() bool {
	return slices.ContainsFunc(l.segments, func(seg *segment) bool { return seg.remote })
}
