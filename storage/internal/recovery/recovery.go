// Package recovery opens a data directory's logs as they were at the last durable commit.
//
// It loads the last checkpoint, and replay.go applies the journal's later records with the writer's own functions.
// Nothing is served until a new checkpoint has made all of that durable.
//
// Damage does not stop a start. If the journal is broken, salvage.go takes every batch that is still sound. If no
// checkpoint is left, rebuild.go reads all segments. If the disk refuses writes, recovery happens in memory, and
// the store serves only reads. Whatever was lost goes into the ledger of damage.
package recovery

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"time"
)

// refusedWriteError is a failure of recovery that reading alone would not have met.
type refusedWriteError struct{ error }

func (e refusedWriteError) Unwrap() error { return e.error }

var (
	errPoolFull = errors.New("recovery needs more memory")
	// errOvertaken means that the journal has gone on from a checkpoint which is no longer there.
	errOvertaken  = errors.New("the newest checkpoint is missing")
	errRolledBack = fmt.Errorf("%w, and the journal is as old: they are from an earlier copy", errOvertaken)
)

// attempt is one try at recovery, on a writer of its own.
type attempt struct {
	*writer.Recovery
	dir     *segment.Dir
	damage  *damage.Tracker
	logs    *writer.Table
	journal *journal.Journal
	// salvaged means that the attempt has done without part of the journal or the checkpoint.
	salvaged bool
}

// Open recovers a data directory. It starts over when it needs more memory, or has to do without writing or
// without the checkpoint, and calls newOptions for each attempt. With a cause for readOnly, it writes nothing.
func Open(newOptions func() writer.Options, readOnly error) (*writer.Writer, error) {
	var noCheckpoint error
	for poolFactor := int64(1); ; {
		options := newOptions()
		r, err := writer.NewRecovery(options, poolFactor*options.TailBytes, readOnly)
		if err == nil {
			a := attempt{Recovery: r, dir: options.Dir, damage: options.Damage, logs: &r.Writer.Logs}
			err = a.recover(noCheckpoint)
		}
		if err == nil {
			return r.Finish(), nil
		}
		_ = r.Writer.Close() // The first error is the one that matters.
		switch {
		case errors.Is(err, errPoolFull):
			poolFactor *= 2
		case (errors.Is(err, checkpoint.ErrLost) || errors.Is(err, errOvertaken)) && noCheckpoint == nil:
			noCheckpoint = err
		case errors.As(err, new(refusedWriteError)) && readOnly == nil:
			readOnly = err
			options.Dir.Logger.Error(
				"the disk refuses writes, so the broker serves reads only; restart it once the disk is repaired",
				"error", err)
		default:
			return nil, err
		}
	}
}

// recover does without the checkpoint if it is given a cause for that.
func (a *attempt) recover(noCheckpoint error) error {
	began := time.Now()
	if err := a.LoadCheckpoint(noCheckpoint != nil); err != nil {
		return err
	}
	if err := a.openJournal(); err != nil {
		return err
	}
	if err := a.catchUp(noCheckpoint); err != nil {
		return err
	}
	if !a.salvaged && a.Writer.Identity.RolledBack(a.dir.FS, a.journal.Head()) {
		return errRolledBack
	}
	a.noteFlawedFiles(noCheckpoint == nil)
	a.NextBoot()
	var written bool
	if a.Writable() {
		var err error
		if written, err = a.FirstCheckpoint(); err != nil {
			return refusedWriteError{err}
		}
	}
	if written && a.salvaged {
		a.Writer.Report("set aside the files that no log has", a.dir.Reserve.Guard(true, a.setStraysAside))
	}
	a.damage.LogFound()
	if !written || a.Clean {
		return nil
	}
	a.dir.Logger.Info("recovered from an unclean stop",
		"commits", a.journal.Head().Seq-a.Checkpoint.Seq, "took", time.Since(began).Round(time.Millisecond))
	return a.ReplacePool()
}

func (a *attempt) openJournal() (err error) {
	if !a.Writable() {
		a.journal, err = a.OpenJournal(0)
		return err
	}
	if err := a.dir.FS.Mkdir(checkpoint.Dir); err != nil {
		return refusedWriteError{err}
	}
	// A killed process leaves writes that can be read but are not durable yet.
	names := []string{".", checkpoint.Dir}
	if !a.Clean {
		names = append(names, journal.Names()...)
	}
	if a.journal, err = a.OpenJournal(vfs.Write); err == nil {
		err = a.dir.FS.Sync(names...)
	}
	if err != nil {
		return refusedWriteError{err}
	}
	return nil
}

// catchUp brings the logs from the checkpoint to the journal's end.
func (a *attempt) catchUp(noCheckpoint error) error {
	if noCheckpoint != nil {
		return a.rebuild(noCheckpoint)
	}
	if overtaken, err := a.journal.Overtaken(); err != nil {
		return err
	} else if overtaken {
		return errOvertaken
	}
	if a.Clean {
		return nil
	}
	err := a.replay()
	if errors.Is(err, journal.ErrDamaged) {
		return a.salvage(err)
	}
	// An idle store takes no checkpoint that would keep the scrub's position.
	if a.journal.Head().Seq == a.Checkpoint.Seq {
		a.damage.SetScrubPosition(a.anyScrubPosition())
	}
	return err
}

// anyScrubPosition picks a position at random, weighted by size.
func (a *attempt) anyScrubPosition() (position damage.ScrubPosition) {
	var seen int64
	for _, l := range a.logs.All() {
		for _, seg := range l.Segments {
			if offsets := seg.End() - seg.Base; !seg.Remote && offsets > 0 {
				if seen += seg.Size(); rand.Int64N(seen) < seg.Size() {
					position = damage.ScrubPosition{Log: l.ID, Offset: seg.Base + rand.Int64N(offsets)}
				}
			}
		}
	}
	return position
}
