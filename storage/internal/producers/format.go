package producers

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A page is a row of producers, in varints. To keep those short, each is a difference from what is likely:
//
//	id, append time     from the previous producer's
//	epoch, coordinator's epoch
//	timestamp           from its append time
//	number of batches, and for each, the newest first:
//	  offset, timestamp from the batch before in the page, or for a timestamp the producer's
//	  last sequence     from one less than the newer batch's first
//	  first sequence    from its last

// version starts a table's encoding, after a zero. Version 1 starts with a count plus one instead.
const version = 2

var errBadPage = errors.New("a page of producers is malformed")

func newPage(entries []entry) Page {
	first := &entries[0]
	page := Page{First: first.id, earliest: first.AppendTime, latest: first.AppendTime, count: len(entries)}
	var scratch [2048]byte
	var id, appendTime, offset int64
	b := scratch[:0]
	for i := range entries {
		e := &entries[i]
		b = kbin.AppendVarlong(kbin.AppendVarlong(b, e.id-id), e.AppendTime-appendTime)
		b = kbin.AppendVarint(kbin.AppendVarint(b, int32(e.Epoch)), e.CoordinatorEpoch)
		b = kbin.AppendInt8(kbin.AppendVarlong(b, e.Timestamp-e.AppendTime), e.count)
		newer := Batch{Timestamp: e.Timestamp}
		for _, stored := range e.batches[:e.count] {
			b = kbin.AppendVarlong(kbin.AppendVarlong(b, stored.Offset-offset), stored.Timestamp-newer.Timestamp)
			b = kbin.AppendVarint(b, stored.LastSequence-(newer.Sequence-1))
			b = kbin.AppendVarint(b, stored.Sequence-stored.LastSequence)
			newer, offset = stored, stored.Offset
		}
		id, appendTime = e.id, e.AppendTime
		page.earliest, page.latest = min(page.earliest, appendTime), max(page.latest, appendTime)
	}
	page.Data = bytes.Clone(b)
	return page
}

// pageReader steps through a page.
type pageReader struct {
	entry
	source kbin.Reader
	offset int64
}

func readPage(data []byte) pageReader { return pageReader{source: kbin.Reader{Src: data}} }

func (r *pageReader) next() bool {
	in := &r.source
	if len(in.Src) == 0 {
		return false
	}
	r.id += in.Varlong()
	r.Producer = Producer{
		AppendTime: r.AppendTime + in.Varlong(), Epoch: int16(in.Varint()), CoordinatorEpoch: in.Varint(),
	}
	r.Timestamp, r.count = r.AppendTime+in.Varlong(), min(max(in.Int8(), 0), window)
	newer := Batch{Timestamp: r.Timestamp}
	for i := range r.count {
		r.offset += in.Varlong()
		stored := Batch{Offset: r.offset, Timestamp: newer.Timestamp + in.Varlong()}
		stored.LastSequence = newer.Sequence - 1 + in.Varint()
		stored.Sequence = stored.LastSequence + in.Varint()
		r.batches[i], newer = stored, stored
	}
	return in.Ok()
}

// AddPage adds a copy of a stored page to a table that has nothing unpacked. Pages must come in order.
func (t *Table) AddPage(data []byte) error {
	r := readPage(data)
	if !r.next() || len(t.pages) > 0 && r.id <= t.pages[len(t.pages)-1].First {
		return errBadPage
	}
	page := Page{First: r.id, Data: bytes.Clone(data), earliest: r.AppendTime, latest: r.AppendTime, count: 1}
	for last := r.id; r.next(); last, page.count = r.id, page.count+1 {
		if r.id <= last {
			return errBadPage
		}
		page.earliest, page.latest = min(page.earliest, r.AppendTime), max(page.latest, r.AppendTime)
	}
	if !r.source.Ok() {
		return errBadPage
	}
	t.pages, t.count, t.bytes = append(t.pages, page), t.count+page.count, t.bytes+pageOverhead+len(data)
	return nil
}

// AppendTo encodes the whole table. The bytes stay the same for as long as its producers do.
func (t *Table) AppendTo(b []byte) []byte {
	pages := t.Pages()
	b = kbin.AppendCompactArrayLen(append(b, 0, version), len(pages))
	for _, page := range pages {
		b = kbin.AppendCompactBytes(b, page.Data)
	}
	return b
}

// Decode is the inverse of AppendTo. It leaves r failed if the table is malformed.
func Decode(r *kbin.Reader) (t Table) {
	if len(r.Src) == 0 || r.Src[0] != 0 {
		return decodeVersion1(r)
	}
	sound := r.Int16() == version
	for range r.CompactArrayLen() {
		sound = sound && t.AddPage(r.CompactBytes()) == nil
	}
	if !sound {
		r.Span(len(r.Src) + 1) // Only a read past its end fails a reader.
	}
	return t
}

func decodeVersion1(r *kbin.Reader) (t Table) {
	for range r.CompactArrayLen() {
		p := t.unpack(r.Varlong())
		p.Epoch, p.CoordinatorEpoch, p.Timestamp, p.AppendTime = r.Int16(), r.Varint(), r.Varlong(), r.Varlong()
		p.count = min(max(r.Int8(), 0), window)
		for i := range p.count {
			p.batches[i] = Batch{
				Offset: r.Varlong(), Timestamp: r.Varlong(), Sequence: r.Varint(), LastSequence: r.Varint(),
			}
		}
		if len(t.unpacked) == pageProducers {
			t.Pack()
		}
	}
	t.Pack()
	return t
}
