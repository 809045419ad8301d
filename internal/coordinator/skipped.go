package coordinator

import "sync"

// skippedRecords remembers how far into the topic records have been skipped.
type skippedRecords struct {
	mu     sync.Mutex
	end    int64 // the offset after the last one
	report func(topic string)
}

// Skip logs and reports that the record at an offset cannot be decoded.
func (s *Shell) Skip(offset int64, why error) {
	s.Warn("skipped a record in "+s.topic, "offset", offset, "err", why)
	s.skipped.mu.Lock()
	defer s.skipped.mu.Unlock()
	if offset < s.skipped.end {
		return // Periodic scans meet the same record again, which is no new loss.
	}
	s.skipped.end = offset + 1
	if s.skipped.report != nil {
		s.skipped.report(s.topic)
	}
}

// SkippedEnd returns the offset after the last record that has been skipped, or 0 if none has.
func (s *Shell) SkippedEnd() int64 {
	s.skipped.mu.Lock()
	defer s.skipped.mu.Unlock()
	return s.skipped.end
}

// OnSkip has report called when a record is skipped, and at once if start-up has skipped any. Report must not block.
func (s *Shell) OnSkip(report func(topic string)) {
	s.skipped.mu.Lock()
	defer s.skipped.mu.Unlock()
	s.skipped.report = report
	if s.skipped.end > 0 {
		report(s.topic)
	}
}
