// Package fsck checks and repairs a stopped broker's data directory, for `skerry fsck`. Storage's Checker does the
// work. This package locks the directory, and uses the catalog to name the topic and partition of each damaged log.
package fsck

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/internal/config"
	"skerry/internal/datadir"
	"skerry/internal/health"
	"skerry/storage"
)

// Options say what Run may do. With neither Repair nor Accept, it writes nothing.
type Options struct {
	// Repair repairs all damage, and moves the damaged bytes to damaged/.
	Repair bool
	// Accept also repairs, and then accepts earlier losses, so that retention, uploads and ACLs work as usual again.
	Accept bool
	// Progress, if set, is told how many bytes have been checked.
	Progress func(done, total int64)
}

// Result is what Run has found.
type Result struct {
	DataDir      string `json:"data_dir"`
	CheckedBytes int64  `json:"checked_bytes"`
	// Damaged is the damage that remains. Fixed is the damage that this check has dealt with.
	Damaged []health.Incident `json:"damaged"`
	Fixed   []health.Incident `json:"mended"`
	// Earlier are the losses from before this check that no operator had accepted.
	Earlier []health.Incident `json:"earlier"`
	// Precautions means that retention is paused, or uploads are stopped, until the losses are accepted.
	Precautions bool `json:"precautions"`
	// UploadsStopped means that a bucket may hold what the disk has lost.
	UploadsStopped bool `json:"uploads_stopped"`
	Accepted       bool `json:"accepted"`
}

// Run reads all of the data directory. It does not use the bucket.
func Run(ctx context.Context, cfg *config.Config, how Options) (*Result, error) {
	if _, err := os.Stat(cfg.DataDir); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	log := slog.New(slog.DiscardHandler)
	dir, err := datadir.Open(cfg, log)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	result := &Result{DataDir: cfg.DataDir}
	options := storage.Options{FS: dir.Disk, Logger: log, TailBytes: memory.Divide(cfg.MemoryLimit).Tails}
	if err := result.check(ctx, options, how, cfg.Tiering != nil); err != nil {
		return nil, dir.WrapError(err)
	}
	return result, nil
}

func (r *Result) check(ctx context.Context, options storage.Options, how Options, hasBucket bool) (err error) {
	checker, err := storage.OpenChecker(options, how.Repair || how.Accept)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, checker.Close()) }()
	fixed, left, err := checker.Check(ctx, func(done, total int64) {
		r.CheckedBytes = done
		if how.Progress != nil {
			how.Progress(done, total)
		}
	})
	if err != nil {
		return err
	}
	places, _ := catalog.Places(checker.Store) // files are named in any case
	r.Fixed, r.Damaged, r.Earlier =
		Incidents(fixed, places), Incidents(left, places), Incidents(checker.Earlier, places)
	// A loss that this check is the first to show is not accepted, because the operator has not seen it yet.
	r.Accepted = how.Accept && !slices.ContainsFunc(fixed, func(d storage.Damage) bool { return !d.Repaired })
	if r.Accepted {
		err = checker.AcceptDamage(ctx)
	}
	ledger := checker.Ledger()
	r.Precautions = ledger.CatalogInDoubt || ledger.RemoteMayHaveMore
	// Damage may have taken the note of uploads, and fsck may be run without the configuration, so either will do.
	r.UploadsStopped = ledger.RemoteMayHaveMore && (hasBucket || len(checker.Tier().UploadNote()) > 0)
	return err
}

// Incidents converts storage's damage for a report, and adds the topic and partition of each log that is in places.
func Incidents(all []storage.Damage, places map[storage.LogID]catalog.Place) []health.Incident {
	described := make([]health.Incident, len(all))
	for n, d := range all {
		i := health.Incident{Time: d.Time, File: d.File, What: d.What, Repaired: d.Repaired, Kept: d.Kept}
		if place := places[d.Log]; place.Topic != "" {
			i.Topic, i.Partition = place.Topic, &place.Partition
		} else if d.Log == storage.CatalogLog {
			i.Topic, i.Partition = topicname.Metadata, new(int32)
		}
		for _, r := range d.Lost {
			i.Lost = append(i.Lost, [2]int64{r.First, r.Last})
		}
		described[n] = i
	}
	return described
}
