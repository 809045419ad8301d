package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// An event is something that at least one seed must meet, or the test has shown nothing about it.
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
	corrupted      event = "flipped bits"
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
	powerCut, cutInRecovery, kill, failedCall, stall, fullDisk, clockStep, bucketTrouble, restored,
	secondBox, corrupted,
	acknowledged, deduplicated, offsetCommit, committed, fenced, lateEnd, remoteRead, compactedAway, retentionDrops,
}

// A trace records what happened under one seed, with the broker's log. A failure prints it.
type trace struct {
	began time.Time

	mu    sync.Mutex
	lines []string
}

func newTrace() *trace { return &trace{began: time.Now()} }

func (d *trace) note(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, fmt.Sprintf("%8.1fs ", time.Since(d.began).Seconds())+fmt.Sprintf(format, args...))
}

func (d *trace) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = nil
}

func (d *trace) last(lines int) string {
	return strings.Join(d.lines[max(len(d.lines)-lines, 0):], "\n")
}

func (d *trace) Enabled(context.Context, slog.Level) bool { return true }
func (d *trace) WithAttrs([]slog.Attr) slog.Handler       { return d }
func (d *trace) WithGroup(string) slog.Handler            { return d }

func (d *trace) Handle(_ context.Context, r slog.Record) error {
	line := r.Message
	for attr := range r.Attrs {
		line += " " + attr.String()
	}
	d.note("  %s %s", r.Level, line)
	return nil
}
