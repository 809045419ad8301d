package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"skerry/internal/auth/clientauth"
	"skerry/internal/auth/sasl"
	"skerry/internal/base/pattern"
	"skerry/internal/base/units"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
)

var forwardSection = tableOf[Forward]{
	name:    "forward",
	example: `brokers = ["kafka.example:9092"]`,
	limit:   forwardsMax,
	keys: []key[Forward]{
		plainKey("name", parseSite, func(f *Forward) *string { return &f.Name }),
		plainKey("brokers", parseBrokers, func(f *Forward) *[]string { return &f.Brokers }, isList),
		plainKey("topics", parseTopicNames, func(f *Forward) *[]string { return &f.Topics }, isList),
		formattedKey("pattern", parseTopicPattern, formatTopicPattern,
			func(f *Forward) *TopicPattern { return &f.Pattern }),
		plainKey("rename", parseRename, func(f *Forward) *string { return &f.Rename }),
		formattedKey("filter", parseFilter, formatFilter, func(f *Forward) *protocol.HeaderFilter { return &f.Filter }),
		plainKey("priority", parsePriority, func(f *Forward) *int { return &f.Priority }, printZero),
		formattedKey("delivery", parseDelivery, formatDelivery, func(f *Forward) *bool { return &f.AtLeastOnce }),
		plainKey("compression", oneOf("zstd", "gzip", "lz4", "snappy", "none"),
			func(f *Forward) *string { return &f.Compression }),
		formattedKey("linger", parseLinger, time.Duration.String, func(f *Forward) *time.Duration { return &f.Linger }),
		plainKey("positions_topic", parsePositionsTopic, func(f *Forward) *string { return &f.PositionsTopic }),
		plainKey("report_status", parseSwitch, func(f *Forward) *bool { return &f.ReportStatus }),
		plainKey("tls", parseSwitch, func(f *Forward) *bool { return &f.Auth.TLS }),
		fileKey("tls_ca", func(f *Forward) *string { return &f.Auth.Files.CA }),
		fileKey("tls_cert", func(f *Forward) *string { return &f.Auth.Files.Cert }),
		fileKey("tls_key", func(f *Forward) *string { return &f.Auth.Files.Key }),
		plainKey("sasl", sasl.ParseMechanism, func(f *Forward) *sasl.Mechanism { return &f.Auth.Mechanism }),
		plainKey("user", parseUserName, func(f *Forward) *string { return &f.Auth.User }),
		fileKey("password_file", func(f *Forward) *string { return &f.Auth.PasswordFile }),
		plainKey("allow_cleartext_password", parseSwitch, func(f *Forward) *bool { return &f.AllowCleartext }),
	},
	open: func(c *Config) *Forward {
		return appendTo(&c.Forwards, Forward{
			Name: strconv.Itoa(len(c.Forwards) + 1), Rename: "{site}.{topic}", PositionsTopic: DefaultPositionsTopic,
			Compression: "zstd", Linger: 500 * time.Millisecond,
			Auth: clientauth.Options{PasswordEnv: forwardPasswordEnv},
		})
	},
	all: func(c *Config) []Forward { return c.Forwards },
	check: func(c *Config, d *document, table node, f *Forward, good bool) {
		if err := f.check(table, c.Forwards[:len(c.Forwards)-1]); err != nil && good {
			d.refuse(table, err)
		}
	},
}.section()

func parseBrokers(text string) ([]string, error) {
	return parseList(text, func(address string) (string, error) { return address, CheckAddress(address) })
}

func parseTopicNames(text string) ([]string, error) {
	return parseList(text, func(name string) (string, error) {
		switch {
		case strings.ContainsAny(name, "*?[]^$|"):
			return "", fmt.Errorf(
				`%q is not a topic's name; a regular expression goes in pattern, as in pattern = "sensor-.*"`, name)
		case topicname.IsInternal(name):
			return "", fmt.Errorf("%s is the broker's own topic", name)
		}
		return name, topicname.Check(name)
	})
}

// likelyGlob finds a * that repeats a plain character, which nobody means.
var likelyGlob = regexp.MustCompile(`(^|[\w-])\*`)

func parseTopicPattern(text string) (TopicPattern, error) {
	if text == "" {
		return TopicPattern{}, nil
	}
	if likelyGlob.MatchString(regexp.MustCompile(`\\.`).ReplaceAllString(text, ".")) {
		return TopicPattern{}, fmt.Errorf("%q is a regular expression, in which any text is written .* and not *; "+
			"try %q", text, likelyGlob.ReplaceAllString(text, "$1.*"))
	}
	whole, err := pattern.Whole(text, forwardPatternMax)
	return TopicPattern{text, whole}, err
}

func formatTopicPattern(p TopicPattern) string { return p.text }

func parseRename(text string) (string, error) {
	if topicname.Check((&Forward{Rename: text}).UpstreamName("site", "topic")) != nil {
		return "", fmt.Errorf(`%q is not a topic's name such as "{site}.{topic}": ASCII letters, digits, ".", "_", `+
			`"-", {site} and {topic}`, text)
	}
	return text, nil
}

func parsePositionsTopic(text string) (string, error) {
	if !strings.Contains(text, sitePlaceholder) || topicname.Check(ExpandSite(text, "site")) != nil {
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

func formatFilter(filter protocol.HeaderFilter) string {
	if filter.Key == "" {
		return ""
	}
	return filter.Key + "=" + strings.Join(filter.Values, ",")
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

func formatDelivery(isAtLeastOnce bool) string {
	if isAtLeastOnce {
		return atLeastOnce
	}
	return exactlyOnce
}

func parseLinger(text string) (time.Duration, error) {
	linger, err := units.ParseDuration(text)
	if linger > forwardLingerMax {
		return 0, fmt.Errorf("%q is above the maximum of %v", text, forwardLingerMax)
	}
	return linger, err
}
