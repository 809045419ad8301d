// Package authorizer holds the ACLs that are in force: those that clients have stored in the catalog, and those that a
// file declares.
//
// Each change builds a new, immutable [acl.Policy]. Requests read it without a lock, and may cache a decision for as
// long as [Authorizer.Policy] returns the same pointer. The package also counts and logs denials.
package authorizer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/protocol"
)

// maxStored limits the ACLs in the catalog.
const maxStored = 10_000

// Config is what the broker's files say.
type Config struct {
	acl.Options
	Declared []acl.ACL
}

// Authorizer is safe for concurrent use.
type Authorizer struct {
	catalog *catalog.Catalog
	table   *catalog.Table[acl.ACL]
	log     *slog.Logger
	denials *denials
	current atomic.Pointer[snapshot]

	mu      sync.Mutex
	sources sources
}

// sources is all that a snapshot is made from.
type sources struct {
	Config
	stored     map[string]acl.ACL
	lockedDown bool
}

type snapshot struct {
	sources
	all      []acl.ACL // in order, each once
	declared map[acl.ACL]bool
	policy   *acl.Policy
}

// Open reads the stored ACLs.
func Open(c *catalog.Catalog, config Config, log *slog.Logger) (a *Authorizer, err error) {
	a = &Authorizer{catalog: c, log: log, denials: newDenials(), sources: sources{Config: config}}
	a.table, err = catalog.OpenTable(c, catalog.Schema[acl.ACL]{
		Kind: catalog.ACLs, Plural: "ACLs", Limit: maxStored,
		Check:     func(_ string, entry acl.ACL) error { return entry.Check() },
		Published: func(all map[string]acl.ACL) { a.update(func(s *sources) { s.stored = all }) },
	})
	return a, err
}

// Configure replaces what the files said. Connections that are open follow it from their next request.
func (a *Authorizer) Configure(config Config) { a.update(func(s *sources) { s.Config = config }) }

// LockDown refuses everything to all but super users, or ends that. It is for when stored ACLs may have been lost,
// since without a lost deny the other ACLs could allow too much. The ACLs can still be listed and changed.
func (a *Authorizer) LockDown(on bool) { a.update(func(s *sources) { s.lockedDown = on }) }

func (a *Authorizer) update(change func(*sources)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.sources)
	s := &snapshot{sources: a.sources, declared: map[acl.ACL]bool{}}
	for _, entry := range s.Declared {
		s.declared[entry] = true
	}
	s.all = slices.AppendSeq(slices.Clone(s.Declared), maps.Values(s.stored))
	slices.SortFunc(s.all, acl.Compare)
	s.all = slices.Compact(s.all)
	if s.lockedDown {
		s.policy = acl.NewPolicy(nil, acl.Options{SuperUsers: s.SuperUsers})
	} else {
		s.policy = acl.NewPolicy(s.all, s.Options)
	}
	a.current.Store(s)
	a.catalog.Touch() // This makes groups match their subscription patterns again.
}

// Policy returns the policy in force. Every change makes a new one, so a decision holds while the pointer is the same.
func (a *Authorizer) Policy() *acl.Policy { return a.current.Load().policy }

// Find returns the ACLs that a filter selects, in order.
func (a *Authorizer) Find(filter acl.Filter) (found []acl.ACL) {
	for _, entry := range a.current.Load().all {
		if filter.Matches(entry) {
			found = append(found, entry)
		}
	}
	return found
}

// Create stores ACLs, and returns an error for each. One that is there already is no error.
func (a *Authorizer) Create(ctx context.Context, by string, entries []acl.ACL) []error {
	before := a.table.All()
	errs := a.catalog.Edit(ctx, catalog.Commit, len(entries), func(d *catalog.Draft, i int) error {
		if err := entries[i].Check(); err != nil {
			return protocol.Errorf(kerr.InvalidRequest, "%v", err)
		}
		return a.table.Put(d, recordName(entries[i]), entries[i])
	})
	for i, entry := range entries {
		if _, existed := before[recordName(entry)]; errs[i] == nil && !existed {
			a.log.Info("ACL created", "acl", entry.String(), "by", by)
		}
	}
	return errs
}

// A Deletion is an ACL that a filter selected. It is still in force if there is an error.
type Deletion struct {
	acl.ACL
	Err error
}

// Delete removes the stored ACLs that each filter selects. As in Kafka, one that several select is listed for each.
func (a *Authorizer) Delete(ctx context.Context, by string, filters []acl.Filter) ([][]Deletion, []error) {
	selected, removed, listed := make([][]Deletion, len(filters)), make([][]acl.ACL, len(filters)), 0
	errs := a.catalog.Edit(ctx, catalog.Commit, len(filters), func(d *catalog.Draft, i int) error {
		if err := filters[i].Check(); err != nil {
			return protocol.Errorf(kerr.InvalidRequest, "%v", err)
		}
		found, declared := a.Find(filters[i]), a.current.Load().declared
		if listed += len(found); listed > 2*maxStored {
			return protocol.Errorf(kerr.PolicyViolation, "The filters of one request may select %d ACLs together.",
				2*maxStored)
		}
		for _, entry := range found {
			if a.table.Delete(d, recordName(entry)) {
				removed[i] = append(removed[i], entry)
			}
			deletion := Deletion{ACL: entry}
			if declared[entry] {
				deletion.Err = errDeclared
			}
			selected[i] = append(selected[i], deletion)
		}
		return nil
	})
	for i, err := range errs {
		if err != nil {
			selected[i], removed[i] = nil, nil
		}
		for _, entry := range removed[i] {
			a.log.Info("ACL deleted", "acl", entry.String(), "by", by)
		}
	}
	return selected, errs
}

var errDeclared = protocol.Errorf(kerr.PolicyViolation,
	"This ACL is declared in the broker's configuration file. Remove it there and reload.")

func recordName(entry acl.ACL) string {
	sum := sha256.Sum256([]byte(entry.String()))
	return hex.EncodeToString(sum[:16])
}
