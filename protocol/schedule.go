package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"skerry/internal/base/units"
)

// The headers that tell a share group when to deliver a record.
const (
	deliverAtHeader = "skerry-deliver-at"
	delayHeader     = "skerry-delay"
	expiresAtHeader = "skerry-expires-at"
	ttlHeader       = "skerry-ttl"
)

const (
	// scheduledFlag marks a batch that has a delayed or expiring record, so that share groups need not open other
	// batches. It is a bit in the high byte of the attributes, which Kafka leaves unused and clients ignore.
	scheduledFlag = 0x40

	maxScheduleBytes = 64
	// maxDelayedBytes limits a delayed record once decompressed, as it is copied whole.
	maxDelayedBytes = 1 << 20
)

// IsScheduled reports whether a record of the batch may have a delay or an expiry. Admit sets it.
func (b Batch) IsScheduled() bool { return b[attributesAt]&scheduledFlag != 0 }

// A Summary is what a share group needs to know of a record.
type Summary struct {
	Offset int64
	// DeliverAt and ExpiresAt are Unix milliseconds, or 0 for none.
	DeliverAt, ExpiresAt int64
	// Matches means that the record passes the HeaderFilter.
	Matches bool
}

// A HeaderFilter passes the records that have a header with one of the values. The zero value passes all.
type HeaderFilter struct {
	Key    string
	Values []string
}

var noFilter HeaderFilter

// Summaries calls yield for each record until it returns false, in bounded memory.
func (b Batch) Summaries(filter HeaderFilter, yield func(Summary) bool) error {
	return b.scan(func(s *scanner) bool {
		s.skipKey()
		summary := s.summarize(s.record(nil), &filter)
		return s.in.Err() == nil && yield(summary)
	})
}

// summarize consumes the rest of a stored record, and returns the record's summary.
func (s *scanner) summarize(record Record, filter *HeaderFilter) Summary {
	summary, err := s.summarizeRest(record.Timestamp, filter)
	summary.Offset = record.Offset
	if err != nil || !s.batch.IsScheduled() {
		summary.DeliverAt, summary.ExpiresAt = 0, 0 // Admit did not check these headers.
	}
	return summary
}

// summarizeRest is like skipRest, but also reads the headers. The error names a header that cannot be parsed.
func (s *scanner) summarizeRest(timestamp int64, filter *HeaderFilter) (summary Summary, malformed error) {
	summary.Matches = filter.Key == ""
	s.in.Skip(max(s.valueLength, 0))
	headers := s.nonNull()
	for n := headers; n > 0 && s.in.Err() == nil; n-- {
		var name string
		var filtered bool
		if length := s.nonNull(); length <= max(len(deliverAtHeader), len(filter.Key)) {
			key := s.in.Take(length)
			name, filtered = scheduleHeader(key), !summary.Matches && string(key) == filter.Key
		} else {
			s.in.Skip(length)
		}
		length := s.length()
		filtered = filtered && slices.ContainsFunc(filter.Values, func(v string) bool { return len(v) == length })
		var value []byte
		if filtered || name != "" && length <= maxScheduleBytes {
			value = s.take(length)
		} else {
			s.in.Skip(max(length, 0))
		}
		summary.Matches = summary.Matches || filtered && slices.Contains(filter.Values, string(value))
		if name != "" && malformed == nil {
			malformed = summary.schedule(name, value, timestamp)
		}
	}
	s.checkEnd()
	if malformed == nil && summary.DeliverAt != 0 && (s.size > maxDelayedBytes || headers > maxSelectedHeaders) {
		malformed = fmt.Errorf("a %s or %s header, and is too large to delay: the limits are %d bytes and %d headers",
			delayHeader, deliverAtHeader, maxDelayedBytes, maxSelectedHeaders)
	}
	return summary, malformed
}

// scheduleHeader returns the key as a constant string if it names a scheduling header, and otherwise "".
func scheduleHeader(key []byte) string {
	for _, name := range [...]string{deliverAtHeader, delayHeader, expiresAtHeader, ttlHeader} {
		if string(key) == name {
			return name
		}
	}
	return ""
}

// schedule applies one header. If a record has several, the latest delivery and the earliest expiry win.
func (sum *Summary) schedule(name string, value []byte, timestamp int64) (err error) {
	var at int64
	text := strings.TrimSpace(string(value))
	switch {
	case value == nil:
		err = fmt.Errorf("its value is null, or longer than %d bytes", maxScheduleBytes)
	case name == delayHeader || name == ttlHeader:
		at, err = afterDuration(timestamp, text)
	default:
		at, err = parseInstant(text)
	}
	at = max(at, 1)
	switch {
	case err != nil:
		return fmt.Errorf("a %s header that cannot be used: %w", name, err)
	case name == delayHeader || name == deliverAtHeader:
		sum.DeliverAt = max(sum.DeliverAt, at)
	case sum.ExpiresAt == 0 || at < sum.ExpiresAt:
		sum.ExpiresAt = at
	}
	return nil
}

func afterDuration(timestamp int64, text string) (int64, error) {
	if timestamp < 0 {
		return 0, errors.New("the record has no timestamp to count from")
	}
	duration, err := units.ParseDuration(text)
	return max(timestamp, timestamp+duration.Milliseconds()), err
}

func parseInstant(text string) (int64, error) {
	const firstTenDigits, firstElevenDigits = 1e9, 1e10
	if millis, err := strconv.ParseUint(text, 10, 63); err == nil {
		if millis >= firstTenDigits && millis < firstElevenDigits {
			return 0, fmt.Errorf("%s looks like Unix seconds, and must be milliseconds", text)
		}
		return int64(millis), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return 0, fmt.Errorf("%q is neither Unix milliseconds nor an RFC 3339 time such as 2030-01-02T15:04:05Z", text)
	}
	return at.UnixMilli(), nil
}
