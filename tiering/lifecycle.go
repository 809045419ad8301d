package tiering

import (
	"context"
	"time"

	"skerry/internal/health"
)

const (
	rulesInterval = 24 * time.Hour
	// minRulesRetry is the least time between two reads of rules that are harmful or could not be read.
	minRulesRetry = 5 * time.Second
)

// watchRules reads the bucket's versioning and lifecycle rules once a day, and
// sooner after trouble or the first sign of versioning.
func (t *Tier) watchRules(ctx context.Context) {
	var due time.Time
	var sawVersion bool
	for ticks := time.Tick(minRulesRetry); ; {
		if saw := t.client.s3.SawVersion(); saw != sawVersion || !time.Now().Before(due) {
			sawVersion, due = saw, time.Now().Add(rulesInterval)
			rules, err := t.client.readRules(ctx, t.Site())
			if err == nil {
				t.rules.Store(&rules)
			}
			if err != nil || len(rules.Findings("")) > 0 {
				due = time.Now().Add(t.client.settings.UploadInterval)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (c *Client) readRules(ctx context.Context, site string) (health.BucketRules, error) {
	rules, err := c.s3.Rules(ctx, c.settings.PrefixFor(site))
	keepsDeleted := rules.Versioned && !rules.ExpiresVersions
	return health.BucketRules{
		KeepsDeleted: keepsDeleted, Unread: keepsDeleted && rules.Unread, Harmful: rules.Harmful,
	}, err
}
