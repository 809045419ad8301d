package storage

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// These keep the ledger small enough for a journal entry. The log has all.
	maxIncidents = 32
	maxRanges    = 8
)

// Damage is one thing that was found, and what came of it.
type Damage struct {
	Time time.Time `json:"time"`
	File string    `json:"file"`
	Log  LogID     `json:"log,omitempty"`
	What string    `json:"what"`
	// Repaired means that nothing is missing.
	Repaired bool `json:"repaired"`
	// Lost is the offsets of Log that are known to be gone.
	Lost []OffsetRange `json:"lost,omitempty"`
	// Kept is where the damaged bytes now are, if there were any.
	Kept string `json:"kept,omitempty"`

	// exact is Lost before the ledger has joined its ranges. It is for AcceptLosses, and is not stored.
	exact []OffsetRange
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

// withRange adds the offsets from..to to ranges that are in order.
func withRange(ranges []OffsetRange, from, to int64) []OffsetRange {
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
	Incidents []Damage `json:"incidents,omitempty"`
	// These count since the directory was made.
	Repairs     int64 `json:"repairs,omitempty"`
	Losses      int64 `json:"losses,omitempty"`
	LostOffsets int64 `json:"lost_offsets,omitempty"`

	// CatalogInDoubt means that it may lack records, until AcceptDamage. Retention and compaction then drop nothing.
	CatalogInDoubt bool `json:"catalog,omitempty"`
	// RemoteMayHaveMore means that the second tier may hold what the store has lost, until AcceptDamage.
	RemoteMayHaveMore bool `json:"bucket,omitempty"`
	// FencingDue means that open ones may lack records, or an owner, until MarkFenced.
	FencingDue bool `json:"transactions,omitempty"`
	// SalvagedBoot is the last that began without part of the journal or checkpoint. No log has a lower leader epoch.
	SalvagedBoot int32 `json:"boot,omitempty"`
}

func (g Ledger) encode() []byte {
	encoded, _ := json.Marshal(g) // none of its types can fail
	return encoded
}

// add leaves earlier copies of the ledger alone.
func (g *Ledger) add(d Damage) {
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
		oldest := max(slices.IndexFunc(g.Incidents, func(d Damage) bool { return d.Repaired }), 0)
		g.Incidents = slices.Delete(g.Incidents, oldest, oldest+1)
	}
}

// damageState is the store's part in finding and mending damage.
type damageState struct {
	ledger   Ledger
	found    []Damage // by recovery, or since then if collect is set
	collect  bool
	salvaged bool // recovery did without part of the journal or checkpoint
	scrubbed scrubPlace
	suspects suspects
	keeping  sync.Mutex // one file at a time is set aside
}

// Ledger returns what damage has been found.
func (s *Store) Ledger() Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.damage.ledger
}

// AcceptDamage says that somebody has dealt with the damage so far. Retention resumes with the next Open.
func (s *Store) AcceptDamage(ctx context.Context) error {
	return s.amendLedger(ctx, func(g *Ledger) { g.Incidents, g.CatalogInDoubt, g.RemoteMayHaveMore = nil, false, false })
}

// MarkFenced says that all transactions that damage may have touched have been aborted.
func (s *Store) MarkFenced(ctx context.Context) error {
	return s.amendLedger(ctx, func(g *Ledger) { g.FencingDue = false })
}

// ledgerBytes bounds the entry of a ledger that is about to get one more incident.
func (s *Store) ledgerBytes() int64 { return int64(len(s.damage.ledger.encode())) + 2<<10 }

func (s *Store) amendLedger(ctx context.Context, change func(*Ledger)) error {
	return s.durably(ctx, func() error {
		err := s.admit(nil, s.ledgerBytes())
		if err == nil {
			change(&s.damage.ledger)
			s.recordLedger()
		}
		return err
	})
}

func (s *Store) recordLedger() {
	s.recordOwn(entry{kind: entryLedger, data: s.damage.ledger.encode()})
}

// found notes damage during recovery, which logs it once it no longer has to start over.
func (s *Store) found(d Damage) {
	d.Time = time.Now()
	s.damage.ledger.add(d)
	s.damage.found = append(s.damage.found, d)
}

func (s *Store) logFound() {
	for _, d := range s.damage.found {
		s.logDamage(d)
	}
}

// note is found for a running store.
func (s *Store) note(d Damage) {
	if s.found(d); !s.damage.collect {
		s.damage.found = nil
	}
	s.logDamage(d)
}

// noteRepair takes the lock itself. The next checkpoint stores it.
func (s *Store) noteRepair(log LogID, file, what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(Damage{Log: log, File: file, What: what, Repaired: true})
}

func (s *Store) logDamage(d Damage) {
	args := []any{"file", d.File, "what", d.What}
	if len(d.Lost) > 0 {
		args = append(args, "lost_offsets", fmt.Sprint(d.Lost))
	}
	if d.Kept != "" {
		args = append(args, "kept_in", d.Kept)
	}
	if d.Repaired {
		s.log.Warn("repaired damage; nothing is lost", args...)
	} else {
		s.log.Error("damage has cost data", args...)
	}
}
