package storage

// maxTimedSegments stops a client's odd timestamps from making a file of each batch.
const maxTimedSegments = 10_000

func (d *demand) mustRoll() bool {
	seg := d.segment
	switch {
	case seg.size() == 0:
		return false
	case seg == d.roll || seg.size()+d.bytes > seg.maxBytes():
		return true
	}
	return len(d.log.segments) < maxTimedSegments && d.tooLateFor(seg)
}

// tooLateFor also holds after a step back, which would otherwise keep a segment open until the clock caught up.
func (d *demand) tooLateFor(seg *segment) bool {
	limit := d.log.config.SegmentMillis
	return limit > 0 && (max(d.now-seg.firstAppend, seg.firstAppend-d.now) > limit || seg.firstTimestamp >= 0 && d.timestamp-seg.firstTimestamp > limit)
}

// maxBytes is the size at which an active segment is sealed.
func (seg *segment) maxBytes() int64 {
	l := seg.log
	sp := &l.store.space
	size := min(l.config.segmentBytes()-seg.origin, sp.segmentBytes.Load())
	if l.config.DropOldest {
		size = min(size, sp.dropBytes)
	} else if l.config.Internal && sp.room() < sp.headroom {
		size = min(size, l.store.reserveBytes/32) // what compaction has yet to free comes out of the reserve
	}
	if l.config.LocalBytes > 0 && l.bounded() {
		return min(size, max(l.config.LocalBytes/piecesOnDisk, minPieceBytes))
	}
	return size
}

// roll seals a segment, or else fails the store. It releases the lock only for that.
func (s *Store) roll(d *demand) {
	seg, edge := d.segment, d.edge
	if !seg.tail.NeedsEdge() {
		if err := seg.checkTail(s.floor(seg.size()), seg.size()); err != nil {
			s.mu.Unlock()
			s.fail(err)
			s.mu.Lock()
			return
		}
		edge = seg.tail.AppendTo(nil, s.floor(seg.size()), seg.size())
	}
	s.record(d.log, entry{kind: entryRoll, number: d.nextOrigin(), data: edge})
	if d.log.bounded() && !d.early {
		s.tier.rolled.send()
	}
}

// seal rolls a segment, unless that has happened. It may release the lock.
func (s *Store) seal(seg *segment, now int64) error {
	return s.admitOne(demand{log: seg.log, roll: seg, now: now})
}

// sealDurably returns once a segment is sealed and all of it is durable. It may release the lock.
func (s *Store) sealDurably(seg *segment, now int64) error {
	if !seg.sealed {
		if err := s.admitOne(demand{log: seg.log, roll: seg, early: true, now: now}); err != nil {
			return err
		}
	}
	for seg.durable < seg.size() && s.failure == nil {
		s.hurryAndWait()
	}
	return nil
}
