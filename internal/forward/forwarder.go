package forward

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"skerry/internal/base/uplink"
	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/forward/filter"
	"skerry/internal/forward/hint"
	"skerry/internal/forward/localstore"
	"skerry/internal/forward/position"
	"skerry/internal/forward/setaside"
	"skerry/internal/forward/upstream"
	"skerry/internal/health"
	"skerry/internal/health/loss"
	"skerry/protocol"
	"skerry/storage"
)

// Options are what a Forwarder works with.
type Options struct {
	Site    string
	Store   *storage.Store
	Catalog *catalog.Catalog
	Losses  *loss.Ledger
	Uplink  *uplink.Limiter
	Log     *slog.Logger
	// Append writes to a topic as the broker, and returns the commit to wait for.
	Append func(topic *catalog.Topic, partition int32, batch protocol.Batch) (storage.Seq, error)
	// Report returns nil while the broker starts.
	Report func() *health.Report
}

// A Forwarder runs the routes of a broker. It is safe for concurrent use.
type Forwarder struct {
	Options
	local    localstore.Table
	history  *position.History
	saveDue  chan struct{}
	withheld filter.Withheld
	refused  *setaside.Store

	largestBatch int // the size of the largest batch that the broker accepts

	routes  atomic.Pointer[[]*route] // the most urgent first
	orphans *hint.Orphans

	saving      sync.Mutex
	configuring sync.Mutex
	stop        func()
	resending   sync.Mutex
}

// Open returns a Forwarder with no routes. It and the first Configure must come before the broker takes any record.
func Open(options Options) (*Forwarder, error) {
	notes, err := localstore.Open(options.Catalog)
	if err != nil {
		return nil, err
	}
	f := &Forwarder{Options: options, local: notes, saveDue: make(chan struct{}, 1), stop: func() {}}
	f.largestBatch = int(options.Store.Scale().LargestBatch())
	f.routes.Store(new([]*route))
	f.orphans = hint.NewOrphans(notes, f.Store, f.Log)
	f.refused = &setaside.Store{Catalog: f.Catalog, Store: f.Store, Write: f.Append, MaxBytes: f.maxCopyBytes()}
	f.history = position.OpenHistory(notes, hint.Incarnations(notes))
	return f, nil
}

// Configure replaces the routes. When it returns, what they have yet to send
// is held against retention. It does not wait for the network.
func (f *Forwarder) Configure(sections []config.Forward) {
	f.configuring.Lock()
	defer f.configuring.Unlock()
	f.stop()
	var routes []*route
	urgentFirst := func(a, b config.Forward) int { return cmp.Compare(b.Priority, a.Priority) }
	for _, section := range slices.SortedStableFunc(slices.Values(sections), urgentFirst) {
		routes = append(routes, f.newRoute(section, slices.Clip(routes)))
	}
	formerBrokers := hint.Brokers(f.local)
	for _, r := range routes {
		r.all, r.formerBrokers = routes, formerBrokers
	}
	f.stop = f.start(routes)
	// The old holds are released only now, so that no record is ever without a hold.
	for _, r := range f.currentRoutes() {
		r.releaseAll()
	}
	f.routes.Store(&routes)
}

func (f *Forwarder) start(routes []*route) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var unfollow []func()
	for _, r := range routes {
		unfollow = append(unfollow, f.Catalog.Follow(r.followTopic))
	}
	// The previous incarnation's id may be overwritten only now that the routes' lineages have it.
	f.history.SetForwarding(len(routes) > 0)
	f.saveHistory(context.Background())
	f.saveLocalState(routes)
	for i, r := range routes {
		running.Go(func() {
			defer unfollow[i]()
			r.run(ctx)
		})
		if r.ReportStatus && r.CheckLogin() == nil {
			running.Go(func() { r.reportStatus(ctx) })
		}
	}
	running.Go(func() { f.savePeriodically(ctx, routes) })
	return func() {
		cancel()
		running.Wait()
		f.saveLocalState(routes)
	}
}

// Close stops the routes. Their holds stay, since retention runs until the store closes.
func (f *Forwarder) Close() {
	f.configuring.Lock()
	defer f.configuring.Unlock()
	f.stop()
	f.stop = func() {}
}

// maxRecordBytes is the size of the largest record that is forwarded. It stays within what the client can send.
func (f *Forwarder) maxRecordBytes() int {
	return min(max(f.largestBatch, leastRecordLimit), upstream.MaxWireBytes/2)
}

// maxCopyBytes bounds the memory for reading one record of the refused topic.
func (f *Forwarder) maxCopyBytes() int { return min(f.maxRecordBytes(), upstream.MaxWireBytes/8) * 8 }

// HasRoutes reports whether there is any section.
func (f *Forwarder) HasRoutes() bool { return len(f.currentRoutes()) > 0 }

func (f *Forwarder) currentRoutes() []*route { return *f.routes.Load() }
