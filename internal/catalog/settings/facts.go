package settings

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// factTable holds Kafka's settings for what broker.toml says outside [kafka]. Tools read them, and nobody can set them.
var factTable = newTable([]setting{
	{name: "listeners", kind: list, doc: "The `address` of each `[[listener]]`."},
	{name: "advertised.listeners", kind: list, doc: "Where a client is told to find each listener."},
	{name: "listener.security.protocol.map", kind: text, doc: "The security protocol of each listener."},
	{name: "sasl.enabled.mechanisms", kind: list, doc: "The `sasl` mechanisms of all listeners."},
	{name: "log.dirs", kind: list, doc: "The `data_dir`."},
	{name: "process.roles", kind: list, doc: "The one node has both roles."},
	{name: "authorizer.class.name", kind: text, doc: "While ACLs are on, the authorizer whose rules they follow."},
	{
		name: "remote.log.storage.system.enable", kind: boolean, preset: "false",
		doc: "Whether there is a `[tiering]` section.",
	},
})

// WithFacts adds facts about a broker to its description. A fact that is absent from the map is left out.
func WithFacts(entries []Entry, facts Values) []Entry {
	for _, s := range factTable.all {
		if value, known := facts[s.name]; known {
			source := kmsg.ConfigSourceStaticBrokerConfig
			if value == s.preset {
				source = kmsg.ConfigSourceDefaultConfig
			}
			e := s.entry(&value, []Origin{{s.name, value, source}})
			e.ReadOnly = true
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}
