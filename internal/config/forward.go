package config

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/clientauth"
	"skerry/internal/auth/sasl"
	"skerry/protocol"
)

// Forward is a [[forward]] section: which topics go to which cluster.
type Forward struct {
	Name    string // its place in the file, from "1", unless it is set
	Brokers []string
	Auth    clientauth.Options
	// AllowCleartext lets a PLAIN password cross the network without TLS.
	AllowCleartext bool
	PositionsTopic string // with {site}

	Topics  []string
	Pattern TopicPattern
	Rename  string // with {site} and {topic}
	Filter  protocol.HeaderFilter

	Priority     int // higher goes first
	AtLeastOnce  bool
	Compression  string
	Linger       time.Duration // the least time between two commits while there is no backlog
	ReportStatus bool
}

// TopicPattern is a regular expression for whole names. The zero value matches none.
type TopicPattern struct {
	text  string
	whole *regexp.Regexp
}

// DefaultPositionsTopic is the upstream topic that records how far a site has forwarded.
const DefaultPositionsTopic = "__skerry_positions." + sitePlaceholder

const (
	topicPlaceholder   = "{topic}"
	forwardsMax        = 16
	forwardPatternMax  = 10_000 // steps
	forwardLingerMax   = time.Minute
	forwardPasswordEnv = "SKERRY_FORWARD_PASSWORD"
	exactlyOnce        = "exactly-once"
	atLeastOnce        = "at-least-once"
)

// Takes reports whether the section names a topic. A pattern leaves out the topics that brokers keep for themselves.
func (f *Forward) Takes(topic string) bool {
	return slices.Contains(f.Topics, topic) ||
		f.Pattern.whole != nil && !strings.HasPrefix(topic, "__") && f.Pattern.whole.MatchString(topic)
}

// UpstreamName is what a topic is called there.
func (f *Forward) UpstreamName(site, topic string) string {
	return strings.ReplaceAll(ExpandSite(f.Rename, site), topicPlaceholder, topic)
}

// PositionsName is the upstream topic that has a site's positions.
func (f *Forward) PositionsName(site string) string { return ExpandSite(f.PositionsTopic, site) }

// CheckLogin refuses a section that would send its password across the network as it is.
func (f *Forward) CheckLogin() error {
	for _, address := range f.Brokers {
		if err := f.CheckLoginAt(address); err != nil {
			return err
		}
	}
	return nil
}

// CheckLoginAt is CheckLogin for one of the upstream's brokers.
func (f *Forward) CheckLoginAt(address string) error {
	host, _, _ := net.SplitHostPort(address)
	usesTLS := f.Auth.TLS || f.Auth.Files != certs.Files{}
	if f.Auth.Mechanism != sasl.Plain || usesTLS || f.AllowCleartext || IsLoopbackHost(host) {
		return nil
	}
	return fmt.Errorf("PLAIN without TLS would show the password to the network on its way to %s; "+
		"set tls = true, use SCRAM, or inside a VPN set allow_cleartext_password = true", address)
}

// CheckForwardLogins calls CheckLogin for every section. A broker starts even if this fails, with those sections off.
func (c *Config) CheckForwardLogins() (failures error) {
	for _, f := range c.Forwards {
		if err := f.CheckLogin(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("[[forward]] %s: %w", f.Name, err))
		}
	}
	return failures
}

// OneToOne reports whether each upstream topic receives from only one topic of one site.
func (f *Forward) OneToOne() bool {
	return strings.Contains(f.Rename, sitePlaceholder) && strings.Contains(f.Rename, topicPlaceholder)
}

// SharedBySites reports whether other sites with the same section send to the same upstream topics.
func (f *Forward) SharedBySites() bool { return !strings.Contains(f.Rename, sitePlaceholder) }

// SameUpstream reports whether two sections have a broker in common.
func (f *Forward) SameUpstream(other *Forward) bool {
	return slices.ContainsFunc(f.Brokers, func(broker string) bool { return slices.Contains(other.Brokers, broker) })
}

// CheckForwards reads the certificates and passwords that the sections name. A broker starts without
// them, since its own clients do not need the upstream.
func (c *Config) CheckForwards() (failures error) {
	for _, f := range c.Forwards {
		if _, err := f.Auth.Load(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("[[forward]] %s: %w", f.Name, err))
		}
	}
	return failures
}

func (f *Forward) check(table node, earlier []Forward) error {
	hasFiles := f.Auth.Files.CA != "" || f.Auth.Files.Cert != ""
	switch {
	case len(f.Brokers) == 0:
		return errors.New(`brokers is missing; add a line such as brokers = ["kafka.example:9092"]`)
	case len(f.Topics) == 0 && f.Pattern.whole == nil && !f.ReportStatus:
		return errors.New(`it forwards nothing; add topics = ["events"], or pattern = ".*" for all`)
	case table.has([]string{"tls"}) && !f.Auth.TLS && hasFiles:
		return errors.New("tls is false, and yet certificates are named; remove one or the other")
	case f.Auth.Files.Key != "" && f.Auth.Files.Cert == "":
		return errors.New("tls_key needs tls_cert")
	case f.Auth.User == "" && (f.Auth.Mechanism != "" || f.Auth.PasswordFile != ""):
		return errors.New(`user is missing; add a line such as user = "{site}"`)
	}
	for _, other := range earlier {
		switch {
		case other.Name == f.Name:
			return fmt.Errorf("two sections are named %q", f.Name)
		case f.SameUpstream(&other) && f.Rename == other.Rename && f.FilterText() != other.FilterText() &&
			f.mayOverlap(&other):
			return fmt.Errorf("it has another filter than section %s, and could fill the same upstream topic from "+
				"the same local one; change `rename` in one of them", other.Name)
		}
	}
	return nil
}

func (f *Forward) mayOverlap(other *Forward) bool {
	return f.Pattern.whole != nil && other.Pattern.whole != nil || slices.ContainsFunc(f.Topics, other.Takes) ||
		slices.ContainsFunc(other.Topics, f.Takes)
}

// FilterText returns the filter as the file has it, or "" if there is none.
func (f *Forward) FilterText() string { return formatFilter(f.Filter) }
