package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"skerry/internal/settings"
)

// passwordPlaces say where a password goes, for the sections in which people look for such a key.
var passwordPlaces = map[string]string{
	"user.password":    "password_file, or credentials from `skerry user hash`",
	"forward.password": "password_file, or $" + forwardPasswordEnv,
}

// refuseUnknown reports a key that means nothing where it stands.
func refuseUnknown(d *document, n node) {
	if place, ok := passwordPlaces[n.name]; ok {
		d.refuse(n, errors.New("a password does not belong in this file; use "+place))
		return
	}
	section, key := splitName(n.name)
	if len(n.children()) > 0 && section == "" {
		if meant := closest(key, slices.Sorted(maps.Keys(sections))); meant != "" {
			d.refuse(n, fmt.Errorf("unknown section; did you mean %s?", sections[meant]))
			return
		}
	}
	for _, leaf := range n.leaves() {
		d.refuse(leaf, errors.New("unknown key; "+advise(splitName(leaf.name))))
	}
}

// advise guesses what was meant by an unknown key in a section.
func advise(section, key string) string {
	if ours, ok := counterparts[key]; ok {
		return "use " + ours
	}
	local := keysIn(section)
	if section == "kafka" {
		local = settings.BrokerNames()
	}
	if section != "kafka" && slices.Contains(settings.BrokerNames(), key) {
		return fmt.Sprintf("%s belongs under [kafka]", key)
	}
	// The broker's default for a topic setting mostly has this prefix.
	if meant := cmp.Or(closest(key, local), closest("log."+key, local)); meant != "" {
		return fmt.Sprintf("did you mean %s?", meant)
	}
	if meant := closest(key, keysIn("")); meant != "" {
		return fmt.Sprintf("%s belongs at the top of the file, above the first section", meant)
	}
	for _, other := range []string{"listener", "storage", "tiering", "uplink"} {
		if meant := closest(key, keysIn(other)); meant != "" {
			return fmt.Sprintf("%s belongs under %s", meant, sections[other])
		}
	}
	switch section {
	case "":
		return fmt.Sprintf("the file takes %s, then %s", inWords(local), inWords(slices.Sorted(maps.Values(sections))))
	case "kafka":
		return "remove it, or see docs/configuration.md for the Kafka settings that Skerry has"
	}
	return fmt.Sprintf("%s takes %s", sections[section], inWords(local))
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
