package forward

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/protocol"
)

const (
	// maxRecordBytes bounds the memory for one record, which a small compressed batch can hide.
	maxRecordBytes = 8 << 20
	// recordOverhead and headerOverhead are about what each takes in memory beside its bytes.
	recordOverhead = 256
	headerOverhead = 48
	readBytes      = 256 << 10
	// maxScanBytes ends a gathering in which the filter finds little, so that positions still advance.
	maxScanBytes = 32 << 20
	// maxTimestamp is the last that kgo can send, since it counts in nanoseconds.
	maxTimestamp = math.MaxInt64 / 1_000_000
)

// A load is the records of one flush.
type load struct {
	parcels []*parcel
	room    int // bytes that may still be added
	scanned int
	more    bool // some source has more to give at once
	last    bool // its transaction must end with it
}

// A parcel is one source's part of a load.
type parcel struct {
	src      *source
	records  []*kgo.Record
	offsets  []int64 // of records, in the source
	bytes    int
	largest  int
	sendErr  error
	finished bool // it takes no more records
}

// gather reads what is committed and unsent, up to the window, and moves the cursors past it.
func (s *session) gather() *load {
	l := &load{room: s.pace.window}
	s.downloading = false
	for range s.ready {
		if l.room <= 0 || l.scanned >= maxScanBytes {
			l.more = true
			break
		}
		s.turn = (s.turn + 1) % len(s.ready)
		src := s.ready[s.turn]
		if !src.topic.retryAt.IsZero() || src.cursor.Offset >= src.log.Bounds().Stable {
			continue
		}
		// A record under suspicion travels alone, so that no other shares its fate.
		suspect := src.cursor.Offset < src.search.to
		if suspect && len(l.parcels) > 0 {
			s.turn, l.more, l.last = s.turn-1, true, true
			break
		}
		p := &parcel{src: src}
		if err := s.fill(l, p); err != nil {
			s.setTopicProblem(src.topic, fmt.Errorf("reading partition %d at offset %d: %w", src.partition, src.cursor.Offset, err))
			s.reviewAt = src.topic.retryAt
		}
		if len(p.records) > 0 {
			l.parcels = append(l.parcels, p)
			if suspect {
				l.more, l.last = true, true
				break
			}
		}
	}
	return l
}

func (s *session) fill(l *load, p *parcel) error {
	src := p.src
	for !p.finished && l.scanned < maxScanBytes {
		s.skipDropped(src)
		read, err := src.log.ReadCommitted(src.cursor.Offset, min(readBytes, max(l.room, 1)), true)
		if src.cursor.Offset < read.Start {
			read.Records.Release()
			continue
		}
		size := read.Records.Len()
		if err != nil || size == 0 {
			s.downloading = s.downloading || read.Pending
			if err == nil && !read.More && !read.Pending { // only gaps are left
				src.cursor.Offset = max(src.cursor.Offset, read.Stable)
				src.cursor.Epoch = src.log.EpochAt(src.cursor.Offset - 1)
			}
			return err
		}
		buf := s.buffer(size)
		err = read.Records.ReadAt(buf, 0)
		read.Records.Release()
		if err == nil {
			err = s.takeBatches(l, p, buf, read.Aborted)
		}
		if l.scanned += size; err != nil {
			return err
		}
	}
	l.more = true
	return nil
}

// buffer keeps memory of the usual size, and lets go of what a huge batch needed.
func (s *session) buffer(size int) []byte {
	if size > readBytes {
		return make([]byte, size)
	}
	s.scratch = slices.Grow(s.scratch[:0], size)
	return s.scratch[:size]
}

// skipDropped reports records that were deleted before they could be sent.
func (s *session) skipDropped(src *source) {
	start := src.log.Bounds().Start
	if src.cursor.Offset >= start {
		return
	}
	if from := max(src.cursor.Offset, src.reported); from < start {
		s.log.Warn("records were deleted before they were forwarded", "topic", src.topic.name, "partition", src.partition, "from", from, "to", start-1)
		s.mu.Lock()
		s.tally.dropped += start - from
		s.mu.Unlock()
	}
	src.reported, src.cursor.Offset, src.cursor.Epoch = start, start, src.log.EpochAt(start)
}

func (s *session) takeBatches(l *load, p *parcel, buf []byte, aborted []protocol.AbortedTransaction) error {
	slices.SortFunc(aborted, func(a, b protocol.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborting := map[int64]bool{}
	for len(buf) > 0 && !p.finished {
		batch := protocol.Batch(buf)
		if !batch.ChecksumOK() {
			return errors.New("a batch is damaged")
		}
		batch, buf = batch[:batch.Size()], buf[batch.Size():]
		for ; len(aborted) > 0 && aborted[0].FirstOffset <= batch.LastOffset(); aborted = aborted[1:] {
			aborting[aborted[0].ProducerID] = true
		}
		switch {
		case batch.IsControl():
			delete(aborting, batch.ProducerID())
		case !batch.IsTransactional() || !aborting[batch.ProducerID()]:
			if err := s.takeRecords(l, p, batch); err != nil || p.finished {
				return err
			}
		}
		p.src.cursor.Offset, p.src.cursor.Epoch = batch.LastOffset()+1, batch.LeaderEpoch()
	}
	return nil
}

// takeRecords adds a batch's records to the parcel, until that is finished.
func (s *session) takeRecords(l *load, p *parcel, batch protocol.Batch) error {
	src := p.src
	var unfit *refusal
	err := batch.RecordsWithin(maxRecordBytes, func(r protocol.Record, whole bool) bool {
		switch {
		case r.Offset < src.cursor.Offset:
			return true
		case r.Offset == src.setAside-1:
			// The position passes it before anything else can fail, so that it is set aside once.
			p.finished, l.last = true, true
		case whole && !s.passes(r):
		case !whole:
			unfit = &refusal{r.Offset, s.convert(src, protocol.Record{Offset: r.Offset, Value: batch}), fmt.Sprintf("it is over %d bytes, so the value here is its whole batch", maxRecordBytes)}
		case r.Timestamp > maxTimestamp || r.Timestamp < -maxTimestamp:
			unfit = &refusal{r.Offset, s.convert(src, r), fmt.Sprintf("its timestamp, %d, cannot be sent", r.Timestamp)}
		default:
			if p.finished = !p.add(l, r.Offset, s.convert(src, r)); p.finished {
				return false
			}
		}
		if unfit != nil {
			return false
		}
		src.cursor.Offset, src.cursor.Epoch = r.Offset+1, batch.LeaderEpoch()
		return !p.finished
	})
	if err != nil || unfit == nil {
		return err
	}
	p.finished, l.last = true, true
	if len(p.records) > 0 || s.unconfirmed > 0 {
		return nil // it waits until nothing before it can fail, or it would be met twice
	}
	return s.putAside(src, unfit)
}

// add takes a record if it fits. The first of a load fits whatever its size.
func (p *parcel) add(l *load, offset int64, r *kgo.Record) bool {
	size := recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	if size > l.room && len(l.parcels)+len(p.records) > 0 {
		l.room = 0
		return false
	}
	if len(p.records) > 0 && !p.src.search.allows(p.offsets[0], offset, p.bytes+size) {
		return false
	}
	p.records, p.offsets = append(p.records, r), append(p.offsets, offset)
	p.bytes, p.largest, l.room = p.bytes+size, max(p.largest, size), l.room-size
	return true
}
