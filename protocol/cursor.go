package protocol

// A Cursor reads a batch's records one at a time, and the caller may pause between them. So a large compressed batch is
// decompressed only once, however slowly its records are used. A Cursor must be closed.
type Cursor struct {
	s       scanner
	headers []RecordHeader
}

// Cursor returns a cursor before the first record. The batch must stay unchanged until Close.
func (b Batch) Cursor() (*Cursor, error) {
	c := new(Cursor)
	if err := c.s.open(b); err != nil {
		return nil, err
	}
	return c, nil
}

// Next returns the next record as RecordsWithin would, valid until the next call.
// At the end, or after an error, ok is false.
func (c *Cursor) Next(maxBytes int) (r Record, whole, ok bool) {
	if !c.s.next() {
		return r, false, false
	}
	r, whole = c.s.readRecord(&c.headers, maxBytes, maxBytes/headerBytes)
	return r, whole, c.s.in.Err() == nil
}

// NextSummary returns the summary of the next record. It also returns the whole record if the record is delayed and
// matches the filter.
func (c *Cursor) NextSummary(filter HeaderFilter) (sum Summary, r Record, ok bool) {
	s := &c.s
	if !s.next() {
		return sum, r, false
	}
	r = s.record(s.readKey())
	mayBeDelayed := s.size <= maxDelayedBytes && s.in.Fill(s.restSize())
	rest := s.in
	sum = s.summarize(r, &filter)
	if mayBeDelayed && sum.DeliverAt != 0 && sum.Matches && s.in.Err() == nil {
		s.in = rest // all of which is buffered, so it can be read again
		r.Value, c.headers, _ = s.readRest(c.headers[:0], maxSelectedHeaders)
		r.Headers = c.headers
	}
	return sum, r, s.in.Err() == nil
}

// Err returns the error that stopped the cursor before the end, or nil.
func (c *Cursor) Err() error { return c.s.err() }

// Position returns how many bytes of records the cursor has read, after decompression.
func (c *Cursor) Position() int64 { return c.s.in.Position() }

// Detach takes the cursor's decompressor out of the shared budget, so that a paused cursor blocks nobody. The caller
// must then bound the number of detached cursors.
func (c *Cursor) Detach() {
	if c.s.decoder != nil {
		c.s.decoder.Detach()
	}
}

// Close releases the decompressor. It must be called exactly once.
func (c *Cursor) Close() { c.s.close() }
