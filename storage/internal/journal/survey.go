package journal

import (
	"cmp"
	"errors"
	"slices"
)

// Survey is the sound records after the head, for when they no longer form a chain.
type Survey struct {
	// Records are in the order in which they were written.
	Records []Found
	// Confirmed is the last record that is known to have been durable, and Boot the latest generation.
	Confirmed, Boot uint64
	// Overtaken means that the head comes from a checkpoint that was not the last.
	Overtaken bool
	// Unreadable means that part of the ring is wiped or unreadable.
	Unreadable bool

	window *window
	last   uint64
}

// Found is a record, and its place in the ring.
type Found struct {
	Seq      uint64
	From, To int64
	header   header
}

// Survey reads the whole ring. The result must be closed.
func (j *Journal) Survey() (*Survey, error) {
	// A record may begin at the end of the lap.
	w, err := j.newWindow(j.head.Offset + 2*j.layout.Bytes)
	if err != nil {
		return nil, err
	}
	s := &Survey{window: w, Boot: j.head.Boot, last: j.head.Seq}
	for offset := j.head.Offset; offset < j.head.Offset+j.layout.Bytes && err == nil; offset += int64(j.layout.Block) {
		err = s.look(offset)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	inOrder := func(a, b Found) int {
		return cmp.Or(cmp.Compare(a.header.boot, b.header.boot), cmp.Compare(a.Seq, b.Seq))
	}
	s.Overtaken = s.Boot > j.head.Boot || !slices.IsSortedFunc(s.Records, inOrder) ||
		slices.ContainsFunc(s.Records, j.isOfLaterLap)
	s.Unreadable = len(w.bad) > 0 || len(j.Wiped()) > 0
	slices.SortFunc(s.Records, inOrder)
	// A boot gives out again the numbers of the records that its recovery dropped.
	kept := s.Records[:0]
	for _, r := range s.Records {
		for len(kept) > 0 && kept[len(kept)-1].Seq >= r.Seq {
			kept = kept[:len(kept)-1]
		}
		kept = append(kept, r)
	}
	s.Records = kept
	return s, nil
}

// isOfLaterLap reports whether a record cannot have been written while the head's checkpoint was the last:
// it reaches round over the head, or those before it have no room between the two.
func (j *Journal) isOfLaterLap(r Found) bool {
	blocksBefore := uint64(r.From-j.head.Offset) / uint64(j.layout.Block)
	return r.To > j.head.Offset+j.layout.Bytes || r.Seq-j.head.Seq-1 > blocksBefore
}

func (s *Survey) look(offset int64) error {
	j := s.window.journal
	block, err := s.window.read(offset, j.layout.Block)
	if err != nil {
		return err
	}
	h, ok := parseHeader(block, j.layout.Salt)
	if !ok || h.boot < j.head.Boot || h.seq <= j.head.Seq {
		return nil
	}
	s.Confirmed, s.Boot, s.last = max(s.Confirmed, h.durable), max(s.Boot, h.boot), max(s.last, h.seq)
	if _, err = s.window.payload(offset, h); err == nil {
		s.Records = append(s.Records,
			Found{Seq: h.seq, From: offset, To: offset + int64(j.RecordSize(int(h.length))), header: h})
	} else if !errors.Is(err, ErrIncomplete) {
		return err
	}
	return nil
}

// Payload is valid until the survey's next read.
func (s *Survey) Payload(r Found) ([]byte, error) { return s.window.payload(r.From, r.header) }

// Bytes reads whole blocks of the ring, and names the file in which they begin.
func (s *Survey) Bytes(from, to int64) (name string, position int64, data []byte, err error) {
	layout := s.window.journal.layout
	data, err = s.window.read(from, int(to-from))
	return Names()[layout.fileAt(from)], from % layout.fileBytes(), data, err
}

// Resume moves the head past all that the survey has seen, and into a boot.
func (s *Survey) Resume(boot uint64) {
	head := &s.window.journal.head
	head.Boot, head.Seq = max(boot, s.Boot), s.last
	if n := len(s.Records); n > 0 {
		head.Offset = s.Records[n-1].To
	}
}

// Close frees the survey's memory.
func (s *Survey) Close() { s.window.region.Unmap() }
