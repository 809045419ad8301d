package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"skerry/internal/auth/sasl"
	"skerry/internal/base/pattern"
	"skerry/internal/base/units"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
)

var forwardKeys = keyTable{
	"forward.name":          into(parseSite, func(c *Config) *string { return &c.lastForward().Name }),
	"forward.brokers":       into(parseBrokers, func(c *Config) *[]string { return &c.lastForward().Brokers }),
	"forward.topics":        into(parseTopicNames, func(c *Config) *[]string { return &c.lastForward().Topics }),
	"forward.pattern":       into(parseTopicPattern, func(c *Config) *TopicPattern { return &c.lastForward().Pattern }),
	"forward.rename":        into(parseRename, func(c *Config) *string { return &c.lastForward().Rename }),
	"forward.filter":        into(parseFilter, func(c *Config) *protocol.HeaderFilter { return &c.lastForward().Filter }),
	"forward.priority":      into(parsePriority, func(c *Config) *int { return &c.lastForward().Priority }),
	"forward.delivery":      into(parseDelivery, func(c *Config) *bool { return &c.lastForward().AtLeastOnce }),
	"forward.compression":   into(oneOf("zstd", "gzip", "lz4", "snappy", "none"), func(c *Config) *string { return &c.lastForward().Compression }),
	"forward.linger":        into(parseLinger, func(c *Config) *time.Duration { return &c.lastForward().Linger }),
	"forward.report_status": into(parseSwitch, func(c *Config) *bool { return &c.lastForward().ReportStatus }),
	"forward.tls":           into(parseSwitch, func(c *Config) *bool { return &c.lastForward().Auth.TLS }),
	"forward.tls_ca":        into(parseFile, func(c *Config) *string { return &c.lastForward().Auth.Files.CA }),
	"forward.tls_cert":      into(parseFile, func(c *Config) *string { return &c.lastForward().Auth.Files.Cert }),
	"forward.tls_key":       into(parseFile, func(c *Config) *string { return &c.lastForward().Auth.Files.Key }),
	"forward.sasl":          into(sasl.ParseMechanism, func(c *Config) *sasl.Mechanism { return &c.lastForward().Auth.Mechanism }),
	"forward.user":          into(parseUserName, func(c *Config) *string { return &c.lastForward().Auth.User }),
	"forward.password_file": into(parseFile, func(c *Config) *string { return &c.lastForward().Auth.PasswordFile }),

	"forward.positions_topic": into(parsePositionsTopic, func(c *Config) *string { return &c.lastForward().PositionsTopic }),

	"forward.allow_cleartext_password": into(parseSwitch, func(c *Config) *bool { return &c.lastForward().AllowCleartext }),
}

func (c *Config) lastForward() *Forward { return &c.Forwards[len(c.Forwards)-1] }

func parseBrokers(text string) ([]string, error) {
	return parseList(text, func(address string) (string, error) { return address, CheckAddress(address) })
}

func parseTopicNames(text string) ([]string, error) {
	return parseList(text, func(name string) (string, error) {
		switch {
		case strings.ContainsAny(name, "*?[]^$|"):
			return "", fmt.Errorf(`%q is not a topic's name; a regular expression goes in pattern, as in pattern = "sensor-.*"`, name)
		case catalog.IsInternal(name):
			return "", fmt.Errorf("%s is the broker's own topic", name)
		}
		return name, catalog.CheckName(name)
	})
}

// likelyGlob finds a * that repeats a plain character, which nobody means.
var likelyGlob = regexp.MustCompile(`(^|[\w-])\*`)

func parseTopicPattern(text string) (TopicPattern, error) {
	if text == "" {
		return TopicPattern{}, nil
	}
	if likelyGlob.MatchString(regexp.MustCompile(`\\.`).ReplaceAllString(text, ".")) {
		return TopicPattern{}, fmt.Errorf("%q is a regular expression, in which any text is written .* and not *; try %q", text, likelyGlob.ReplaceAllString(text, "$1.*"))
	}
	whole, err := pattern.Whole(text, forwardPatternMax)
	return TopicPattern{text, whole}, err
}

func parseRename(text string) (string, error) {
	if catalog.CheckName((&Forward{Rename: text}).UpstreamName("site", "topic")) != nil {
		return "", fmt.Errorf(`%q is not a topic's name such as "{site}.{topic}": ASCII letters, digits, ".", "_", "-", {site} and {topic}`, text)
	}
	return text, nil
}

func parsePositionsTopic(text string) (string, error) {
	if !strings.Contains(text, sitePlaceholder) || catalog.CheckName(ExpandSite(text, "site")) != nil {
		return "", fmt.Errorf(`%q is not a topic's name with {site} in it, such as "skerry-positions.{site}"`, text)
	}
	return text, nil
}

func parseFilter(text string) (protocol.HeaderFilter, error) {
	filter, err := settings.ParseFilter(text)
	if err != nil || text == "" {
		return filter, fmt.Errorf(`%q is not a header and its values, such as "level=alarm,warning"`, text)
	}
	return filter, nil
}

func parsePriority(text string) (int, error) {
	priority, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number; a higher one goes first, and the default is 0", text)
	}
	return priority, nil
}

func parseDelivery(text string) (isAtLeastOnce bool, err error) {
	switch separators.Replace(strings.ToLower(text)) {
	case separators.Replace(exactlyOnce):
		return false, nil
	case separators.Replace(atLeastOnce):
		return true, nil
	}
	return false, fmt.Errorf("%q is not %q or %q", text, exactlyOnce, atLeastOnce)
}

func parseLinger(text string) (time.Duration, error) {
	linger, err := units.ParseDuration(text)
	if linger > forwardLingerMax {
		return 0, fmt.Errorf("%q is above the maximum of %v", text, forwardLingerMax)
	}
	return linger, err
}
