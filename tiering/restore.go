package tiering

import (
	"context"
	"errors"
	"time"

	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/tier"
)

// Site is what a bucket holds under one prefix.
type Site struct {
	Name      string `json:"site"`
	Prefix    string `json:"prefix"`
	ClusterID string `json:"cluster_id"`
	// Reaches is the time of the state that a restore would get. It is zero until the first upload is complete.
	Reaches time.Time `json:"reaches,omitzero"`
	// Problem says why its newest manifest cannot be read.
	Problem string `json:"problem,omitempty"`
}

// Sites lists those that the configured prefix can stand for.
func (t *Tier) Sites(ctx context.Context) ([]Site, error) {
	found, err := t.rounds.Sites(ctx)
	if err != nil {
		return nil, err
	}
	sites := make([]Site, len(found))
	for i, site := range found {
		sites[i] = Site(site)
	}
	return sites, nil
}

// SitesOrOwn is Sites, but with keys that may not list the others it looks only at the named site.
func (t *Tier) SitesOrOwn(ctx context.Context, name string) ([]Site, error) {
	sites, err := t.Sites(ctx)
	if name == "" || !errors.Is(err, bucket.ErrDenied) {
		return sites, err
	}
	own, err := t.rounds.DescribeSite(ctx, name)
	if err != nil || own.ClusterID == "" && own.Problem == "" {
		return []Site{}, err
	}
	return []Site{Site(own)}, nil
}

// Activity is the latest sign of life of the box that has a site.
type Activity struct {
	Site string
	// Silent is the age of its newest manifest, by the server's clock alone.
	// A box that takes records publishes another within Quiet.
	Silent, Quiet time.Duration
	// Boot is at least that of the Origin of the latest Claim.
	Boot int32
}

// Activity changes nothing. With no name, it looks at the bucket's only site.
func (t *Tier) Activity(ctx context.Context, site string) (Activity, error) {
	a, err := t.rounds.Activity(ctx, site)
	return Activity{Site: a.Site, Silent: max(t.s3.Now().Sub(a.Published), 0), Quiet: a.Quiet, Boot: a.Boot}, err
}

// Claim is a site that has been taken from its last box.
type Claim struct {
	Site string
	// Origin is for the new data directory.
	Origin storage.Origin
	// Reaches is the time of the state that it will have.
	Reaches time.Time
	// UnpublishedBytes were uploaded for a manifest after the newest, which never came or has been deleted.
	UnpublishedBytes int64

	claim *tier.Claim
}

// Claim fences whatever box has a site. With no name, it takes the bucket's only site.
func (t *Tier) Claim(ctx context.Context, site string) (*Claim, error) {
	return claimOf(t.rounds.Claim(ctx, site))
}

// Rehearse is Claim, but fences nobody. The store that it restores must never upload.
func (t *Tier) Rehearse(ctx context.Context, site string) (*Claim, error) {
	return claimOf(t.rounds.Rehearse(ctx, site))
}

// Inspect follows a rehearsal, and returns the records that the bucket has lost. It only lists and reads.
func (t *Tier) Inspect(ctx context.Context) ([]health.Unproven, error) {
	gaps, err := t.rounds.Inspect(ctx)
	return t.locate(gaps), err
}

func claimOf(c *tier.Claim, err error) (*Claim, error) {
	if err != nil {
		return nil, err
	}
	return &Claim{Site: c.Site, Origin: c.Origin, Reaches: c.Reaches, UnpublishedBytes: c.UnpublishedBytes, claim: c}, nil
}

// Incomplete lists, after Restore, the logs that the bucket did not describe in full.
// Their state has been worked out from their records.
func (c *Claim) Incomplete() []storage.LogID { return c.claim.Incomplete }

// Restore gives the site's logs to a new store, which has the claim's Origin and
// the tier's Remote. Only the broker's own logs are downloaded, and progress is told of their bytes.
func (c *Claim) Restore(ctx context.Context, store *storage.Store, progress func(done, total int64)) error {
	return c.claim.Restore(ctx, store, progress)
}
