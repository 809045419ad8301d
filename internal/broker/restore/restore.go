// Package restore rebuilds a lost box's data directory from its bucket.
//
// A restore claims the site, which fences the old box, and makes a store whose logs are all still in the bucket. It
// downloads only the broker's own logs, opens a broker.State on them to abort the open transactions, and uploads the
// result. The broker downloads the topics' records later, while it serves.
package restore

import (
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

// Result describes a data directory that [Run] has made.
type Result struct {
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

// Sites lists the sites that the configured bucket holds, for [Run] to choose from.
func Sites(ctx context.Context, origin config.Origin) ([]tiering.Site, error) {
	r, err := newRestorer(origin, nil)
	if err != nil {
		return nil, err
	}
	defer r.node.Close()
	return r.node.Bucket.Sites(ctx, r.cfg.Site)
}

// Options say how a restore goes about it.
type Options struct {
	// Force fences the box that has the site, even if it seems to be alive.
	Force bool
	// DryRun restores into a temporary directory, and writes nothing to the bucket.
	DryRun bool
	// Progress, which may be nil, is told of each stage, in words for people.
	Progress func(stage string)
}

// Run fills an empty data directory from the bucket, for a broker to start from, and fences the box that had the
// site. It refuses while that box seems to be alive. A restore that did not finish can be run again.
func Run(ctx context.Context, origin config.Origin, options Options) (restored *Result, err error) {
	r, err := newRestorer(origin, options.Progress)
	if err != nil {
		return nil, err
	}
	if options.DryRun {
		restored, err = r.dryRun(ctx)
	} else {
		restored, err = r.takeOver(ctx, options.Force)
	}
	if r.state != nil {
		r.state.Close()
	}
	err = errors.Join(err, r.node.Close())
	if r.dir != nil {
		if err == nil && !options.DryRun {
			err = r.dir.EndRestore()
		}
		_ = r.dir.Close()
	}
	if r.temporary != "" {
		_ = os.RemoveAll(r.temporary)
	}
	switch {
	case err == nil:
		return restored, nil
	case r.begun:
		return nil, fmt.Errorf("%w\nthe restore is not complete: run it again", err)
	}
	return nil, err
}

// A restorer has what a restore has opened so far. Run closes all of it.
type restorer struct {
	cfg       *config.Config
	progress  func(stage string)
	node      *broker.Node
	dir       *datadir.Dir
	state     *broker.State
	temporary string // the data directory of a dry run
	begun     bool   // the data directory is marked as an unfinished restore
}

func newRestorer(origin config.Origin, progress func(string)) (r *restorer, err error) {
	if progress == nil {
		progress = func(string) {}
	}
	r = &restorer{progress: progress}
	if r.cfg, err = origin.Load(); err != nil {
		return nil, err
	}
	if r.cfg.Tiering == nil {
		return nil, errors.New("the configuration has no [tiering] section, so there is no bucket to read: " +
			"name the site's file with --config")
	}
	r.node, err = broker.NewNode(r.cfg, slog.New(slog.DiscardHandler))
	return r, err
}

func (r *restorer) takeOver(ctx context.Context, force bool) (_ *Result, err error) {
	if r.dir, err = datadir.OpenEmpty(r.cfg, r.node.Log); err != nil {
		return nil, err
	}
	if !force {
		if err := r.refuseLiveSite(ctx); err != nil {
			return nil, err
		}
	}
	r.progress("Reading the manifest, and fencing the old box")
	claim, err := r.node.Bucket.Claim(ctx, r.cfg.Site)
	if err == nil {
		err = r.dir.BeginRestore(claim.Origin.Boot)
	}
	if err != nil {
		return nil, err
	}
	r.begun = true
	restored, err := r.restore(ctx, claim)
	if err != nil {
		return nil, err
	}
	r.progress("Publishing the new state")
	return restored, r.state.Tier.Sync(ctx)
}

// refuseLiveSite lets an unfinished restore go on, since the newest manifest is then its own.
func (r *restorer) refuseLiveSite(ctx context.Context) error {
	a, err := r.node.Bucket.Activity(ctx, r.cfg.Site)
	if err != nil || a.Silent >= a.Quiet {
		return err
	}
	if claimed := r.dir.UnfinishedRestore(); claimed > 0 && (a.Boot == claimed || a.Boot == claimed+1) {
		return nil
	}
	return fmt.Errorf("the site %s seems to be alive: it uploaded %v ago, and a restore would fence it\n"+
		"if that box is lost, add --force, or try again in %v; to rehearse a restore, add --dry-run",
		a.Site, a.Silent.Round(time.Second), (a.Quiet-a.Silent).Truncate(time.Second)+time.Second)
}

// dryRun leaves the configured data directory alone, so it can run beside a broker.
func (r *restorer) dryRun(ctx context.Context) (*Result, error) {
	r.progress("Reading the manifest")
	activity, err := r.node.Bucket.Activity(ctx, r.cfg.Site)
	if err != nil {
		return nil, err
	}
	claim, err := r.node.Bucket.ClaimDryRun(ctx, activity.Site)
	if err != nil {
		return nil, err
	}
	if r.temporary, err = os.MkdirTemp("", "skerry-dry-run-"); err != nil {
		return nil, err
	}
	configured := r.cfg.DataDir
	r.cfg.DataDir = r.temporary
	if r.dir, err = datadir.Open(r.cfg, r.node.Log); err != nil {
		return nil, err
	}
	restored, err := r.restore(ctx, claim)
	if err != nil {
		return nil, err
	}
	restored.DataDir, restored.DryRun, restored.Alive = configured, true, activity.Silent < activity.Quiet
	r.progress("Checking that the bucket has every object")
	restored.Gaps, err = r.state.Tier.Inspect(ctx)
	return restored, err
}

func (r *restorer) restore(ctx context.Context, claim *tiering.Claim) (*Result, error) {
	// A download that waits for the bucket has no other way to learn of an interrupt.
	defer context.AfterFunc(ctx, r.node.Bucket.StopReads)()
	if err := r.node.OpenStore(r.dir, storage.Options{Origin: claim.Origin}); err != nil {
		return nil, err
	}
	shown := int64(-1)
	err := claim.Restore(ctx, r.node.Store, func(done, total int64) {
		if tenth := done * 10 / total; tenth > shown {
			shown = tenth
			r.progress(fmt.Sprintf("Downloading topics, offsets and users: %d%%", done*100/total))
		}
	})
	if err == nil {
		r.state, err = r.node.OpenState(broker.Options{Config: r.cfg, Restoring: true})
	}
	if err != nil {
		return nil, err
	}
	restored := &Result{
		Site: claim.Site, ClusterID: claim.Origin.ClusterID, DataDir: r.cfg.DataDir, Reaches: claim.Reaches,
	}
	restored.UnpublishedBytes = claim.UnpublishedBytes
	if err := r.downloadInternalLogs(ctx, restored.count(r.state.Catalog)); err != nil {
		return nil, err
	}
	restored.Reconstructed = r.describeReconstructed(claim.Incomplete)
	r.progress("Aborting open transactions")
	restored.AbortedTransactions, err = r.state.Transactions.FenceAll(ctx)
	return restored, err
}

// count adds up the topics, and returns their logs.
func (r *Result) count(topics *catalog.Catalog) map[storage.LogID]bool {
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

// downloadInternalLogs downloads the logs that belong to no user topic. They are read at start-up, which must not need
// the bucket.
func (r *restorer) downloadInternalLogs(ctx context.Context, ofTopics map[storage.LogID]bool) error {
	for id := range r.node.Store.Tiers() {
		if l := r.node.Store.Log(id); l != nil && !ofTopics[id] {
			if err := l.Download(ctx, func(int64) {}); err != nil {
				return err
			}
		}
	}
	return nil
}
