package protocol

// A Cursor reads a batch's records one at a time, and can rest between them. So a large compressed
// batch is decompressed once, however slowly its records are used. It must be closed.
type Cursor struct {
	s       scanner
	headers []RecordHeader
}

// Cursor starts before the first record. The batch must stay unchanged until Close.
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
	r, whole = c.s.hold(&c.headers, maxBytes, maxBytes/headerBytes)
	return r, whole, c.s.in.Err() == nil
}

// NextGlance passes the next record as Glances would. It also returns the record if that is delayed and matches.
func (c *Cursor) NextGlance(filter HeaderFilter) (g Glance, r Record, ok bool) {
	s := &c.s
	if !s.next() {
		return g, r, false
	}
	r = s.record(s.holdKey())
	mayBeDelayed := s.size <= maxDelayedBytes && s.in.Fill(s.restSize())
	rest := s.in
	g = s.glance(r, &filter)
	if mayBeDelayed && g.DeliverAt != 0 && g.Matches && s.in.Err() == nil {
		s.in = rest // all of which is buffered, so it can be read again
		r.Value, c.headers, _ = s.holdRest(c.headers[:0], maxSelectedHeaders)
		r.Headers = c.headers
	}
	return g, r, s.in.Err() == nil
}

// Err is why the cursor stopped before the end.
func (c *Cursor) Err() error { return c.s.err() }

// Position is how many bytes of records it has read, once decompressed.
func (c *Cursor) Position() int64 { return c.s.in.Position() }

// Detach takes the cursor's decompressor out of the shared budget, so that nobody waits while it rests.
// The caller then has to bound how many such cursors there are.
func (c *Cursor) Detach() {
	if c.s.decoder != nil {
		c.s.decoder.Detach()
	}
}

// Close must be called once.
func (c *Cursor) Close() { c.s.close() }
