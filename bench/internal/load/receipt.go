package load

import "time"

// Receipt is what a broker acknowledged during one run of a Generator.
type Receipt struct {
	Topic    Topic
	Elapsed  time.Duration // from the first request to the last reply
	Requests int64
	Records  int64
	Bytes    int64 // of record batches

	spans []span // by partition
	// transactional spans include the commit markers, and are read back with read_committed.
	transactional bool
}

// A span summarizes consecutive batches of one partition in constant space, whatever order they are added in.
type span struct {
	first       int64
	records     int64
	fingerprint uint64
}

func (s *span) add(offset, records int64, checksum uint32) {
	if s.records == 0 || offset < s.first {
		s.first = offset
	}
	s.records += records
	// Mixing before the sum ties each checksum to its offset.
	const odd = 0x9e3779b97f4a7c15
	x := (uint64(offset)<<32 | uint64(checksum)) * odd
	s.fingerprint += (x ^ x>>32) * odd
}

func (s *span) end() int64 { return s.first + s.records }
