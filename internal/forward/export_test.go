package forward

import (
	"skerry/internal/config"
)

// PositionsTopic is where, by default, the upstream keeps how far a site has got. Each site
// has its own, or a site that lost its link in mid-transaction would hold up the start of every other.
func PositionsTopic(site string) string { return config.ExpandSite(config.DefaultPositionsTopic, site) }
