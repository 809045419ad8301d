package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/vfs"
	"skerry/internal/vfs/osdisk"
	"skerry/storage"
	"skerry/tiering"
)

// restoringFile is in a data directory from the start of a restore until it is complete.
const restoringFile = "restoring"

// Restored describes a data directory that Restore has made.
type Restored struct {
	Site      string `json:"site"`
	ClusterID string `json:"cluster_id"`
	DataDir   string `json:"data_dir"`
	// Reaches is the time of the last complete upload. What the lost box took after it is gone.
	Reaches             time.Time `json:"reaches"`
	Topics              int       `json:"topics"`
	Partitions          int       `json:"partitions"`
	HistoryBytes        int64     `json:"history_bytes"`
	AbortedTransactions int       `json:"aborted_transactions"`
	// Untiered are the topics that come back empty, because they were not uploaded.
	Untiered []string `json:"untiered_topics,omitempty"`
}

// Sites lists the sites in the configured bucket.
func Sites(ctx context.Context, options Options) ([]tiering.Site, error) {
	b, _, err := openBucket(options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return b.tier.Sites(ctx)
}

// Restore fills an empty data directory from the bucket, and fences the box that
// had the site. Records stay in the bucket until they are read. Progress is told
// of each stage in words. A restore that did not finish can be run again.
func Restore(ctx context.Context, options Options, progress func(stage string)) (*Restored, error) {
	b, cfg, err := openBucket(options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	disk, err := osdisk.Open(cfg.DataDir, cfg.IO, b.log)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	if err := clearForRestore(disk, cfg.DataDir); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	progress("Reading the manifest, and fencing the old box")
	claim, err := b.tier.Claim(ctx, cfg.Site)
	if err != nil {
		return nil, err
	}
	if err := vfs.Publish(disk, restoringFile, nil); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	restored, err := b.restore(ctx, cfg, disk, claim, progress)
	if err = errors.Join(err, b.Close()); err != nil {
		return nil, fmt.Errorf("%w\nthe restore is not complete: run it again", err)
	}
	return restored, errors.Join(disk.Remove(restoringFile), disk.Sync("."))
}

func openBucket(options Options) (*Broker, *config.Config, error) {
	cfg, err := options.load()
	if err != nil {
		return nil, nil, err
	}
	if cfg.Tiering == nil {
		return nil, nil, errors.New("the configuration has no [tiering] section, so there is no bucket to read: name the site's file with --config")
	}
	b := &Broker{log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), restoring: true}
	b.openUplink(cfg)
	return b, cfg, b.openTier(cfg, planMemory(cfg))
}

// clearForRestore removes what an unfinished restore has left, and refuses anything else.
func clearForRestore(disk vfs.FS, dir string) error {
	names, err := disk.List(".")
	if err != nil {
		return err
	}
	unfinished := slices.Contains(names, restoringFile)
	for _, name := range names {
		switch {
		case slices.Contains([]string{restoringFile, "lock", "draft", "lost+found"}, name):
		case !unfinished:
			return fmt.Errorf("it is not empty (it holds %s), and a restore overwrites nothing: move it aside, or choose another with --data-dir", name)
		case slices.Contains(storage.Names(), name):
			if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return disk.Sync(".")
}

func refuseUnfinishedRestore(disk vfs.FS) error {
	if names, _ := disk.List("."); slices.Contains(names, restoringFile) {
		return errors.New("a restore into it did not finish: run `skerry restore` again")
	}
	return nil
}

func (b *Broker) restore(ctx context.Context, cfg *config.Config, disk vfs.FS, claim *tiering.Claim, progress func(string)) (*Restored, error) {
	// A download that waits for the bucket has no other way to learn of an interrupt.
	defer context.AfterFunc(ctx, b.tier.StopReads)()
	if err := b.openStore(storage.Options{FS: disk, Logger: b.log, TailBytes: planMemory(cfg).Tails, Origin: claim.Origin}); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	b.store.PauseRetention() // until the broker runs, with its holds
	shown := int64(-1)
	err := claim.Restore(ctx, b.store, func(done, total int64) {
		if tenth := done * 10 / total; tenth > shown {
			shown = tenth
			progress(fmt.Sprintf("Downloading topics, offsets and users: %d%%", done*100/total))
		}
	})
	if err != nil {
		return nil, err
	}
	state, err := b.openState(cfg)
	if err != nil {
		return nil, err
	}
	restored := &Restored{Site: claim.Site, ClusterID: claim.Origin.ClusterID, DataDir: cfg.DataDir, Reaches: claim.Reaches}
	if err := b.recallOtherLogs(ctx, restored.count(state.Catalog)); err != nil {
		return nil, err
	}
	progress("Aborting open transactions, and publishing the new state")
	if restored.AbortedTransactions, err = state.Transactions.FenceAll(ctx); err != nil {
		return nil, err
	}
	return restored, b.tier.Sync(ctx, time.Now())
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
			r.Untiered = append(r.Untiered, topic.Name)
		}
	}
	return logs
}

// recallOtherLogs downloads the logs that are no topic's. They are read at start-up, which must not need the bucket.
func (b *Broker) recallOtherLogs(ctx context.Context, ofTopics map[storage.LogID]bool) error {
	for id := range b.store.Tiers() {
		if l := b.store.Log(id); l != nil && !ofTopics[id] {
			if err := l.Recall(ctx, func(int64) {}); err != nil {
				return err
			}
		}
	}
	return nil
}
