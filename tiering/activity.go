package tiering

import (
	"context"
	"time"

	"skerry/internal/base/bucket"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/writer"
)

// minQuiet is the least time without a manifest after which a box is taken for lost.
const minQuiet = 10 * time.Second

// Activity is the latest sign of life of the box that has a site.
type Activity struct {
	Site string
	// Silent is the age of its newest manifest, by the server's clock alone.
	// A box that takes records publishes another within Quiet.
	Silent, Quiet time.Duration
	// Boot is at least that of the Origin of the latest Claim.
	Boot int32
}

// Activity only lists and reads. With no name, it looks at the bucket's only site.
func (c *Client) Activity(ctx context.Context, site string) (a Activity, err error) {
	if a.Site, err = c.chooseSite(ctx, site); err != nil {
		return a, err
	}
	options := c.writerOptions(a.Site)
	newest, err := writer.Newest(ctx, options)
	if err != nil {
		return a, err
	}
	within := bucket.Within(c.bucket, options.Prefix)
	header, err := manifest.LoadHeader(ctx, within, newest)
	if err != nil {
		return a, err
	}
	listed, err := within.List(ctx, manifest.Key(newest), "")
	if err != nil {
		return a, err
	}
	if len(listed) == 0 { // It has been collected, so there is a newer one.
		return c.Activity(ctx, a.Site)
	}
	profile, err := c.readProfile(ctx, a.Site)
	interval := c.uploadInterval()
	if profile != nil {
		interval = time.Duration(profile.UploadIntervalMillis) * time.Millisecond
	}
	a.Silent = max(c.serverTime().Sub(listed[0].Modified), 0)
	a.Quiet, a.Boot = max(2*interval, minQuiet), header.Boot
	return a, err
}
