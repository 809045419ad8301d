package tiering

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
)

// trialSite stands in for a site that goes by its cluster id, which only its data directory knows.
const trialSite = "skerry-check"

// Try makes the requests that uploading needs, and says what it found. It fences no box and leaves nothing behind.
func (c *Client) Try(ctx context.Context, site string) (string, error) {
	name := cmp.Or(site, trialSite)
	holds, err := c.describe(ctx, name)
	if err == nil {
		err = c.s3.TryWriting(ctx, c.settings.PrefixFor(name)+"trial-"+rand.Text())
	}
	if err != nil {
		return "", err
	}
	rules, err := c.readRules(ctx, name)
	for _, f := range rules.Findings("") {
		err = errors.Join(err, errors.New(f.What+". "+strings.Join(f.Evidence, " ")+" "+f.Advice))
	}
	if site == "" {
		holds = "the configuration names no site"
	}
	return "reads, writes, conditional writes and deletions work; " + holds, err
}

// TryReading makes the requests that a read-only broker needs.
func (c *Client) TryReading(ctx context.Context, site string) (string, error) {
	activity, err := c.Activity(ctx, site)
	if err != nil {
		return "", err
	}
	return c.describe(ctx, activity.Site)
}

func (c *Client) describe(ctx context.Context, name string) (string, error) {
	switch site, err := c.describeSite(ctx, name); {
	case err != nil:
		return "", err
	case site.Problem != "":
		return "", errors.New(site.Problem)
	case site.ClusterID == "":
		return "the prefix is unused", nil
	case site.Reaches.IsZero():
		return "the prefix holds an unfinished first upload of the cluster " + site.ClusterID, nil
	default:
		reaches := site.Reaches.UTC().Format(time.RFC3339)
		return fmt.Sprintf("the prefix holds the cluster %s, up to %s", site.ClusterID, reaches), nil
	}
}
