package monitor

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/broker"
	"skerry/internal/health"
	"skerry/internal/health/doctor"
)

const (
	// A survey reads the disk and takes the coordinator's lock. If either is stuck, a report omits the survey.
	surveyTimeout = 3 * time.Second
	// A survey that took more than quickSurvey is reused for surveyReuseFactor times as long,
	// which bounds its share of a CPU.
	quickSurvey, surveyReuseFactor = 5 * time.Millisecond, 20
)

// surveyor looks at every topic and group, but only when somebody asks.
type surveyor struct {
	state     *broker.State
	snapshots atomic.Pointer[snapshotPair]
	unread    atomic.Pointer[unreadCache]
	running   sync.WaitGroup

	mu      sync.Mutex
	current *survey
	closed  bool
}

type survey struct {
	done chan struct{}
	health.Survey
	expires time.Time
}

func (s *survey) expired() bool {
	select {
	case <-s.done:
		return !time.Now().Before(s.expires)
	default:
		return false
	}
}

func (s *surveyor) init(state *broker.State) {
	s.state = state
	first := s.snapshotEnds(state.Store.Status().BytesAppended)
	s.snapshots.Store(&snapshotPair{first, first})
	s.unread.Store(new(unreadCache))
}

func (s *surveyor) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.running.Wait()
}

// tick takes a new snapshot of the end offsets when one is due, and frees a survey that will not be used again.
func (s *surveyor) tick(appended uint64) {
	if newer := s.snapshots.Load().newer; time.Since(newer.at) >= snapshotInterval {
		next := newer
		next.at = time.Now()
		if appended != newer.appended {
			next = s.snapshotEnds(appended)
		}
		s.snapshots.Store(&snapshotPair{newer, next})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && s.current.expired() {
		s.current = nil
	}
}

// Survey returns every topic and group, or nil if that takes too long. The result is shared: do not change it.
func (m *Monitor) Survey() *health.Survey {
	current := m.surveyor.begin()
	if current == nil {
		return nil
	}
	select {
	case <-current.done:
		return &current.Survey
	case <-time.After(surveyTimeout):
		return nil
	}
}

// begin starts a survey, unless one is under way or still good.
func (s *surveyor) begin() *survey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && (s.current == nil || s.current.expired()) {
		next := &survey{done: make(chan struct{})}
		s.current = next
		s.running.Go(func() { s.take(next) })
	}
	return s.current
}

func (s *surveyor) take(into *survey) {
	defer close(into.done)
	began := time.Now()
	since := s.snapshots.Load().older
	topics := s.state.Catalog.Topics()
	into.Topics = make([]health.Topic, len(topics))
	for i, t := range topics {
		into.Topics[i] = since.describe(t, nil)
	}

	lags := s.newLags()
	names := s.state.Groups.Names()
	into.Groups = make([]health.Group, 0, len(names))
	for _, name := range names {
		if g, found := lags.describe(name, nil); found {
			into.Groups = append(into.Groups, g)
		}
	}
	s.unread.Store(&lags.found)
	slices.SortFunc(into.Groups, health.WorseFirst)
	into.Queues = surveyQueues(s.state)
	if took := time.Since(began); took > quickSurvey {
		into.expires = time.Now().Add(min(took*surveyReuseFactor, 2*doctor.Interval))
	}
}
