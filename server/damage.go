package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/internal/vfs/osdisk"
	"skerry/storage"
)

// reportDamage gives the report its section, and reminds the log of what nobody has accepted.
func (b *Broker) reportDamage(cfg *config.Config, topics *catalog.Catalog) {
	if ledger := b.store.Ledger(); ledger.Catalog {
		b.log.Error("changes to topics, settings, users and ACLs may have been lost to damage, so retention and compaction are paused: see `skerry doctor`")
	}
	b.onReport(func(r *health.Report) {
		ledger, unmended := b.store.Ledger(), b.store.Unmended()
		if ledger.Repairs+ledger.Losses == 0 && unmended == 0 {
			return
		}
		places := map[storage.LogID]catalog.Place{}
		for _, d := range ledger.Incidents {
			places[d.Log] = catalog.Place{}
		}
		topics.Locate(places)
		r.Damage = &health.Damage{
			Incidents: incidents(ledger.Incidents, places), Repairs: ledger.Repairs, Losses: ledger.Losses, LostOffsets: ledger.LostOffsets,
			Unmended: unmended, CatalogInDoubt: ledger.Catalog, UploadsStopped: ledger.Bucket && cfg.Tiering != nil,
		}
	})
}

// Incident is damage to one file.
type Incident = health.Incident

func incidents(all []storage.Damage, places map[storage.LogID]catalog.Place) []Incident {
	described := make([]Incident, len(all))
	for n, d := range all {
		i := Incident{Time: d.Time, File: d.File, What: d.What, Repaired: d.Repaired, Kept: d.Kept}
		if place := places[d.Log]; place.Topic != "" {
			i.Topic, i.Partition = place.Topic, &place.Partition
		} else if d.Log == storage.CatalogLog {
			i.Topic, i.Partition = catalog.MetadataTopic, new(int32)
		}
		for _, r := range d.Lost {
			i.Lost = append(i.Lost, [2]int64{r.First, r.Last})
		}
		described[n] = i
	}
	return described
}

// FsckOptions say what Fsck may do. With neither Repair nor Accept, it writes nothing.
type FsckOptions struct {
	// Repair mends all damage, and sets the damaged bytes aside.
	Repair bool
	// Accept then ends the precautions that earlier losses have caused.
	Accept bool
	// Progress, if set, is told how many bytes have been checked.
	Progress func(done, total int64)
}

// FsckResult is what Fsck has found.
type FsckResult struct {
	DataDir      string `json:"data_dir"`
	CheckedBytes int64  `json:"checked_bytes"`
	// Damaged is still there, and Mended has been dealt with by this run.
	Damaged []Incident `json:"damaged"`
	Mended  []Incident `json:"mended"`
	// Earlier are the losses before this run that nobody had accepted.
	Earlier []Incident `json:"earlier"`
	// Precautions means that retention is paused, or uploads are stopped, until the losses are accepted.
	Precautions bool `json:"precautions"`
	Accepted    bool `json:"accepted"`
}

// Fsck reads all of a stopped broker's data directory. It does not use the bucket.
func Fsck(ctx context.Context, options Options, how FsckOptions) (*FsckResult, error) {
	cfg, err := options.load()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(cfg.DataDir); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	log := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	disk, err := osdisk.Open(cfg.DataDir, cfg.IO, log)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	result := &FsckResult{DataDir: cfg.DataDir}
	if err = refuseUnfinishedRestore(disk); err == nil {
		err = result.check(ctx, storage.Options{FS: disk, Logger: log, TailBytes: planMemory(cfg).Tails}, how)
	}
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	return result, nil
}

func (r *FsckResult) check(ctx context.Context, options storage.Options, how FsckOptions) (err error) {
	checker, err := storage.OpenToCheck(options, how.Repair || how.Accept)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, checker.Close()) }()
	mended, left, err := checker.Check(ctx, func(done, total int64) {
		if r.CheckedBytes = done; how.Progress != nil {
			how.Progress(done, total)
		}
	})
	if err != nil {
		return err
	}
	places, _ := catalog.Places(checker.Store) // files are named in any case
	r.Mended, r.Damaged, r.Earlier = incidents(mended, places), incidents(left, places), incidents(checker.Earlier, places)
	// Nobody can have meant to accept a loss that this run is the first to show.
	if r.Accepted = how.Accept && !slices.ContainsFunc(mended, func(d storage.Damage) bool { return !d.Repaired }); r.Accepted {
		err = checker.Accept(ctx)
	}
	ledger := checker.Ledger()
	r.Precautions = ledger.Catalog || ledger.Bucket
	return err
}
