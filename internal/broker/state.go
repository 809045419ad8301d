package broker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/auth/audit"
	"skerry/internal/auth/quota"
	"skerry/internal/auth/sasl"
	"skerry/internal/auth/users"
	"skerry/internal/catalog"
	"skerry/internal/catalog/retention"
	"skerry/internal/catalog/settings"
	"skerry/internal/config"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/share"
	"skerry/internal/coordinator/txn"
	"skerry/internal/forward"
	"skerry/internal/health"
	"skerry/internal/health/loss"
	"skerry/internal/health/refusals"
	"skerry/storage"
	"skerry/tiering"
)

// State is everything that the leader reads from the store and keeps in memory.
type State struct {
	// These belong to the Node.
	Store    *storage.Store
	Logins   *audit.Logins
	Refusals *refusals.Tracker
	DataDir  string
	Log      *slog.Logger

	Catalog      *catalog.Catalog
	Retention    *retention.Guard
	Losses       *loss.Ledger
	Tier         *tiering.Tier // nil without [tiering]
	Forwarder    *forward.Forwarder
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Shares       *share.Coordinator
	Quotas       *quota.Quotas
	ACLs         *authorizer.Authorizer // has the ACLs even while they are off
	Authorizer   *authorizer.Authorizer // the same as ACLs, but nil while ACLs are off
	Users        *users.Registry
	Verifier     *sasl.Verifier
	// LastUpload is set if the box once had a bucket, and has none now. It is a stamp of the store's clock.
	LastUpload *int64

	node     *Node
	options  Options
	declared declaredTopics
	forwards []config.Forward // the sections in effect
	closers  []func()         // in the order of opening
}

// Options are what a State needs besides its Node.
type Options struct {
	// Config is the latest configuration. Keys that only a restart changes are taken from the Node's instead.
	Config *config.Config
	// Report returns the health report that forwarding sends upstream, or nil while there is none.
	Report func() *health.Report
	// Restoring opens only what a restore needs. Nothing is forwarded, nobody can log in, and retention stays paused.
	Restoring bool
}

// OpenState reads the broker's state from the store. Uploads wait for [State.StartUploads].
// After a failure retention stays paused, since some of the holds on records may be missing.
func (n *Node) OpenState(options Options) (*State, error) {
	s := &State{
		Store: n.Store, Logins: n.meters.logins, Refusals: n.meters.refusals,
		DataDir: n.Config.DataDir, Log: n.Log, node: n, options: options,
	}
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	if !options.Restoring {
		n.resumeRetention()
		n.resumeRetention = nil
	}
	return s, nil
}

// open has the order of opening. Each step registers how it is undone, so Close is this list from the bottom up.
func (s *State) open() error {
	for _, step := range []func() error{
		s.openCatalog,
		s.attachTier,
		s.openForwarder,
		func() error { return s.Store.FinishConfiguring(context.Background()) },
		s.declareTopics,
		s.openCoordinators,
		s.openQuotas,
		s.openACLs,
	} {
		if err := step(); err != nil {
			return s.node.dir.WrapError(err)
		}
	}
	if s.options.Restoring {
		return nil
	}
	if problem := s.SizeProblem(); problem != "" {
		s.Log.Error("the largest batches will be refused", "reason", problem)
	}
	return s.openUsers()
}

// Close stops every part, and leaves the store open with retention paused. Call it once, when no door uses the State.
func (s *State) Close() {
	if s.node.resumeRetention == nil {
		s.node.resumeRetention = s.Store.PauseRetention()
	}
	if s.Tier != nil {
		s.node.StopRemoteReads() // No part may wait for a slow link while it closes.
		defer s.Tier.Close()     // The tier closes last, so that its last upload has what the other parts wrote.
	}
	for _, closePart := range slices.Backward(s.closers) {
		closePart()
	}
	s.Store.ReleaseHolds() // the next State may not have the same routes and share groups
	s.node.state.Store(nil)
}

func (s *State) onClose(closePart func()) { s.closers = append(s.closers, closePart) }

// openCatalog also opens the two small parts that keep their records in the catalog's log.
func (s *State) openCatalog() (err error) {
	if s.Catalog, err = catalog.Open(s.Store, s.options.Config.Kafka.WithIDOf(s.node.Config.Kafka), s.Log); err != nil {
		return err
	}
	if s.Store.Ledger().CatalogInDoubt {
		s.Log.Error("changes to topics, settings, users and ACLs may have been lost to damage, " +
			"so retention and compaction are paused: see `skerry doctor`")
	}
	if s.Retention, err = retention.Open(s.Catalog, s.Log); err != nil {
		return err
	}
	s.onClose(s.Retention.Close)
	if s.Losses, err = loss.Open(s.Catalog, s.Store.Clock(), s.Log); err != nil {
		return err
	}
	s.onClose(s.Losses.Close)
	s.node.state.Store(s)
	return nil
}

func (s *State) attachTier() (err error) {
	if s.node.Bucket != nil {
		s.Tier, err = s.node.Bucket.OpenTier(tiering.TierOptions{
			Store: s.Store, Site: s.node.Config.Site, Partitions: s.partitionsByLog, ShowTopics: s.Catalog.Mirror,
		})
		return err
	}
	if stamp, uploaded := tiering.LastUpload(s.Store); uploaded {
		s.LastUpload = &stamp
		s.Log.Warn("this box has had a bucket, but the configuration has no [tiering] section, so nothing is backed up")
	}
	return nil
}

// partitionsByLog names the logs for the tier, which does not know the catalog.
func (s *State) partitionsByLog() map[storage.LogID]tiering.Partition {
	partitions := map[storage.LogID]tiering.Partition{}
	for _, topic := range s.Catalog.Topics() {
		for i, l := range topic.Partitions {
			partitions[l.ID()] = tiering.Partition{Topic: topic.Name, Index: int32(i)}
		}
	}
	return partitions
}

// StartUploads begins to upload to the bucket, or to follow the bucket if the broker is read-only.
// It is apart from opening so that a broker that fails to start writes nothing to the bucket.
func (s *State) StartUploads() {
	if s.Tier != nil {
		s.Tier.KeepProfile(s.Authorizer != nil)
		s.Tier.Start()
	}
}

func (s *State) openForwarder() (err error) {
	if s.options.Restoring {
		return nil
	}
	s.Forwarder, err = forward.Open(forward.Options{
		Site: s.Site(), Store: s.Store, Catalog: s.Catalog, Uplink: s.node.uplink, Log: s.Log,
		Report: s.options.Report, Losses: s.Losses, Append: s.appendAsBroker,
	})
	if err != nil {
		return err
	}
	s.forwards = s.options.Config.Forwards
	s.Forwarder.Configure(s.forwards)
	s.onClose(s.Forwarder.Close)
	return nil
}

func (s *State) openCoordinators() (err error) {
	kafka := s.options.Config.Kafka
	if s.Groups, err = group.Open(s.Store, s.Catalog, kafka, s.Log); err != nil {
		return err
	}
	s.onClose(s.Groups.Close)
	s.Groups.OnLost(func(group, topic string, records int64) { s.Losses.Add(health.GroupLoss(group, topic), records) })
	if s.Transactions, err = txn.Open(s.Store, s.Catalog, s.Groups, kafka, s.Log); err != nil {
		return err
	}
	s.onClose(s.Transactions.Close)
	s.Shares, err = share.Open(share.Options{
		Store: s.Store, Topics: s.Catalog, Names: s.Groups, Log: s.Log, Now: time.Now,
		Deadlines: s.Store.Clock().ForDeadlines, Append: s.stageAsBroker,
		OnLost: func(group string, records int64) { s.Losses.Add(health.QueueLoss(group), records) },
	})
	if err != nil {
		return err
	}
	s.onClose(s.Shares.Close)
	skipped := func(topic string) { s.Losses.Add(health.LossKey{Kind: health.StateSkipped, Topic: topic}, 0) }
	s.Groups.OnSkip(skipped)
	s.Transactions.OnSkip(skipped)
	s.Shares.OnSkip(skipped)
	s.Losses.SaveNew() // Compaction may soon remove the skipped record, and the next start would then find nothing.
	return nil
}

// Settings returns the [kafka] section of the configuration, which a reload replaces.
func (s *State) Settings() *settings.Broker { return s.Catalog.Layers().Broker }

// Site returns this box's name in a fleet.
func (s *State) Site() string {
	if s.Tier != nil {
		return cmp.Or(s.Tier.Site(), s.Store.ClusterID())
	}
	return cmp.Or(s.node.Config.Site, s.Store.ClusterID())
}

// Locate returns the topic and partition of each log. A log that belongs to no topic has the zero Place.
func (s *State) Locate(logs ...storage.LogID) map[storage.LogID]catalog.Place {
	places := make(map[storage.LogID]catalog.Place, len(logs))
	for _, id := range logs {
		places[id] = catalog.Place{}
	}
	s.Catalog.Locate(places)
	return places
}

// Ping takes each coordinator's lock, so it does not return while a coordinator is deadlocked.
func (s *State) Ping() {
	s.Groups.Ping()
	s.Transactions.Ping()
	s.Shares.Ping()
}
