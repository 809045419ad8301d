package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"skerry/internal/catalog/settings"
)

// passwordPlaces say where a password goes, for the sections in which people look for such a key.
var passwordPlaces = map[string]string{
	"user.password":    "password_file, or credentials from `skerry user hash`",
	"forward.password": "password_file, or $" + forwardPasswordEnv,
}

var bucketKey = regexp.MustCompile(`(?i)(access|secret)[_.-]?key`)

// refuseUnknown reports a key that means nothing where it stands.
func refuseUnknown(d *document, n node) {
	if place, ok := passwordPlaces[n.name]; ok {
		d.refuse(n, errors.New("a password does not belong in this file; use "+place))
		return
	}
	s, key := splitName(n.name)
	if s.name == "tiering" && bucketKey.MatchString(key) {
		d.refuse(n, errors.New("the bucket's keys do not belong in this file; "+
			"use credentials_file, or $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY"))
		return
	}
	if len(n.children()) > 0 && s.name == "" {
		if meant := closest(key, sectionNames()); meant != "" {
			d.refuse(n, fmt.Errorf("unknown section; did you mean %s?", findSection(meant).header()))
			return
		}
	}
	for _, leaf := range n.leaves() {
		d.refuse(leaf, errors.New("unknown key; "+advise(splitName(leaf.name))))
	}
}

// advise guesses what was meant by an unknown key in a section.
func advise(s *section, key string) string {
	if ours, ok := counterparts[key]; ok {
		return "use " + ours
	}
	local := s.keys
	if (key == "tls" || key == "ssl") && s.name != "forward" && slices.Contains(local, "tls_cert") {
		return "naming files in tls_cert and tls_key turns TLS on"
	}
	if s.name == "kafka" {
		local = settings.BrokerNames()
	}
	if s.name != "kafka" && slices.Contains(settings.BrokerNames(), key) {
		return key + " belongs under [kafka]"
	}
	// The broker's default for a topic setting mostly has this prefix.
	if meant := cmp.Or(closest(key, local), closest("log."+key, local)); meant != "" {
		return fmt.Sprintf("did you mean %s?", meant)
	}
	if elsewhere := misplaced(key); elsewhere != "" {
		return elsewhere
	}
	switch s.name {
	case "":
		var headers []string
		for _, s := range sections[1:] {
			headers = append(headers, s.header())
		}
		slices.Sort(headers)
		return fmt.Sprintf("the file takes %s, then %s", inWords(local), inWords(headers))
	case "kafka":
		return "remove it, or see docs/reference/configuration.md for the Kafka settings that Skerry has"
	}
	return fmt.Sprintf("%s takes %s", s.header(), inWords(local))
}

// misplaced says where a key belongs, as when the line of its section is still commented out, or returns "".
func misplaced(key string) string {
	if meant := closest(key, sections[0].keys); meant != "" {
		return meant + " belongs at the top of the file, above the first section"
	}
	var homes []string
	for _, name := range sectionNames() {
		if s := findSection(name); slices.Contains(s.keys, key) {
			homes = append(homes, s.header())
		}
	}
	if homes == nil {
		return ""
	}
	return key + " belongs under " + strings.Join(homes, " or ")
}

func sectionNames() (names []string) {
	for _, s := range sections[1:] {
		names = append(names, s.name)
	}
	slices.Sort(names)
	return names
}

// inWords writes a list as "a, b and c".
func inWords(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

var separators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")

// closest returns the candidate that typed is a likely misspelling of, or "".
func closest(typed string, candidates []string) (best string) {
	plain := func(s string) string { return separators.Replace(strings.ToLower(s)) }
	typed = plain(typed)
	limit := min(len(typed)/3, 3)
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(typed, plain(candidate)); distance <= limit {
			best, limit = candidate, distance-1
		}
	}
	return best
}
