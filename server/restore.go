package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/datadir"
	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering"
)

// Restored describes a data directory that [Restore] has made.
type Restored struct {
	Site      string `json:"site"`
	ClusterID string `json:"cluster_id"`
	DataDir   string `json:"data_dir"`
	// Reaches is the time of the last complete upload. What the lost box took after it is gone.
	Reaches    time.Time `json:"reaches"`
	Topics     int       `json:"topics"`
	Partitions int       `json:"partitions"`
	// HistoryBytes is the size of the records, which the broker downloads once it runs, as far as they fit.
	HistoryBytes int64 `json:"history_bytes"`
	// AbortedTransactions were open at the last upload.
	AbortedTransactions int `json:"aborted_transactions"`
	// UnpublishedBytes are in the bucket, but of no use: their manifest never came, or has been deleted.
	UnpublishedBytes int64 `json:"unpublished_bytes,omitempty"`
	// UntieredTopics have only the records that had left the old box's disk, because their uploads were off.
	UntieredTopics []string `json:"untiered_topics,omitempty"`
	// Reconstructed lists the partitions whose state the bucket lacked, so that it was worked out from their records.
	Reconstructed []Reconstructed `json:"reconstructed,omitempty"`
	// DryRun means that nothing was kept. Alive then means that a real restore would have to be forced.
	DryRun bool `json:"dry_run,omitempty"`
	Alive  bool `json:"alive,omitempty"`
	// Gaps are what a dry run has found the bucket to have lost. After a real restore, the broker's scrub finds them.
	Gaps []health.Unproven `json:"gaps,omitempty"`
}

// Sites lists the sites that the configured bucket holds, for [Restore] to choose from.
func Sites(ctx context.Context, options Options) ([]tiering.Site, error) {
	b, err := openBucket(options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return b.node.Bucket.Sites(ctx, b.cfg.Site)
}

// RestoreOptions say how a restore goes about it.
type RestoreOptions struct {
	// Force fences the box that has the site, even if it seems to be alive.
	Force bool
	// DryRun restores into a temporary directory, and writes nothing to the bucket.
	DryRun bool
	// Progress, which may be nil, is told of each stage, in words for people.
	Progress func(stage string)
}

// Restore is [RestoreWith] and Force.
func Restore(ctx context.Context, options Options, progress func(stage string)) (*Restored, error) {
	return RestoreWith(ctx, options, RestoreOptions{Force: true, Progress: progress})
}

// RestoreWith fills an empty data directory from the bucket, for [Start] to go on from, and fences the box that
// had the site. It refuses while that box seems to be alive. A restore that did not finish can be run again.
func RestoreWith(ctx context.Context, options Options, how RestoreOptions) (*Restored, error) {
	if how.Progress == nil {
		how.Progress = func(string) {}
	}
	b, err := openBucket(options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	if how.DryRun {
		return b.rehearse(ctx, how.Progress)
	}
	if b.dir, err = datadir.OpenEmpty(b.cfg, b.log); err != nil {
		return nil, err
	}
	defer b.dir.Close()
	defer b.Close() // before the directory
	if !how.Force {
		if err := b.refuseLiveSite(ctx); err != nil {
			return nil, err
		}
	}
	how.Progress("Reading the manifest, and fencing the old box")
	claim, err := b.node.Bucket.Claim(ctx, b.cfg.Site)
	if err == nil {
		err = b.dir.BeginRestore(claim.Origin.Boot)
	}
	if err != nil {
		return nil, err
	}
	restored, err := b.restore(ctx, claim, how.Progress)
	if err == nil {
		how.Progress("Publishing the new state")
		err = b.state.Tier.Sync(ctx)
	}
	if err = errors.Join(err, b.Close()); err != nil {
		return nil, fmt.Errorf("%w\nthe restore is not complete: run it again", err)
	}
	return restored, b.dir.EndRestore()
}

// refuseLiveSite lets an unfinished restore go on, since the newest manifest is then its own.
func (b *restorer) refuseLiveSite(ctx context.Context) error {
	a, err := b.node.Bucket.Activity(ctx, b.cfg.Site)
	if err != nil || a.Silent >= a.Quiet {
		return err
	}
	if claimed := b.dir.UnfinishedRestore(); claimed > 0 && (a.Boot == claimed || a.Boot == claimed+1) {
		return nil
	}
	return fmt.Errorf("the site %s seems to be alive: it uploaded %v ago, and a restore would fence it\n"+
		"if that box is lost, add --force, or try again in %v; to rehearse a restore, add --dry-run",
		a.Site, a.Silent.Round(time.Second), (a.Quiet-a.Silent).Truncate(time.Second)+time.Second)
}

// rehearse leaves the configured data directory alone, so it can run beside a broker.
func (b *restorer) rehearse(ctx context.Context, progress func(string)) (*Restored, error) {
	progress("Reading the manifest")
	activity, err := b.node.Bucket.Activity(ctx, b.cfg.Site)
	if err != nil {
		return nil, err
	}
	claim, err := b.node.Bucket.ClaimDryRun(ctx, activity.Site)
	if err != nil {
		return nil, err
	}
	configured := b.cfg.DataDir
	if b.cfg.DataDir, err = os.MkdirTemp("", "skerry-dry-run-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(b.cfg.DataDir)
	if b.dir, err = datadir.Open(b.cfg, b.log); err != nil {
		return nil, err
	}
	defer b.dir.Close()
	restored, err := b.restore(ctx, claim, progress)
	if err == nil {
		progress("Checking that the bucket has every object")
		restored.Gaps, err = b.state.Tier.Inspect(ctx)
	}
	if err = errors.Join(err, b.Close()); err != nil {
		return nil, err
	}
	restored.DataDir, restored.DryRun, restored.Alive = configured, true, activity.Silent < activity.Quiet
	return restored, nil
}

// A restorer fills a data directory from the bucket.
type restorer struct {
	cfg   *config.Config
	log   *slog.Logger
	node  *broker.Node
	dir   *datadir.Dir
	state *broker.State
}

func openBucket(options Options) (*restorer, error) {
	cfg, err := options.load()
	if err != nil {
		return nil, err
	}
	if cfg.Tiering == nil {
		return nil, errors.New("the configuration has no [tiering] section, so there is no bucket to read: name the site's file with --config")
	}
	b := &restorer{cfg: cfg, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler))}
	b.node, err = broker.NewNode(cfg, b.log)
	return b, err
}

// Close does nothing the second time.
func (b *restorer) Close() (err error) {
	if b.state != nil {
		b.state.Close()
	}
	if b.node != nil {
		err = b.node.Close()
	}
	b.state, b.node = nil, nil
	return err
}

func (b *restorer) restore(ctx context.Context, claim *tiering.Claim, progress func(string)) (*Restored, error) {
	// A download that waits for the bucket has no other way to learn of an interrupt.
	defer context.AfterFunc(ctx, b.node.Bucket.StopReads)()
	if err := b.node.OpenStore(b.dir, storage.Options{Origin: claim.Origin}); err != nil {
		return nil, err
	}
	shown := int64(-1)
	err := claim.Restore(ctx, b.node.Store, func(done, total int64) {
		if tenth := done * 10 / total; tenth > shown {
			shown = tenth
			progress(fmt.Sprintf("Downloading topics, offsets and users: %d%%", done*100/total))
		}
	})
	if err == nil {
		b.state, err = b.node.OpenState(broker.Options{Config: b.cfg, Restoring: true})
	}
	if err != nil {
		return nil, err
	}
	restored := &Restored{Site: claim.Site, ClusterID: claim.Origin.ClusterID, DataDir: b.cfg.DataDir, Reaches: claim.Reaches}
	restored.UnpublishedBytes = claim.UnpublishedBytes
	if err := b.recallOtherLogs(ctx, restored.count(b.state.Catalog)); err != nil {
		return nil, err
	}
	restored.Reconstructed = b.describeReconstructed(claim.Incomplete)
	progress("Aborting open transactions")
	restored.AbortedTransactions, err = b.state.Transactions.FenceAll(ctx)
	return restored, err
}

// count adds up the topics, and returns their logs.
func (r *Restored) count(topics *catalog.Catalog) map[storage.LogID]bool {
	logs := map[storage.LogID]bool{}
	for _, topic := range topics.Topics() {
		if topic.Internal {
			continue
		}
		r.Topics, r.Partitions = r.Topics+1, r.Partitions+len(topic.Partitions)
		for _, l := range topic.Partitions {
			logs[l.ID()], r.HistoryBytes = true, r.HistoryBytes+l.Size()
		}
		if topic.Log.LocalOnly {
			r.UntieredTopics = append(r.UntieredTopics, topic.Name)
		}
	}
	return logs
}

// recallOtherLogs downloads the logs that are no topic's. They are read at start-up, which must not need the bucket.
func (b *restorer) recallOtherLogs(ctx context.Context, ofTopics map[storage.LogID]bool) error {
	for id := range b.node.Store.Tiers() {
		if l := b.node.Store.Log(id); l != nil && !ofTopics[id] {
			if err := l.Recall(ctx, func(int64) {}); err != nil {
				return err
			}
		}
	}
	return nil
}
