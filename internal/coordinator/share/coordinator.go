package share

import (
	"context"
	"log/slog"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator"
	"skerry/internal/coordinator/share/membership"
	"skerry/internal/coordinator/share/session"
	"skerry/protocol"
	"skerry/storage"
)

// Limits on what clients can make the coordinator hold. All but maxSpans follow the memory limit.
const (
	maxGroups            = 2_000 // not counting the packed ones
	maxQueues            = 20_000
	maxSessionPartitions = 200_000 // in all sessions
	// in all windows; past it, only empty ones take new records, and each holds fewCopies
	maxSpans = 100_000
)

// Names is the coordinator of the other kinds of group, whose ids a share group must not take.
type Names interface {
	// Reserve keeps an id from the others, unless one of them has it.
	Reserve(groupID string) (ok bool)
	Unreserve(groupID string)
	Has(groupID string) bool
}

// Options are a Coordinator's dependencies.
type Options struct {
	Store  *storage.Store
	Topics *catalog.Catalog
	Names  Names
	Log    *slog.Logger
	// Now times locks and back-offs, by its monotonic reading.
	Now func() time.Time
	// Deadlines is the Unix time in milliseconds by which delays and expiry go.
	Deadlines func() int64
	// Append adds a batch of dead letters for a topic to a change.
	Append AppendFunc
	// OnLost, if set, is told of records that were gone before a group had finished them. It must not block.
	OnLost func(group string, records int64)
}

// An AppendFunc adds a batch to a change, under the rules by which the broker writes to a topic.
type AppendFunc func(change *storage.Change, topic *catalog.Topic, partition int32, batch protocol.Batch) error

// A Partition is named as share requests name it.
type Partition struct {
	TopicID [16]byte
	Index   int32
}

// A Coordinator serves all share groups. Its errors are or wrap *kerr.Error values.
type Coordinator struct {
	shell  *coordinator.Shell
	store  *storage.Store
	topics *catalog.Catalog
	log    *slog.Logger
	now    func() time.Time
	env    *queueEnv

	// The catalog's hooks signal the background goroutine through these channels.
	topicsDeleted, topicsCreated chan struct{}

	mu       coordinator.Lock
	groups   registry
	members  *membership.Machine
	sessions session.Table[Partition]
}

// Open recovers the share groups that the store holds. It reads none of their partitions and indexes.
func Open(o Options) (*Coordinator, error) {
	c := &Coordinator{
		shell: coordinator.NewShell(o.Store, o.Topics, topicname.Share, o.Log),
		store: o.Store, topics: o.Topics, log: o.Log, now: o.Now,
		topicsDeleted: make(chan struct{}, 1), topicsCreated: make(chan struct{}, 1),
	}
	c.env = &queueEnv{
		shell: c.shell, store: o.Store, topics: o.Topics, now: o.Now, deadlines: o.Deadlines, onLost: o.OnLost,
		scheduler: scheduler{changed: make(chan struct{}, 1)}, loading: make(chan struct{}, 2), appendTo: o.Append,
	}
	c.members = membership.New(func(name string) (membership.Topic, bool) {
		if topic := c.topics.Topic(name); topic != nil {
			return membership.Topic{Name: topic.Name, ID: topic.ID, Partitions: int32(len(topic.Partitions))}, true
		}
		return membership.Topic{}, false
	})
	c.groups = registry{
		env: c.env, mu: &c.mu, names: o.Names, log: o.Log, members: c.members, sessions: &c.sessions,
		groups: map[string]map[Partition]*queue{}, readers: map[Partition][]*queue{},
		deletedTopics: map[deletedTopic]bool{}, infos: groupInfos{byID: map[string]groupInfo{}},
		skipped: map[string]bool{},
	}
	if err := c.groups.replay(); err != nil {
		return nil, err
	}
	c.topics.OnDelete(func() { notify(c.topicsDeleted) })
	c.topics.OnCreate(func() { notify(c.topicsCreated) })
	notify(c.topicsDeleted) // A crash may have left the queues of a deleted topic.
	c.shell.Go(c.work)
	c.shell.Every(agingInterval, c.age)
	return c, nil
}

// OnSkip has report called when a stored record cannot be decoded. See coordinator.Shell.OnSkip.
func (c *Coordinator) OnSkip(report func(topic string)) { c.shell.OnSkip(report) }

// Prepare creates __share_group_state, unless it exists.
func (c *Coordinator) Prepare(ctx context.Context) error { return c.shell.Prepare(ctx) }

// Close ends the background work. Requests must have ended.
func (c *Coordinator) Close() { c.shell.Close() }

// duringWrite calls decide under the lock, though a write may be in progress. It may not change groups or queues.
func (c *Coordinator) duringWrite(decide func(now time.Time) error) error {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.decideNow(decide)
}

// locked calls decide under the lock, after any write that is in progress.
func (c *Coordinator) locked(decide func(now time.Time) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.decideNow(decide)
}

func (c *Coordinator) decideNow(decide func(now time.Time) error) error {
	now := c.now()
	c.members.Expire(now)
	return decide(now)
}

// durably is locked, and returns once all that decide saw or stored is durable.
func (c *Coordinator) durably(ctx context.Context, decide func(now time.Time) error) error {
	err := c.locked(decide)
	return c.shell.Await(ctx, c.shell.Latest(), err)
}

// notify leaves a signal in a channel with room for one.
func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Ping returns once no request holds the coordinator.
func (c *Coordinator) Ping() {
	c.mu.Lock()
	defer c.mu.Unlock()
}
