package share

import (
	"errors"
	"slices"
	"sync"

	"skerry/internal/base/clock"
	"skerry/internal/broker/committed"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// errPending means that records are on their way from the bucket.
var errPending = errors.New("the records are not here yet")

// read returns at least one batch, unless the offset is the log's end. The result's records must be released.
func read(log *storage.Log, offset int64, maxBytes int, onlyCommitted bool) (*committed.Reader, error) {
	readLog := log.Read
	if onlyCommitted {
		readLog = log.ReadCommitted
	}
	r, err := committed.NewReader(readLog(offset, maxBytes, true))
	if err == nil && r.Pending {
		err = errPending
	}
	return r, err
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// load calls use with a whole batch, which is valid during the call.
func (env *queueEnv) load(r *committed.Reader, b committed.Batch, use func(protocol.Batch) error) error {
	if batch := r.Loaded(b); batch != nil {
		return use(batch)
	}
	env.loading <- struct{}{}
	defer func() { <-env.loading }()
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], b.To-b.From)[:b.To-b.From]
	if err := r.Records.ReadAt(*buffer, b.From); err != nil {
		return err
	}
	return use(*buffer)
}

// verdictOn classifies a record that is not delayed, or has come due.
func verdictOn(g protocol.Summary, now int64) window.Verdict {
	switch {
	case !g.Matches:
		return window.FilteredOut
	case g.ExpiresAt != 0 && g.ExpiresAt <= now && clock.IsSet(g.ExpiresAt) == clock.IsSet(now):
		// Once the clock has been set, an expiry from before then says nothing.
		return window.PastExpiry
	}
	return window.Deliver
}

// ranges has a verdict for each of some consecutive offsets.
type ranges struct {
	all  []window.Range
	next int64
}

// extend gives a verdict to the offsets from next to last.
func (s *ranges) extend(last int64, verdict window.Verdict) {
	switch n := len(s.all); {
	case last < s.next:
		return
	case n > 0 && s.all[n-1].Verdict == verdict:
		s.all[n-1].Last = last
	default:
		s.all = append(s.all, window.Range{First: s.next, Last: last, Verdict: verdict})
	}
	s.next = last + 1
}

// maxRanges bounds the verdicts on one batch. The rest of it is classified by a later fetch.
const maxRanges = 32 << 10

// classify returns the verdicts on the offsets from from to the end of a batch. It loads the batch only if the header
// is not enough.
func (env *queueEnv) classify(
	r *committed.Reader, b committed.Batch, from int64, group *settings.Group,
) (all []window.Range, whole bool, err error) {
	s := ranges{next: from}
	s.extend(b.First-1, window.Skip)
	switch {
	case b.Lost:
		s.extend(b.Last, window.Damaged)
	case b.Skip:
	case !b.Scheduled && group.Filter.Key == "":
		s.extend(b.Last, window.Deliver)
	default:
		now := env.deadlines()
		err = env.load(r, b, func(batch protocol.Batch) error {
			return batch.Summaries(group.Filter, func(g protocol.Summary) bool {
				s.extend(g.Offset-1, window.Skip)
				if g.DeliverAt != 0 {
					s.extend(g.Offset, window.Delayed)
				} else {
					s.extend(g.Offset, verdictOn(g, now))
				}
				return len(s.all) < maxRanges
			})
		})
	}
	if whole = len(s.all) < maxRanges; whole {
		s.extend(b.Last, window.Skip)
	}
	return s.all, whole, err
}
