package storage

import (
	"skerry/storage/internal/index"
	"skerry/storage/internal/transactions"
)

// A tight bound on the disk needs small segments, and months of those would be
// too many to keep in memory and in each checkpoint. So a segment that was rolled
// early is followed by a piece: on disk a segment like any other, but in the second
// tier the rest of the one before it, from the byte that its origin says.
//
//	on disk           |  (gone)  (gone) | piece | piece |  head | piece...
//	in the second tier |              one segment       |   the next...
//
// A piece that leaves the disk is joined to its head, which has left before it.

const (
	// piecesOnDisk share the local bound, so the disk holds from three quarters of it to all.
	piecesOnDisk  = 4
	minPieceBytes = 256 << 10
	// Retention drops only whole segments, so one stops taking pieces at this share of its log.
	joinedShare    = 16
	minJoinedBytes = 1 << 20
)

// tiered reports whether the log's records are to be uploaded.
func (l *Log) tiered() bool {
	return l.store.options.Remote != nil && !l.config.LocalOnly && !l.mirrored
}

// bounded reports whether the log gives up local copies. The broker's own are read at start-up, and never do.
func (l *Log) bounded() bool {
	return (l.config.LocalBytes > 0 || l.config.LocalMillis > 0) && !l.config.Internal && l.tiered()
}

// nextOrigin is the origin of the segment that follows a roll.
func (d *demand) nextOrigin() int64 {
	l, seg := d.log, d.segment
	if seg == d.roll && !d.early || !l.bounded() || l.config.Compact { // compaction merges segments by itself
		return 0
	}
	origin := seg.origin + seg.size()
	if origin+d.bytes > l.config.segmentBytes() || origin >= max(totalSize(l.segments)/joinedShare, minJoinedBytes) || d.tooLateFor(l.headOf(len(l.segments)-1)) {
		return 0
	}
	return origin
}

// headOf returns the segment at an index or, if that is a piece, its head.
func (l *Log) headOf(i int) *segment {
	for l.segments[i].origin > 0 {
		i--
	}
	return l.segments[i]
}

// wholeBefore lowers a count of the oldest segments until it parts no piece from its head.
func (l *Log) wholeBefore(count int) int {
	for l.tiered() && count > 0 && count < len(l.segments) && l.segments[count].origin > 0 && l.segments[count].size() > 0 {
		count--
	}
	return count
}

// detach makes a head of a segment whose predecessor has gone or changed. It
// and its pieces then have to be uploaded again.
func (l *Log) detach(first int) {
	shift := l.segments[first].origin
	for _, seg := range l.segments[first:] {
		if seg.origin == 0 {
			break
		}
		seg.origin, seg.uploaded = seg.origin-shift, 0
	}
}

// joined returns a remote segment that is head's followed by piece's. With no head, it is piece's remote twin.
func joined(head, piece *segment) *segment {
	before, aborts := index.New(piece.base), transactions.Aborts{}
	if head == nil {
		head = piece
	} else {
		before, aborts = head.index, head.aborts
	}
	seg := &segment{
		log: piece.log, base: head.base, generation: head.generation, name: head.name,
		firstTimestamp: head.firstTimestamp, firstAppend: head.firstAppend, deleteHorizon: head.deleteHorizon,
		index: before.Join(piece.index), aborts: aborts.Join(piece.aborts), sealed: true,
	}
	seg.inRemote()
	return seg
}

// inRemote sets up a sealed segment that only the second tier holds.
func (seg *segment) inRemote() {
	seg.inFile()
	seg.remote, seg.uploaded = true, seg.size()
}
