package tier

import (
	"context"
	"time"

	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/writer"
)

// minQuiet is the least time without a manifest after which a box is taken for lost.
const minQuiet = 10 * time.Second

// Activity is the latest sign of life of the box that has a site.
type Activity struct {
	Site string
	// Published is when its newest manifest was stored. It is by the server's clock, since either box's may be wrong.
	Published time.Time
	// Quiet is how long a box that takes records can go without another.
	Quiet time.Duration
	Boot  int32
}

// Activity only lists and reads. With no name, it looks at the bucket's only site.
func (t *Tier) Activity(ctx context.Context, site string) (a Activity, err error) {
	if a.Site, err = t.chooseSite(ctx, site); err != nil {
		return a, err
	}
	options := t.writerOptions(a.Site)
	newest, err := writer.Newest(ctx, options)
	if err != nil {
		return a, err
	}
	within := bucket.Within(t.bucket, options.Prefix)
	header, err := manifest.LoadHeader(ctx, within, newest)
	if err != nil {
		return a, err
	}
	listed, err := within.List(ctx, manifest.Key(newest), "")
	if err != nil {
		return a, err
	}
	if len(listed) == 0 { // It has been collected, so there is a newer one.
		return t.Activity(ctx, a.Site)
	}
	profile, err := t.ReadProfile(ctx, a.Site)
	interval := t.uploadInterval()
	if profile != nil {
		interval = time.Duration(profile.UploadIntervalMillis) * time.Millisecond
	}
	a.Published, a.Quiet, a.Boot = listed[0].Modified, max(2*interval, minQuiet), header.Boot
	return a, err
}
