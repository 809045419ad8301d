package tiering

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"skerry/internal/base/bucket"
	"skerry/internal/config"
	"skerry/tiering/internal/manifest"
)

// concurrentSites is how many sites are described at once, since a fleet has hundreds.
const concurrentSites = 8

// Site is what a bucket holds under one prefix.
type Site struct {
	Name      string `json:"site"`
	Prefix    string `json:"prefix"`
	ClusterID string `json:"cluster_id"`
	// Reaches is the time of the state that a restore would get. It is zero until the first upload is complete.
	Reaches time.Time `json:"reaches,omitzero"`
	// Problem says why the site's newest manifest cannot be read.
	Problem string `json:"problem,omitempty"`
}

// Sites lists the bucket's sites. If the credentials may not list them all, it describes only the named one.
func (c *Client) Sites(ctx context.Context, name string) ([]Site, error) {
	sites, err := c.allSites(ctx)
	if name == "" || !errors.Is(err, bucket.ErrDenied) {
		return sites, err
	}
	own, err := c.describeSite(ctx, name)
	if err != nil || own.ClusterID == "" && own.Problem == "" {
		return []Site{}, err
	}
	return []Site{own}, nil
}

// allSites lists the sites that the configured prefix can stand for.
func (c *Client) allSites(ctx context.Context) ([]Site, error) {
	names, err := c.siteNames(ctx)
	if err != nil {
		return nil, err
	}
	sites := make([]Site, len(names))
	var describing errgroup.Group
	describing.SetLimit(concurrentSites)
	for i, name := range names {
		describing.Go(func() (err error) {
			sites[i], err = c.describeSite(ctx, name)
			return err
		})
	}
	if err := describing.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(sites, func(s Site) bool { return s.ClusterID == "" && s.Problem == "" }), nil
}

// siteNames lists the names in the bucket's folders. It returns one empty name if the prefix does not depend on the
// site.
func (c *Client) siteNames(ctx context.Context) (names []string, err error) {
	const mark = "\x00"
	folder := c.settings.SitesFolder()
	before, after, varies := strings.Cut(strings.TrimPrefix(c.settings.PrefixFor(mark), folder), mark)
	if !varies {
		return []string{""}, nil
	}
	after, _, _ = strings.Cut(after, "/")
	folders, err := c.bucket.Folders(ctx, folder)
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

// describeSite reads a site's newest manifest. The cluster id is empty for a folder that is not a site's.
func (c *Client) describeSite(ctx context.Context, name string) (Site, error) {
	site := Site{Name: name, Prefix: c.settings.PrefixFor(name)}
	within := bucket.Within(c.bucket, site.Prefix)
	numbers, err := manifest.List(ctx, within, 1)
	if err != nil || len(numbers) == 0 {
		return site, err
	}
	header, err := manifest.LoadHeader(ctx, within, slices.Max(numbers))
	if err != nil {
		site.Problem = err.Error()
		return site, nil
	}
	site.ClusterID = header.ClusterID
	if name == "" {
		site.Name = header.Site
	}
	if header.Restorable {
		site.Reaches = time.UnixMilli(header.Reaches)
	}
	return site, nil
}

// chooseSite returns the wanted site, or else the bucket's only one.
func (c *Client) chooseSite(ctx context.Context, wanted string) (string, error) {
	if wanted != "" {
		return wanted, nil
	}
	sites, err := c.allSites(ctx)
	switch {
	case err != nil:
		return "", err
	case len(sites) == 0:
		return "", fmt.Errorf("the bucket %s holds no site under the prefix %q", c.settings.Bucket, c.settings.Prefix)
	case len(sites) > 1:
		return "", fmt.Errorf("the bucket %s holds %d sites: choose one with --site; "+
			"`skerry restore --list` shows them", c.settings.Bucket, len(sites))
	}
	return sites[0].Name, nil
}
