package storage

// Slice returns the bytes from..to of the records, which must be whole
// batches. The result is valid until r is released, and is not released itself.
func (r Records) Slice(from, to int) Records {
	r.from, r.to = r.from+int64(from), r.from+int64(to)
	return r
}
