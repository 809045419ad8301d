package group

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator"
	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/group/consumer"
	"skerry/internal/coordinator/offsets"
	"skerry/storage"
)

// These limit what clients can make the coordinator hold. The limits on all groups together follow the memory limit.
const (
	maxGroups          = 20_000 // in memory
	maxIdleGroups      = 1_000_000
	maxMembers         = 2_000 // in a group, or group.max.size if that is lower
	maxPendingMembers  = 2_000 // in a group
	maxGroupBytes      = 4 << 20
	maxMembershipBytes = 16 << 20
	maxOffsetBytes     = 16 << 20
	maxCommitBytes     = 4 << 20 // the records of one request
)

// Idle groups may fill 1/diskShare of the disk. The share is small because storage keeps a second copy of their log.
const diskShare = 8

// A Coordinator serves the requests of all classic and consumer groups. Its errors are or wrap *kerr.Error values.
type Coordinator struct {
	shell   *coordinator.Shell
	store   *storage.Store
	topics  *catalog.Catalog
	log     *slog.Logger
	waiting waitingMembers
	expiry  *coordinator.Periodic

	// mu guards the fields below.
	mu            coordinator.Lock
	state         *state
	parked        parkedRequests
	deadlineTimer *time.Timer
	deadline      time.Time // what deadlineTimer is set to, or zero
	closed        bool
}

// Open recovers the groups and offsets that the store holds.
func Open(
	store *storage.Store, topics *catalog.Catalog, broker *settings.Broker, log *slog.Logger,
) (*Coordinator, error) {
	c := &Coordinator{
		shell: coordinator.NewShell(store, topics, topicname.Offsets, log),
		store: store, topics: topics, log: log,
		parked: parkedRequests{waiters: map[classic.Ticket]chan answer{}},
	}
	live := &liveTopics{Catalog: topics, deleting: map[[16]byte]bool{}}
	s := &state{
		shell: c.shell, store: store, topics: live, log: log, mu: &c.mu, settings: broker, reserved: map[string]bool{},
		idle: idleGroups{
			shell: c.shell, topics: live, maxWeight: store.Scale().Of(maxIdleGroups), maxLogBytes: math.MaxInt64,
		},
	}
	if total, _, err := store.Space(); err == nil {
		s.idle.maxLogBytes = total / diskShare
	}
	s.offsets = offsets.New(store.Scale().Of(maxOffsetBytes))
	s.classic = classic.New(s.classicConfig())
	s.consumer = consumer.New(s.consumerConfig())
	c.state = s
	if err := s.replay(); err != nil {
		return nil, err
	}
	topics.SetDeleter(c.deleteTopics)

	c.mu.Lock()
	now := time.Now()
	c.state.classic.Resume(now)
	c.state.consumer.Resume(now)
	c.expiry = c.shell.Every(broker.OffsetsRetentionCheckInterval, c.expire)
	c.deadlineTimer = time.AfterFunc(0, c.deadlinePassed)
	c.mu.Unlock()
	c.resumePaging()
	return c, nil
}

// Configure puts new settings into effect. Members keep their present deadlines.
func (c *Coordinator) Configure(broker *settings.Broker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expiry.SetInterval(broker.OffsetsRetentionCheckInterval)
	c.state.configure(broker)
}

// Ping returns once no request holds the coordinator.
func (c *Coordinator) Ping() { _, _ = c.locked(func(time.Time) error { return nil }) }

// OnSkip has report called when a stored record cannot be decoded. See coordinator.Shell.OnSkip.
func (c *Coordinator) OnSkip(report func(topic string)) { c.shell.OnSkip(report) }

// Prepare creates __consumer_offsets, unless it exists.
func (c *Coordinator) Prepare(ctx context.Context) error { return c.shell.Prepare(ctx) }

// Close stops the timers, and tells the members that are waiting to come back later.
func (c *Coordinator) Close() {
	defer c.shell.Close() // after the unlock, as expiry needs the lock to end
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.deadlineTimer.Stop()
	c.parked.closeAll()
}

// locked calls decide under the lock, and returns the commit that must be durable before a client may see the result.
func (c *Coordinator) locked(decide func(now time.Time) error) (storage.Seq, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, kerr.CoordinatorNotAvailable
	}
	now := time.Now()
	err := decide(now)
	c.handleDeadlines(now)
	return c.shell.Latest(), err
}

// duringWrite calls decide under the lock, even if a write is in progress. So decide may only extend sessions.
func (c *Coordinator) duringWrite(decide func(now time.Time) error) error {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	if c.closed {
		return kerr.CoordinatorNotAvailable
	}
	defer c.setDeadlineTimer()
	return decide(time.Now())
}

// durably calls decide under the lock, and returns once all that it saw or stored is durable.
func (c *Coordinator) durably(ctx context.Context, decide func(now time.Time) error) error {
	seq, err := c.locked(decide)
	return c.shell.Await(ctx, seq, err)
}

func newUUID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // version 4, variant 1
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
