package config

import (
	"fmt"
	"regexp"
	"strings"

	"skerry/internal/base/units"
)

const (
	sitePlaceholder = "{site}"
	siteBytesMax    = 64
	bandwidthMin    = 1000
)

var uplinkSection = tableOf[Config]{
	name: "uplink",
	keys: []key[Config]{
		formattedKey("bandwidth", parseBandwidth, formatBandwidth,
			func(c *Config) *int64 { return &c.UplinkBandwidth }),
	},
}.section()

// plainName is what every S3 server takes as a folder, unchanged.
var plainName = regexp.MustCompile(`^[\w=-][\w.=-]*$`)

// ExpandSite replaces each {site} in a template.
func ExpandSite(template, site string) string {
	return strings.ReplaceAll(template, sitePlaceholder, site)
}

// CheckSite says what is wrong with text as a site's name, which goes into object keys and topic names.
func CheckSite(text string) error {
	if len(text) > siteBytesMax || !plainName.MatchString(text) || strings.Contains(text, "=") {
		return fmt.Errorf(`%.80q is not a name such as "north-7": up to %d ASCII letters, digits, ".", "_" and "-", `+
			`with no "." first`, text, siteBytesMax)
	}
	return nil
}

func parseSite(text string) (string, error) { return text, CheckSite(text) }

func parseBandwidth(text string) (int64, error) {
	if text == "0" || strings.EqualFold(text, unlimited) {
		return 0, nil
	}
	rate, err := units.ParseRate(text)
	if err == nil && rate < bandwidthMin {
		err = fmt.Errorf(`%q is below the minimum of 8kbit/s; write "unlimited" for no cap`, text)
	}
	return rate, err
}

func formatBandwidth(rate int64) string {
	if rate == 0 {
		return ""
	}
	return exactSize(rate) + "/s"
}
