package tiering

import (
	"context"
	"time"

	"skerry/storage"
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

// Claim is a site that has been taken from its last box.
type Claim struct {
	Site string
	// Origin is for the new data directory.
	Origin storage.Origin
	// Reaches is the time of the state that it will have.
	Reaches time.Time

	claim *tier.Claim
}

// Claim fences whatever box has a site. With no name, it takes the bucket's only site.
func (t *Tier) Claim(ctx context.Context, site string) (*Claim, error) {
	c, err := t.rounds.Claim(ctx, site)
	if err != nil {
		return nil, err
	}
	return &Claim{Site: c.Site, Origin: c.Origin, Reaches: c.Reaches, claim: c}, nil
}

// Incomplete lists, after Restore, the logs that the bucket did not describe in full.
// Their state has been worked out from their records.
func (c *Claim) Incomplete() []storage.LogID { return c.claim.Incomplete }

// Restore gives the site's logs to a new store, which has the claim's Origin and
// the tier's Remote. Only the broker's own logs are downloaded, and progress is told of their bytes.
func (c *Claim) Restore(ctx context.Context, store *storage.Store, progress func(done, total int64)) error {
	return c.claim.Restore(ctx, store, progress)
}
