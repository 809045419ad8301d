package tier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"skerry/tiering/internal/bucket"
)

const (
	profileKey     = "profile.json"
	profileVersion = 1
)

// Profile is what other boxes need to know of a site's configuration.
type Profile struct {
	Version              int   `json:"version"`
	ACLs                 bool  `json:"acls"`
	UploadIntervalMillis int64 `json:"upload_interval_ms"`
}

// profileState is guarded by the tier's turn.
type profileState struct {
	wanted bool
	acls   bool
	stored Profile
}

// KeepProfile has the rounds store the site's profile. It comes before Start.
func (t *Tier) KeepProfile(acls bool) { t.profile = profileState{wanted: true, acls: acls} }

// storeProfile writes once in each run, and again after a change. A failure holds up no upload.
func (t *Tier) storeProfile(ctx context.Context, now time.Time) {
	p := &t.profile
	if !p.wanted || !t.writer.Owns() {
		p.stored = Profile{} // Another owner may store its own.
		return
	}
	current := Profile{Version: profileVersion, ACLs: p.acls, UploadIntervalMillis: t.uploadInterval().Milliseconds()}
	if current == p.stored {
		return
	}
	encoded, _ := json.Marshal(current) // None of its types can fail.
	if err := t.bucket.Put(ctx, t.writer.Prefix+profileKey, encoded); err != nil {
		t.complain(ctx, now, slog.LevelWarn, "cannot store the site's profile in the bucket; it will be tried again", err)
		return
	}
	p.stored = current
}

// ReadProfile returns nil if a site has stored none that this version can read.
func (t *Tier) ReadProfile(ctx context.Context, site string) (*Profile, error) {
	site, err := t.chooseSite(ctx, site)
	if err != nil {
		return nil, err
	}
	encoded, err := t.bucket.Get(ctx, t.settings.PrefixFor(site)+profileKey)
	if err != nil && !errors.Is(err, bucket.ErrNotFound) {
		return nil, fmt.Errorf("the site's profile: %w", err)
	}
	var p Profile
	if readable := json.Unmarshal(encoded, &p) == nil && p.Version == profileVersion; readable {
		return &p, nil
	}
	return nil, nil //nolint:nilnil // having none is no error
}
