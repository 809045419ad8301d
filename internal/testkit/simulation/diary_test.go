package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// An event is something that the runs must between them have met, or they have shown nothing about it.
type event string

const (
	powerCut       event = "power cuts"
	cutInRecovery  event = "cuts or kills during recovery"
	kill           event = "kills"
	failedCall     event = "failed calls to the disk"
	stall          event = "stalls of the journal"
	fullDisk       event = "writes refused on a full disk"
	clockStep      event = "steps of the clock"
	bucketTrouble  event = "spells of trouble with the bucket"
	restored       event = "restores"
	secondBox      event = "second boxes fenced"
	rotted         event = "flipped bits"
	acknowledged   event = "acknowledged batches"
	deduplicated   event = "retries stored once"
	offsetCommit   event = "offset commits"
	committed      event = "committed transactions"
	fenced         event = "requests of fenced producers"
	lateEnd        event = "late ends of transactions"
	remoteRead     event = "reads from the bucket"
	compactedAway  event = "records missed after compaction"
	retentionDrops event = "deletions by retention"
)

var events = []event{
	powerCut, cutInRecovery, kill, failedCall, stall, fullDisk, clockStep, bucketTrouble, restored, secondBox, rotted,
	acknowledged, deduplicated, offsetCommit, committed, fenced, lateEnd, remoteRead, compactedAway, retentionDrops,
}

// A diary is the story of a run, with the broker's log in it.
type diary struct {
	began time.Time

	mu    sync.Mutex
	lines []string
}

func newDiary() *diary { return &diary{began: time.Now()} }

func (d *diary) note(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, fmt.Sprintf("%8.1fs ", time.Since(d.began).Seconds())+fmt.Sprintf(format, args...))
}

func (d *diary) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = nil
}

func (d *diary) last(lines int) string {
	return strings.Join(d.lines[max(len(d.lines)-lines, 0):], "\n")
}

func (d *diary) Enabled(context.Context, slog.Level) bool { return true }
func (d *diary) WithAttrs([]slog.Attr) slog.Handler       { return d }
func (d *diary) WithGroup(string) slog.Handler            { return d }

func (d *diary) Handle(_ context.Context, r slog.Record) error {
	line := r.Message
	for attr := range r.Attrs {
		line += " " + attr.String()
	}
	d.note("  %s %s", r.Level, line)
	return nil
}
