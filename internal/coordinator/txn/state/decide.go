package state

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// A Flow is the transaction protocol that a request's version implies. Its
// value is Kafka's transaction.version.
type Flow int16

const (
	// Explicit clients add each partition to the transaction before they write to it, and keep their epoch.
	Explicit Flow = 0
	// Implicit clients (KIP-890) add a partition by writing to it, and get a new epoch for each transaction.
	Implicit Flow = 2
)

// lastEpoch is the highest that a client is given. The one above is kept for the markers that fence it.
const lastEpoch = math.MaxInt16 - 1

// A Claim is who a request says that it comes from.
type Claim struct {
	ID       string // the transactional id
	Producer Producer
	Flow     Flow
}

// A Step is what has to be stored, all or nothing. The zero Step stores nothing.
type Step struct {
	Record  *Record
	Markers Markers
	// Answer is the producer id and epoch that the client uses next, after Init or End.
	Answer Producer
}

// Markers describes the markers that end a transaction, one in each of its partitions.
type Markers struct {
	Partitions []Partition
	Producer   Producer
	Commit     bool
}

// Init starts a new incarnation of a transactional id, which aborts the open
// transaction and fences all earlier ones. A client that is recovering says who
// it was, and a new one claims to be NoProducer.
func (m *Machine) Init(now time.Time, from Claim, timeoutMillis int32) (step Step, err error) {
	r := m.records[from.ID]
	switch {
	case from.ID == "" || len(from.ID) > math.MaxInt16:
		return step, kerr.InvalidRequest
	case timeoutMillis <= 0 || int64(timeoutMillis) > m.config.MaxTimeout.Milliseconds():
		return step, kerr.InvalidTransactionTimeout
	case r == nil && m.ids+m.config.Elsewhere()+Weight(from.ID) > m.config.MaxIDs:
		return step, protocol.Errorf(kerr.PolicyViolation,
			"the broker has reached its limit of %d transactional ids: "+
				"reuse them, or lower transactional.id.expiration.ms",
			m.config.MaxIDs)
	}
	next := &Record{
		ID: from.ID, Previous: from.Producer, Phase: Empty, TimeoutMillis: timeoutMillis, StartedAt: -1,
		UpdatedAt: m.config.Stamp(now),
	}
	switch {
	case r == nil:
		next.Producer, next.Previous = Producer{ID: m.config.NewProducerID()}, NoProducer
	case from.Producer == NoProducer && r.Phase == Ongoing:
		// The abort takes an epoch of its own, which the fenced client could learn.
		step = m.end(now, r, false, Implicit)
		next.Producer = m.successor(step.Answer)
	case from.Producer == r.Producer && r.Phase == Ongoing:
		step = m.end(now, r, false, Implicit)
		next.Producer = step.Answer
	case from.Producer == NoProducer || from.Producer == r.Producer:
		next.Producer = m.successor(r.Producer)
	case from.Producer == r.Previous && r.Phase != Ongoing:
		next.Producer = r.Producer // a retry, or the first news of a timeout
	default:
		return step, kerr.ProducerFenced
	}
	step.Record, step.Answer = next, next.Producer
	return step, nil
}

func (m *Machine) successor(p Producer) Producer {
	if p.Epoch >= lastEpoch {
		return Producer{ID: m.config.NewProducerID()}
	}
	return Producer{ID: p.ID, Epoch: p.Epoch + 1}
}

// Identify returns the state of the client's transactional id, unless it is not that id's present producer.
func (m *Machine) Identify(from Claim) (*Record, error) {
	switch r := m.records[from.ID]; {
	case from.ID == "":
		return nil, kerr.InvalidRequest
	case r == nil || r.Producer.ID != from.Producer.ID:
		return nil, kerr.InvalidProducerIDMapping
	case r.Producer.Epoch != from.Producer.Epoch:
		return nil, kerr.ProducerFenced
	default:
		return r, nil
	}
}

// AddPartitions adds partitions to the client's transaction, and opens one if need be.
func (m *Machine) AddPartitions(now time.Time, from Claim, partitions []Partition) (Step, error) {
	r, err := m.Identify(from)
	if err != nil {
		return Step{}, err
	}
	all := slices.Concat(r.Partitions, partitions)
	slices.SortFunc(all, Partition.compare)
	all = slices.Compact(all)
	switch added := len(all) - len(r.Partitions); {
	case added == 0 && r.Phase == Ongoing:
		return Step{}, nil
	case r.Phase != Ongoing && m.openIDs+Weight(r.ID) > m.config.MaxOpenIDs:
		return Step{}, protocol.Errorf(kerr.PolicyViolation, "at most %d transactions may be open", m.config.MaxOpenIDs)
	case len(all) > m.config.MaxPartitions:
		return Step{}, protocol.Errorf(kerr.PolicyViolation, "a transaction may write to at most %d partitions",
			m.config.MaxPartitions)
	case m.openPartitions+added > m.config.MaxOpenPartitions:
		return Step{}, protocol.Errorf(kerr.PolicyViolation,
			"all open transactions together may write to at most %d partitions", m.config.MaxOpenPartitions)
	}
	if cap(all) > 2*len(all) {
		all = slices.Clone(all) // the limits count what is left without the repeats
	}
	next := *r
	next.Phase, next.Flow, next.Partitions, next.UpdatedAt = Ongoing, from.Flow, all, m.config.Stamp(now)
	if r.Phase != Ongoing {
		next.StartedAt = next.UpdatedAt
	}
	return Step{Record: &next}, nil
}

// End commits or aborts the client's transaction. A retry gets the first answer again.
func (m *Machine) End(now time.Time, from Claim, commit bool) (Step, error) {
	r, err := m.Identify(from)
	retry := from.Flow == Explicit // With one epoch for many transactions, a retry looks like a new request.
	if err != nil {
		if r = m.records[from.ID]; from.Flow == Explicit || r == nil || !r.justEnded(from.Producer) {
			return Step{}, err
		}
		retry = true
	}
	switch {
	case r.Phase == Ongoing:
		return m.end(now, r, commit, from.Flow), nil
	case retry && r.Phase == outcome(commit):
		return Step{Answer: r.Producer}, nil
	case !retry && !commit:
		// The client cannot know whether a write of its own is still on the way.
		return m.end(now, r, false, from.Flow), nil
	default:
		return Step{}, kerr.InvalidTxnState
	}
}

// justEnded reports whether the last transaction is over, and its end took p to the present epoch.
// Being one epoch behind is not enough: so is a producer that another has fenced.
func (r *Record) justEnded(p Producer) bool {
	return p == r.Previous && r.Flow == Implicit && (r.Phase == Committed || r.Phase == Aborted)
}

func (m *Machine) end(now time.Time, r *Record, commit bool, flow Flow) Step {
	next, marked := *r, r.Producer
	next.Phase, next.Flow, next.Partitions, next.UpdatedAt = outcome(commit), flow, nil, m.config.Stamp(now)
	if r.Phase != Ongoing {
		next.StartedAt = next.UpdatedAt
	}
	if flow == Implicit {
		marked.Epoch++
		next.Producer, next.Previous = m.successor(r.Producer), r.Producer
	}
	return Step{
		Record: &next, Markers: Markers{Partitions: r.Partitions, Producer: marked, Commit: commit},
		Answer: next.Producer,
	}
}

func outcome(commit bool) Phase {
	if commit {
		return Committed
	}
	return Aborted
}

// Abort ends an id's open transaction, if it has one, and fences its producer.
func (m *Machine) Abort(now time.Time, id string) Step {
	if r := m.records[id]; r != nil && r.Phase == Ongoing {
		return m.end(now, r, false, Implicit)
	}
	return Step{}
}

// Reassign is like Abort, for an id whose producer may have gone further than its record says. The producer might
// already have any higher epoch, so the id gets a new producer id.
func (m *Machine) Reassign(now time.Time, id string) Step {
	r := m.records[id]
	if r == nil {
		return Step{}
	}
	step := m.Abort(now, id)
	step.Record = &Record{
		ID: id, Producer: Producer{ID: m.config.NewProducerID()}, Previous: NoProducer,
		Phase: Empty, TimeoutMillis: r.TimeoutMillis, StartedAt: -1, UpdatedAt: m.config.Stamp(now),
	}
	return step
}

// TimeOut aborts an id's transaction if it is overdue.
func (m *Machine) TimeOut(now time.Time, id string) Step {
	if deadline, open := m.deadlines[id]; open && now.After(deadline) {
		return m.Abort(now, id)
	}
	return Step{}
}

// Expire forgets an id that has no open transaction, if its last change is stale.
func (m *Machine) Expire(id string, stale func(updatedAt int64) bool) Step {
	if r := m.records[id]; r != nil && r.Phase != Ongoing && stale(r.UpdatedAt) {
		return Step{Record: &Record{ID: id, Phase: Forgotten}}
	}
	return Step{}
}
