// Package audit finds what a site's prefix has lost, by comparing it with its newest manifest.
//
//	audit.go     the three checks: Scrub (listings and samples), Verify (every byte) and Present (some ranges)
//	listing.go   which objects the bucket has, and their sizes
//	presence.go  whether the objects that a stream needs are in the listing
//	content.go   whether a stream's bytes pass their checksums
//
// An audit only reads, and takes no lock against uploads or deletion. An object may therefore vanish because a newer
// manifest has dropped it, so a fault counts only if a manifest that was read afterwards still names the object.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

const (
	// MaxFaults bounds the memory that the loss of a whole prefix can take.
	MaxFaults = 20_000
	// samples is how many random places each scrub reads.
	samples = 4
	// verifiers is how many segments are verified at once. Each holds one window of each stream in memory.
	verifiers = 4
	// maxRechecks bounds the retries for a range that keeps moving to other objects, and for a manifest that keeps
	// being replaced.
	maxRechecks = 4
)

// Cause is what is wrong with an object.
type Cause string

// The causes, as they end a sentence about the object.
const (
	Missing Cause = "is missing"
	Short   Cause = "is cut short"
	Damaged Cause = "is damaged"
)

// Fault is a range of a stream that the bucket cannot give back.
type Fault struct {
	storage.StreamRange
	Object extent.Object
	Cause  Cause
	// Hole means that the bucket returns no bytes at all for the range.
	Hole bool
	// Offsets are the records that cannot be read while the fault lasts.
	Offsets storage.OffsetRange
}

func (f Fault) String() string {
	if f.Object == (extent.Object{}) {
		return "the manifest " + string(f.Cause)
	}
	return f.Object.Key() + " " + string(f.Cause)
}

// ByOffset orders faults by log and first offset.
func ByOffset(a, b Fault) int {
	return cmp.Or(cmp.Compare(a.Segment.Log, b.Segment.Log), cmp.Compare(a.Offsets.First, b.Offsets.First))
}

// ManifestError means that the bucket is reachable, but its newest manifest is missing or damaged.
type ManifestError struct{ error }

func (e ManifestError) Unwrap() error { return e.error }

// Auditor is safe for concurrent use.
type Auditor struct {
	site  *metered
	store *storage.Store
	// reader is given each page that is read, so that deleting its segment need not download it again.
	reader *reader.Reader
	// latest caches the newest manifest, so that concurrent calls of Confirm need not each read it.
	latest atomic.Pointer[manifest.Manifest]
}

// New returns an auditor of a site's prefix, and of the store that uploads to it or mirrors it.
func New(site bucket.Bucket, store *storage.Store, pages *reader.Reader) *Auditor {
	return &Auditor{site: &metered{Bucket: site}, store: store, reader: pages}
}

// Cost estimates the bytes that the auditor's requests have moved over the uplink, with their headers.
func (a *Auditor) Cost() int64 { return a.site.bytes.Load() }

// LoadNewest reads the newest manifest and all its parents from the bucket. Its number must be atLeast or higher.
func (a *Auditor) LoadNewest(ctx context.Context, atLeast int64) (*manifest.Manifest, error) {
	m, err := a.newest(ctx, atLeast, nil)
	if err != nil {
		return nil, err
	}
	if m.Torn() {
		return nil, ManifestError{
			fmt.Errorf("%s lacks records that were too long for its format", manifest.Key(m.Number)),
		}
	}
	m.ShareParts(a.reader.Manifest()) // A check can take hours, and would hold a second copy throughout.
	return m, nil
}

// newest loads the newest manifest, without reading again the parents that known has.
func (a *Auditor) newest(ctx context.Context, atLeast int64, known *manifest.Manifest) (*manifest.Manifest, error) {
	var failed int64
	var failure error
	for range maxRechecks {
		numbers, err := manifest.List(ctx, a.site, atLeast)
		if err != nil {
			return nil, err
		}
		newest := slices.Max(append(numbers, 0))
		switch {
		case newest == 0:
			return nil, ManifestError{fmt.Errorf("%s is missing, and there is no later one", manifest.Key(atLeast))}
		case newest == failed:
			return nil, ManifestError{failure}
		case known != nil && newest == known.Number:
			return known, nil
		}
		m, err := manifest.Load(ctx, a.site, newest, known)
		if !reader.IsDataLoss(err) {
			return m, err
		}
		failed, failure = newest, err // The manifest may have been replaced since the listing.
	}
	return nil, failure
}

// Scrub makes sure that each object that a manifest names is there at its size, and reads a few samples.
// It also looks again at earlier faults.
func (a *Auditor) Scrub(ctx context.Context, m *manifest.Manifest, earlier []Fault) ([]Fault, error) {
	c := a.newCheck(ctx, m)
	c.listing.wide = true
	ids, total := a.segments(m)
	for _, id := range ids {
		for stream := range storage.StreamCount {
			if err := c.present(whole(id, stream)); err != nil {
				return nil, err
			}
		}
	}
	for i := 0; i < samples && total > 0; i++ {
		if err := c.sample(ids, rand.Int64N(total)); err != nil {
			return nil, err
		}
	}
	return a.Confirm(ctx, m, slices.Concat(c.faults, earlier))
}

// Verify reads every byte that a manifest names. Progress is told of the bytes of records.
func (a *Auditor) Verify(ctx context.Context, m *manifest.Manifest, progress func(done, total int64)) ([]Fault, error) {
	ids, total := a.segments(m)
	var mu sync.Mutex
	var found []Fault
	var done int64
	progress(0, total)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(verifiers)
	for i := 0; i < len(ids) && groupCtx.Err() == nil; i++ {
		group.Go(func() error {
			c := a.newCheck(groupCtx, m)
			err := c.verify(ids[i], func(bytes int64) {
				mu.Lock()
				defer mu.Unlock()
				done += bytes
				progress(min(done, total), total)
			})
			if err != nil {
				return err
			}
			for i := range c.faults {
				c.faults[i].Cause = Damaged // Bytes that have moved to another object have yet to be read.
			}
			faults, err := a.Confirm(groupCtx, m, c.faults)
			mu.Lock()
			defer mu.Unlock()
			found = append(found, faults[:min(len(faults), MaxFaults-len(found))]...)
			return err
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	return coalesce(found), nil
}

// Present makes sure that the objects of some ranges are there at their sizes.
func (a *Auditor) Present(ctx context.Context, m *manifest.Manifest, ranges []storage.StreamRange) ([]Fault, error) {
	c := a.newCheck(ctx, m)
	c.trustsCache = true
	for _, r := range ranges {
		if err := c.present(r); err != nil {
			return nil, err
		}
	}
	return a.Confirm(ctx, m, c.faults)
}

// Confirm checks suspected faults against the newest manifest, and returns the real ones in order, with their offsets.
// It reads the bytes of the suspects whose cause is Damaged. The manifest known must be no newer than the bucket's.
func (a *Auditor) Confirm(ctx context.Context, known *manifest.Manifest, suspects []Fault) ([]Fault, error) {
	for try := 1; len(suspects) > 0; try++ {
		if latest := a.latest.Load(); latest != nil && latest.Number > known.Number {
			known = latest
		}
		m, err := a.newest(ctx, known.Number, known)
		if err != nil {
			return nil, err
		}
		a.latest.Store(m)
		c := a.newCheck(ctx, m)
		blamed := map[extent.Object]bool{}
		for _, f := range coalesce(suspects) {
			blamed[f.Object] = true
			if err := c.examine(f); err != nil {
				return nil, err
			}
		}
		if try == maxRechecks || !slices.ContainsFunc(c.faults, func(f Fault) bool { return !blamed[f.Object] }) {
			return c.withOffsets()
		}
		known, suspects = m, c.faults
	}
	return nil, nil
}

// segments lists a manifest's segments, except those that only wait to be deleted, and returns their bytes of records.
func (a *Auditor) segments(m *manifest.Manifest) (ids []storage.SegmentID, total int64) {
	for id := range m.SegmentsSince(0) {
		if seg := m.Segment(id); a.needed(id, seg) {
			ids, total = append(ids, id), total+seg.Streams[storage.DataStream].Span()
		}
	}
	return ids, total
}

func (a *Auditor) needed(id storage.SegmentID, seg manifest.Segment) bool {
	if len(seg.State) > 0 {
		return true
	}
	_, inLog := a.store.Tier().LocalFrom(id)
	return inLog
}

func whole(id storage.SegmentID, stream storage.Stream) storage.StreamRange {
	return storage.StreamRange{Segment: id, Stream: stream, To: math.MaxInt64}
}

// check is one pass over the bucket under one manifest.
type check struct {
	*Auditor
	ctx      context.Context
	manifest *manifest.Manifest
	listing  listing
	pages    map[pageID]extent.List
	// trustsCache allows a page to come from the reader's memory, once a listing has shown its object.
	trustsCache bool
	// unchecked has the shared objects that have not been seen whole, in order. It is nil until it is needed.
	unchecked []extent.Object
	faults    []Fault
}

func (a *Auditor) newCheck(ctx context.Context, m *manifest.Manifest) *check {
	return &check{Auditor: a, ctx: ctx, manifest: m, listing: listing{site: a.site}, pages: map[pageID]extent.List{}}
}

func (c *check) add(f Fault) {
	if n := len(c.faults); n < MaxFaults && (n == 0 || c.faults[n-1] != f) {
		c.faults = append(c.faults, f)
	}
}

func (c *check) examine(f Fault) error {
	switch {
	case !c.needed(f.Segment, c.manifest.Segment(f.Segment)):
		return nil
	case f.Cause != Damaged:
		return c.present(f.StreamRange)
	}
	seg, err := c.open(f.Segment)
	if err != nil {
		return err
	}
	return seg.read(f.StreamRange)
}

func (c *check) withOffsets() ([]Fault, error) {
	faults := coalesce(c.faults)
	var seg *segment
	var err error
	for i, f := range faults {
		if seg == nil || seg.id != f.Segment {
			if seg, err = c.open(f.Segment); err != nil {
				return nil, err
			}
		}
		faults[i].Offsets = seg.copy.Offsets(f.StreamRange)
	}
	return faults, c.ctx.Err()
}

// coalesce sorts faults, and merges the adjacent faults of one object.
func coalesce(faults []Fault) (merged []Fault) {
	for _, f := range slices.SortedFunc(slices.Values(faults), compare) {
		if n := len(merged); n > 0 {
			last := &merged[n-1]
			same := last.Segment == f.Segment && last.Stream == f.Stream && last.Object == f.Object
			if same && last.Cause == f.Cause && last.Hole == f.Hole && f.From <= last.To {
				last.To = max(last.To, f.To)
				continue
			}
		}
		merged = append(merged, f)
	}
	return merged
}

func compare(a, b Fault) int {
	x, y := a.Segment, b.Segment
	return cmp.Or(
		cmp.Compare(x.Log, y.Log), cmp.Compare(x.Base, y.Base), cmp.Compare(x.Generation, y.Generation),
		cmp.Compare(a.Stream, b.Stream), cmp.Compare(a.From, b.From),
	)
}

// Merge returns the faults of both lists in order.
func Merge(a, b []Fault) []Fault {
	all := slices.SortedFunc(slices.Values(slices.Concat(a, b)), compare)
	all = slices.CompactFunc(all, func(x, y Fault) bool {
		return x.StreamRange == y.StreamRange && x.Object == y.Object
	})
	return all[:min(len(all), MaxFaults)]
}

var errContradiction = errors.New("the bucket lists the object at its full size, but does not give it")
