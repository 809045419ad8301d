package tiering

import "context"

// KeepProfile has uploads tell read-only brokers whether this site has ACLs on. It comes before Start.
func (t *Tier) KeepProfile(acls bool) { t.rounds.KeepProfile(acls) }

// SiteACLs reads whether a site has ACLs on. Known is false if the site has not said.
func (t *Tier) SiteACLs(ctx context.Context, site string) (on, known bool, err error) {
	profile, err := t.rounds.ReadProfile(ctx, site)
	return profile != nil && profile.ACLs, profile != nil, err
}
