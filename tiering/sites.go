package tier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"skerry/internal/config"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/manifest"
)

// concurrentSites are looked at together, as a fleet has hundreds.
const concurrentSites = 8

// Site is what a bucket holds under one prefix.
type Site struct {
	Name, Prefix, ClusterID string
	Reaches                 time.Time
	Problem                 string
}

// Sites lists those that the configured prefix can stand for.
func (t *Tier) Sites(ctx context.Context) ([]Site, error) {
	names, err := t.siteNames(ctx)
	if err != nil {
		return nil, err
	}
	sites := make([]Site, len(names))
	var looking errgroup.Group
	looking.SetLimit(concurrentSites)
	for i, name := range names {
		looking.Go(func() (err error) {
			sites[i], err = t.DescribeSite(ctx, name)
			return err
		})
	}
	if err := looking.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(sites, func(s Site) bool { return s.ClusterID == "" && s.Problem == "" }), nil
}

// siteNames returns one empty name if the prefix does not depend on the site.
func (t *Tier) siteNames(ctx context.Context) (names []string, err error) {
	const mark = "\x00"
	folder := t.settings.SitesFolder()
	before, after, varies := strings.Cut(strings.TrimPrefix(t.settings.PrefixFor(mark), folder), mark)
	if !varies {
		return []string{""}, nil
	}
	after, _, _ = strings.Cut(after, "/")
	folders, err := t.bucket.Folders(ctx, folder)
	if errors.Is(err, bucket.ErrDenied) {
		return nil, fmt.Errorf("%w; with keys that reach only one site, name it with --site", err)
	}
	for _, name := range folders {
		name, begins := strings.CutPrefix(name, before)
		if name, ends := strings.CutSuffix(name, after); begins && ends && config.CheckSite(name) == nil {
			names = append(names, name)
		}
	}
	return names, err
}

// DescribeSite returns no cluster id for a folder that is not a site's.
func (t *Tier) DescribeSite(ctx context.Context, name string) (Site, error) {
	site := Site{Name: name, Prefix: t.settings.PrefixFor(name)}
	within := bucket.Within(t.bucket, site.Prefix)
	numbers, err := manifest.List(ctx, within, 1)
	if err != nil || len(numbers) == 0 {
		return site, err
	}
	header, err := manifest.LoadHeader(ctx, within, slices.Max(numbers))
	if err != nil {
		site.Problem = err.Error()
		return site, nil
	}
	if site.ClusterID = header.ClusterID; name == "" {
		site.Name = header.Site
	}
	if header.Restorable {
		site.Reaches = time.UnixMilli(header.Reaches)
	}
	return site, nil
}

// chooseSite returns the wanted site, or else the bucket's only one.
func (t *Tier) chooseSite(ctx context.Context, wanted string) (string, error) {
	if wanted != "" {
		return wanted, nil
	}
	sites, err := t.Sites(ctx)
	switch {
	case err != nil:
		return "", err
	case len(sites) == 0:
		return "", fmt.Errorf("the bucket %s holds no site under the prefix %q", t.settings.Bucket, t.settings.Prefix)
	case len(sites) > 1:
		return "", fmt.Errorf("the bucket %s holds %d sites: choose one with --site; `skerry restore --list` shows them", t.settings.Bucket, len(sites))
	}
	return sites[0].Name, nil
}
