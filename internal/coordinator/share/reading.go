package share

import (
	"errors"
	"slices"
	"sync"

	"skerry/internal/base/clock"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// errNotYet means that records are on their way from the bucket.
var errNotYet = errors.New("the records are not here yet")

// A reading walks the headers of some batches in a log, and loads only those that it is asked to.
type reading struct {
	storage.ReadResult
	at      int
	headers [4 << 10]byte // the bytes from..to, so that small batches share a read
	from    int
	to      int
}

// A located batch is the bytes from..to of its reading.
type located struct {
	from, to    int
	first, last int64
	scheduled   bool
	void        bool // it holds nothing for a consumer
	lost        bool // it stands for records that damage has cost
}

// read begins a reading, whose records must be released. It has at least one batch, or is at the log's end.
func read(log *storage.Log, offset int64, maxBytes int, committed bool) (r *reading, err error) {
	r = new(reading)
	if committed {
		r.ReadResult, err = log.ReadCommitted(offset, maxBytes, true)
	} else {
		r.ReadResult, err = log.Read(offset, maxBytes, true)
	}
	if err == nil && r.Pending {
		err = errNotYet
	}
	return r, err
}

func (r *reading) more() bool { return r.at < r.Records.Len() }

func (r *reading) next() (located, error) {
	if r.at+protocol.BatchHeaderSize > r.to {
		r.from, r.to = r.at, min(r.at+len(r.headers), r.Records.Len())
		if err := r.Records.ReadAt(r.headers[:r.to-r.from], r.from); err != nil {
			return located{}, err
		}
	}
	header := protocol.Batch(r.headers[r.at-r.from : r.to-r.from])
	if len(header) < protocol.BatchHeaderSize || header.Size() < protocol.BatchHeaderSize || header.Size() > r.Records.Len()-r.at {
		return located{}, errors.New("a batch of the log is damaged")
	}
	b := located{
		from: r.at, to: r.at + header.Size(), first: header.BaseOffset(), last: header.LastOffset(),
		scheduled: header.IsScheduled(), void: r.isAborted(header) || header.IsControl() || header.Count() == 0,
		lost: header.IsGap(),
	}
	r.at = b.to
	return b, nil
}

// isAborted must see every batch in order, as a marker ends its transaction's entry.
func (r *reading) isAborted(header protocol.Batch) bool {
	if !header.IsTransactional() {
		return false
	}
	i := slices.IndexFunc(r.Aborted, func(a protocol.AbortedTransaction) bool {
		return a.ProducerID == header.ProducerID() && a.FirstOffset <= header.BaseOffset()
	})
	if i >= 0 && header.IsControl() {
		r.Aborted = slices.Delete(r.Aborted, i, i+1)
	}
	return i >= 0
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// load calls use with a whole batch, which is valid during the call.
func (env *queueEnv) load(r *reading, b located, use func(protocol.Batch) error) error {
	if b.from >= r.from && b.to <= r.to {
		return use(r.headers[b.from-r.from : b.to-r.from])
	}
	env.loading <- struct{}{}
	defer func() { <-env.loading }()
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], b.to-b.from)[:b.to-b.from]
	if err := r.Records.ReadAt(*buffer, b.from); err != nil {
		return err
	}
	return use(*buffer)
}

// verdictOn judges a record that is not delayed, or has come due.
func verdictOn(g protocol.Summary, now int64) window.Verdict {
	switch {
	case !g.Matches:
		return window.Unwanted
	case g.ExpiresAt != 0 && g.ExpiresAt <= now && clock.IsSet(g.ExpiresAt) == clock.IsSet(now):
		// Once the clock has been set, an expiry from before then says nothing.
		return window.Outdated
	}
	return window.Deliver
}

// stretches has a verdict for each of a run of offsets.
type stretches struct {
	all  []window.Stretch
	next int64
}

// extend gives a verdict to the offsets from next to last.
func (s *stretches) extend(last int64, verdict window.Verdict) {
	switch n := len(s.all); {
	case last < s.next:
		return
	case n > 0 && s.all[n-1].Verdict == verdict:
		s.all[n-1].Last = last
	default:
		s.all = append(s.all, window.Stretch{First: s.next, Last: last, Verdict: verdict})
	}
	s.next = last + 1
}

// maxStretches bounds the verdicts on one batch. The rest of it is judged by a later fetch.
const maxStretches = 32 << 10

// judge covers the offsets from one on to the end of a batch. It opens the batch only if it must.
func (env *queueEnv) judge(r *reading, b located, from int64, group *settings.Group) (all []window.Stretch, whole bool, err error) {
	s := stretches{next: from}
	s.extend(b.first-1, window.Skip)
	switch {
	case b.lost:
		s.extend(b.last, window.Damaged)
	case b.void:
	case !b.scheduled && group.Filter.Key == "":
		s.extend(b.last, window.Deliver)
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
				return len(s.all) < maxStretches
			})
		})
	}
	if whole = len(s.all) < maxStretches; whole {
		s.extend(b.last, window.Skip)
	}
	return s.all, whole, err
}
