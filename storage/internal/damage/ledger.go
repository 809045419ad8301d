// Package damage is the store's record of what has gone wrong on the disk.
//
// The [Ledger] lists the damage that was found, and lasts from start to start in the journal and in checkpoints.
// The [Tracker] keeps it while the store is open, and sets damaged bytes aside. [Suspects] are the segments that
// could not be read, and wait for package repair. Any part may report damage: each type here has its own lock.
package damage

import (
	"encoding/json"
	"fmt"
	"skerry/storage/internal/segment"
	"slices"
	"time"
)

const (
	// These limits keep the ledger small enough for a journal entry. The broker's log has every incident.
	maxIncidents = 32
	maxRanges    = 8
)

// Incident is one thing that was found, and what came of it.
type Incident struct {
	Time time.Time     `json:"time"`
	File string        `json:"file"`
	Log  segment.LogID `json:"log,omitempty"`
	What string        `json:"what"`
	// Repaired means that nothing is missing.
	Repaired bool `json:"repaired"`
	// Lost is the offsets of Log that are known to be gone.
	Lost []OffsetRange `json:"lost,omitempty"`
	// Kept is where the damaged bytes now are, if there were any.
	Kept string `json:"kept,omitempty"`

	// Exact is Lost before the ledger has joined its ranges. It is not stored.
	Exact []OffsetRange `json:"-"`
}

// OffsetRange is the offsets from First to Last.
type OffsetRange struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (r OffsetRange) String() string {
	if r.First == r.Last {
		return fmt.Sprint(r.First)
	}
	return fmt.Sprintf("%d to %d", r.First, r.Last)
}

// WithRange adds the offsets from..to to ranges that are in order.
func WithRange(ranges []OffsetRange, from, to int64) []OffsetRange {
	switch n := len(ranges); {
	case from >= to:
	case n > 0 && ranges[n-1].Last+1 == from:
		ranges[n-1].Last = to - 1
	default:
		ranges = append(ranges, OffsetRange{from, to - 1})
	}
	return ranges
}

// Ledger is a data directory's lasting record of damage.
type Ledger struct {
	// Incidents are the latest since the last AcceptDamage, oldest first. If there are too many, repairs go first.
	Incidents []Incident `json:"incidents,omitempty"`
	// These totals count since the directory was made.
	Repairs     int64 `json:"repairs,omitempty"`
	Losses      int64 `json:"losses,omitempty"`
	LostOffsets int64 `json:"lost_offsets,omitempty"`

	// CatalogInDoubt means that the catalog may lack records. Until AcceptDamage, retention and compaction
	// drop nothing.
	CatalogInDoubt bool `json:"catalog,omitempty"`
	// RemoteMayHaveMore means that the remote tier may hold what the store has lost, until AcceptDamage.
	RemoteMayHaveMore bool `json:"bucket,omitempty"`
	// FencingDue means that open transactions may lack records, or an owner, until MarkFenced.
	FencingDue bool `json:"transactions,omitempty"`
	// SalvagedBoot is the last boot that began without part of the journal or checkpoint. No log has a lower
	// leader epoch.
	SalvagedBoot int32 `json:"boot,omitempty"`
}

// Encode returns the ledger as it is stored.
func (g Ledger) Encode() []byte {
	encoded, _ := json.Marshal(g) // None of its types can fail.
	return encoded
}

// add notes an incident, and leaves earlier copies of the ledger alone.
func (g *Ledger) add(d Incident) {
	if d.Repaired {
		g.Repairs++
	} else {
		g.Losses++
	}
	for _, r := range d.Lost {
		g.LostOffsets += r.Last - r.First + 1
	}
	if n := len(d.Lost); n > maxRanges {
		d.Lost = append(slices.Clone(d.Lost[:maxRanges-1]), OffsetRange{d.Lost[maxRanges-1].First, d.Lost[n-1].Last})
		d.What += " Only part of the last range is gone."
	}
	if g.Incidents = append(slices.Clone(g.Incidents), d); len(g.Incidents) > maxIncidents {
		oldest := max(slices.IndexFunc(g.Incidents, func(d Incident) bool { return d.Repaired }), 0)
		g.Incidents = slices.Delete(g.Incidents, oldest, oldest+1)
	}
}

// AcceptLossesIn removes a file's incidents that have cost records, and returns the offsets.
func (g *Ledger) AcceptLossesIn(file string) (lost []OffsetRange) {
	g.Incidents = slices.DeleteFunc(slices.Clone(g.Incidents), func(d Incident) bool {
		accepted := d.File == file && !d.Repaired
		if accepted && d.Exact != nil {
			lost = append(lost, d.Exact...)
		} else if accepted {
			lost = append(lost, d.Lost...)
		}
		return accepted
	})
	return lost
}
