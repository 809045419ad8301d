package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/datadir"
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
	// HistoryBytes is the size of the records, which stay in the bucket until they are read.
	HistoryBytes int64 `json:"history_bytes"`
	// AbortedTransactions were open at the last upload.
	AbortedTransactions int `json:"aborted_transactions"`
	// UntieredTopics come back empty, because they were not uploaded.
	UntieredTopics []string `json:"untiered_topics,omitempty"`
	// Reconstructed lists the partitions whose state the bucket lacked, so that it was worked out from their records.
	Reconstructed []Reconstructed `json:"reconstructed,omitempty"`
}

// Sites lists the sites that the configured bucket holds, for [Restore] to choose from.
func Sites(ctx context.Context, options Options) ([]tiering.Site, error) {
	b, err := openBucket(options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return b.tier.Sites(ctx)
}

// Restore fills an empty data directory from the bucket, for [Start] to go on from, and fences
// the box that had the site. A restore that did not finish can be run again.
//
// progress, which may be nil, is told of each stage, in words for people.
func Restore(ctx context.Context, options Options, progress func(stage string)) (*Restored, error) {
	if progress == nil {
		progress = func(string) {}
	}
	b, err := openBucket(options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	if b.dir, err = datadir.OpenEmpty(b.cfg, b.log); err != nil {
		return nil, err
	}
	defer b.dir.Close()
	progress("Reading the manifest, and fencing the old box")
	claim, err := b.tier.Claim(ctx, b.cfg.Site)
	if err == nil {
		err = b.dir.BeginRestore()
	}
	if err != nil {
		return nil, err
	}
	restored, err := b.restore(ctx, claim, progress)
	if err = errors.Join(err, b.Close()); err != nil {
		return nil, fmt.Errorf("%w\nthe restore is not complete: run it again", err)
	}
	return restored, b.dir.EndRestore()
}

// openBucket returns a broker that has only its tier, and will never serve.
func openBucket(options Options) (*Broker, error) {
	b, err := newBroker(options)
	if err != nil {
		return nil, err
	}
	if b.cfg.Tiering == nil {
		return nil, errors.New("the configuration has no [tiering] section, so there is no bucket to read: name the site's file with --config")
	}
	b.restoring = true
	return b, inOrder(b.openUplink, b.openTier)
}

func (b *Broker) restore(ctx context.Context, claim *tiering.Claim, progress func(string)) (*Restored, error) {
	// A download that waits for the bucket has no other way to learn of an interrupt.
	defer context.AfterFunc(ctx, b.tier.StopReads)()
	if err := b.openStore(storage.Options{Origin: claim.Origin}); err != nil {
		return nil, err
	}
	b.store.PauseRetention() // until the broker runs, with its holds
	shown := int64(-1)
	err := claim.Restore(ctx, b.store, func(done, total int64) {
		if tenth := done * 10 / total; tenth > shown {
			shown = tenth
			progress(fmt.Sprintf("Downloading topics, offsets and users: %d%%", done*100/total))
		}
	})
	if err == nil {
		err = b.openState()
	}
	if err != nil {
		return nil, err
	}
	restored := &Restored{Site: claim.Site, ClusterID: claim.Origin.ClusterID, DataDir: b.cfg.DataDir, Reaches: claim.Reaches}
	if err := b.recallOtherLogs(ctx, restored.count(b.catalog)); err != nil {
		return nil, err
	}
	restored.Reconstructed = b.describeReconstructed(claim.Incomplete())
	progress("Aborting open transactions, and publishing the new state")
	if restored.AbortedTransactions, err = b.handlers.Transactions.FenceAll(ctx); err != nil {
		return nil, err
	}
	return restored, b.tier.Sync(ctx)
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
