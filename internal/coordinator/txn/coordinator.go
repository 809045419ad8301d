package txn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/clip"
	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator"
	"skerry/internal/coordinator/caller"
	"skerry/internal/coordinator/offsets"
	"skerry/internal/coordinator/txn/state"
	"skerry/storage"
)

// These limit what clients can make the coordinator hold. They follow the memory limit.
const (
	maxIDs            = 1_000_000
	maxOpenIDs        = 30_000
	maxOpenPartitions = 200_000
)

// Groups is what transactions need of the group coordinator, which stores the offsets that they commit.
type Groups interface {
	Prepare(ctx context.Context) error
	Stage(from caller.Member, producerID int64, epoch int16, records []offsets.Record) (storage.Seq, error)
	EndTransaction(change *storage.Change, producerID int64, commit bool) (storage.Seq, error)
	IncompleteTransactions() (producerIDs []int64)
}

// A Coordinator serves all transactional ids. Its errors carry Kafka's codes.
type Coordinator struct {
	shell  *coordinator.Shell
	store  *storage.Store
	topics *catalog.Catalog
	groups Groups
	log    *slog.Logger

	settings         atomic.Pointer[settings.Broker]
	timeouts, expiry *coordinator.Periodic
	expiredTo        atomic.Int64 // the offset of the log up to which expiry has checked every id
	early            earlyExpiry  // used only by checkTimeouts

	ids *idLocks // An id's lock is taken before mu, and before the group coordinator's lock.

	mu      sync.Mutex // never held during a call that may wait
	machine *state.Machine
	// The offset of each id's latest record is in recent if the machine has the id, and otherwise in idle.
	recent map[string]int64
	idle   coordinator.Index
	end    int64 // the offset after the latest record that has been applied
}

// Open recovers the transactions that the store holds. Those that were open still are.
func Open(
	store *storage.Store, topics *catalog.Catalog, groups Groups, broker *settings.Broker, log *slog.Logger,
) (*Coordinator, error) {
	c := &Coordinator{
		shell: coordinator.NewShell(store, topics, topicname.Transactions, log),
		store: store, topics: topics, groups: groups, log: log, ids: newIDLocks(),
		recent: map[string]int64{},
	}
	c.machine = state.New(state.Config{
		MaxTimeout:        broker.TransactionMaxTimeout,
		MaxIDs:            store.Scale().Of(maxIDs),
		MaxOpenIDs:        store.Scale().Of(maxOpenIDs),
		Elsewhere:         func() int { return c.idle.Weight() },
		MaxPartitions:     store.MaxMarkers(), // a wider transaction would end beyond memory_limit
		MaxOpenPartitions: store.Scale().Of(maxOpenPartitions),
		NewProducerID:     store.NewProducerID,
		Stamp:             store.Clock().Stamp,
		Age:               func(stamp int64) int64 { return store.Clock().Read().Age(stamp) },
	})
	if err := c.replay(); err != nil {
		return nil, err
	}
	ctx := context.Background()
	if err := errors.Join(c.fenceIfDamaged(ctx), c.fenceAfterSkips(ctx), c.abortOwnerless(ctx)); err != nil {
		return nil, fmt.Errorf("abort the transactions that damage may have touched: %w", err)
	}
	c.settings.Store(broker)
	c.timeouts = c.shell.Every(broker.TransactionTimeoutCheckInterval, c.checkTimeouts)
	c.expiry = c.shell.Every(broker.TransactionalIDCheckInterval, c.expireUnused)
	return c, nil
}

// Configure puts new settings into effect.
func (c *Coordinator) Configure(broker *settings.Broker) {
	c.mu.Lock()
	c.machine.SetMaxTimeout(broker.TransactionMaxTimeout)
	c.mu.Unlock()
	c.settings.Store(broker)
	c.timeouts.SetInterval(broker.TransactionTimeoutCheckInterval)
	c.expiry.SetInterval(broker.TransactionalIDCheckInterval)
}

// OnSkip has report called when a stored record cannot be decoded. See coordinator.Shell.OnSkip.
func (c *Coordinator) OnSkip(report func(topic string)) { c.shell.OnSkip(report) }

// Prepare creates __transaction_state, unless it exists.
func (c *Coordinator) Prepare(ctx context.Context) error { return c.shell.Prepare(ctx) }

// Close stops timeouts and expiry.
func (c *Coordinator) Close() { c.shell.Close() }

// Init gives a transactional id's client its producer id and epoch, and fences all earlier ones.
func (c *Coordinator) Init(ctx context.Context, from state.Claim, timeoutMillis int32) (state.Producer, error) {
	if err := c.Prepare(ctx); err != nil {
		return state.NoProducer, err
	}
	return c.durably(ctx, from.ID, func(now time.Time) (state.Step, error) {
		return c.machine.Init(now, from, timeoutMillis)
	})
}

// AddPartitions adds partitions to the client's transaction.
func (c *Coordinator) AddPartitions(ctx context.Context, from state.Claim, partitions []state.Partition) error {
	_, err := c.durably(ctx, from.ID, func(now time.Time) (state.Step, error) {
		return c.machine.AddPartitions(now, from, partitions)
	})
	return err
}

// End commits or aborts the client's transaction, and returns who the client goes on as.
func (c *Coordinator) End(ctx context.Context, from state.Claim, commit bool) (state.Producer, error) {
	if c.fenceIfDamaged(ctx) != nil {
		return state.NoProducer, kerr.CoordinatorNotAvailable
	}
	return c.durably(ctx, from.ID, func(now time.Time) (state.Step, error) { return c.machine.End(now, from, commit) })
}

// A decision consults the machine. It is called with mu held.
type decision func(now time.Time) (state.Step, error)

// durably executes a decision under the id's lock, and returns once all that it saw or stored is durable.
func (c *Coordinator) durably(ctx context.Context, id string, decide decision) (state.Producer, error) {
	step, seq, err := c.lockAndExecute(id, decide)
	if err = c.shell.Await(ctx, seq, err); err != nil {
		return state.NoProducer, err
	}
	return step.Answer, nil
}

func (c *Coordinator) lockAndExecute(id string, decide decision) (state.Step, storage.Seq, error) {
	defer c.ids.lock(id).unlock()
	return c.execute(id, decide)
}

// execute makes a decision, stores its step and applies it. If storage refuses, nothing changes. It returns the
// commit that must be durable before a client may see the result. It needs the id's lock.
func (c *Coordinator) execute(id string, decide decision) (state.Step, storage.Seq, error) {
	if err := c.loadAndLock(id); err != nil {
		return state.Step{}, 0, err
	}
	now := time.Now()
	step, err := decide(now)
	seq := c.shell.Latest()
	c.mu.Unlock()
	if errors.Is(err, kerr.PolicyViolation) {
		c.shell.Warn("refused a transaction", "transactional_id", clip.Text(id), "err", err)
	}
	if err != nil || step.Record == nil {
		return step, seq, err
	}
	seq, offset, err := c.write(now, step)
	if err != nil {
		return state.Step{}, 0, c.shell.Unavailable(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apply(now, step.Record, offset)
	return step, seq, nil
}

// Ping returns once no request holds the coordinator.
func (c *Coordinator) Ping() {
	c.mu.Lock()
	defer c.mu.Unlock()
}

// Usage returns what counts against the limit on transactional ids.
func (c *Coordinator) Usage() []memory.Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	recent, _ := c.machine.Held()
	return []memory.Usage{
		{Kind: memory.TransactionalIDs, Held: recent + c.idle.Weight(), Limit: c.store.Scale().Of(maxIDs)},
	}
}
