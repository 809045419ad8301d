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

// Activity tells whether the box that owns a site is still uploading.
type Activity struct {
	Site string
	// Silent is the age of the site's newest manifest, by the server's clock alone. A box that is receiving records
	// publishes another manifest within Quiet.
	Silent, Quiet time.Duration
	// Boot is the newest manifest's boot number, which is at least the one in the latest Claim's Origin.
	Boot int32
}

// Activity describes a site's latest upload, and writes nothing. With no name, it takes the bucket's only site.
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
	if len(listed) == 0 { // The manifest has just been deleted, so there is a newer one.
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
