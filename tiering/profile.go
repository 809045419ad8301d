package tiering

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"skerry/internal/base/bucket"
)

const (
	profileKey     = "profile.json"
	profileVersion = 1
)

// siteProfile is what other boxes need to know of a site's configuration.
type siteProfile struct {
	Version              int   `json:"version"`
	ACLs                 bool  `json:"acls"`
	UploadIntervalMillis int64 `json:"upload_interval_ms"`
}

// profileState tracks what has been stored of the profile. Tier.siteLock guards it.
type profileState struct {
	wanted bool
	acls   bool
	stored siteProfile
}

// KeepProfile makes uploads store the site's profile, which tells read-only brokers whether ACLs are on. It must be
// called before Start.
func (t *Tier) KeepProfile(acls bool) { t.profile = profileState{wanted: true, acls: acls} }

// storeProfile writes the profile once for each Tier, and again after a change. A failure does not hold up uploads.
func (t *Tier) storeProfile(ctx context.Context, now time.Time) {
	p := &t.profile
	if !p.wanted || !t.writer.Owns() {
		p.stored = siteProfile{} // Another owner may store its own.
		return
	}
	current := siteProfile{
		Version: profileVersion, ACLs: p.acls, UploadIntervalMillis: t.client.uploadInterval().Milliseconds(),
	}
	if current == p.stored {
		return
	}
	encoded, _ := json.Marshal(current) // None of its types can fail.
	if err := t.client.bucket.Put(ctx, t.writer.Prefix+profileKey, encoded); err != nil {
		t.logRateLimited(ctx, now, slog.LevelWarn,
			"cannot store the site's profile in the bucket; it will be tried again", err)
		return
	}
	p.stored = current
}

// SiteACLs reads whether a site has ACLs on. If the site has stored no profile, known is false.
func (c *Client) SiteACLs(ctx context.Context, site string) (on, known bool, err error) {
	p, err := c.readProfile(ctx, site)
	return p != nil && p.ACLs, p != nil, err
}

// readProfile returns nil if the site has stored no profile that this version can read.
func (c *Client) readProfile(ctx context.Context, site string) (*siteProfile, error) {
	site, err := c.chooseSite(ctx, site)
	if err != nil {
		return nil, err
	}
	encoded, err := c.bucket.Get(ctx, c.settings.PrefixFor(site)+profileKey)
	if err != nil && !errors.Is(err, bucket.ErrNotFound) {
		return nil, fmt.Errorf("the site's profile: %w", err)
	}
	var p siteProfile
	if readable := json.Unmarshal(encoded, &p) == nil && p.Version == profileVersion; readable {
		return &p, nil
	}
	return nil, nil //nolint:nilnil // having none is no error
}
