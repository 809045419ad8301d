package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"skerry/internal/catalog/settings"
)

func TestDeclaredTopicsSurviveBeingWrittenOut(t *testing.T) {
	text := "[[topic]]\r\nname = 'events'\r\npartitions = '3'\r\nretention.ms = '7d'\r\n" +
		"'retention.bytes' = '1GiB'\r\n[[topic]]\r\nname = ' plain '"
	want := []Topic{
		{"events", 3, settings.Values{"retention.ms": "604800000", "retention.bytes": "1073741824"}},
		{"plain", 0, settings.Values{}},
	}
	for range 2 {
		c, err := Parse(text, Overrides{})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, c.Topics); diff != "" {
			t.Error(diff)
		}
		var written strings.Builder
		if err := c.WriteTOML(&written); err != nil {
			t.Fatal(err)
		}
		text = written.String()
	}
}

func TestBadTopicDeclarations(t *testing.T) {
	const events = "[[topic]]\nname = 'events'\n"
	for text, want := range map[string]string{
		"topic = 'events'":                         ":1: topic: this is a section",
		"topic = ['events']":                       ":1: topic: this is a section",
		"[[topics]]\nname = 'a'":                   "did you mean [[topic]]?",
		"[[topic]]\npartitions = 2":                ":1: topic: it has no name",
		"[[topic]]\nname = 'a/b'":                  ":2: topic.name: Topic name is invalid",
		"[[topic]]\nname = '__consumer_offsets'":   "the broker's own topic",
		events + events:                            ":3: topic: events is declared twice",
		"topic = [{name = 'a.b'}, {name = 'a_b'}]": "a_b collides with a.b",
		events + "partitions = 0": ":3: topic.partitions: " +
			"\"0\" is not a number from 1",
		events + "retention_ms = 5": ":3: topic.retention_ms: unknown key; " +
			"did you mean retention.ms?",
		events + "log.retention.hours = 5":                              "belongs under [kafka]",
		events + "retention.ms = 'soon'":                                ":3: topic.retention.ms",
		events + "cleanup.policy = 'shred'":                             ":3: topic.cleanup.policy",
		events + "flush.ms = 1\n'flush.ms' = 2":                         "set twice",
		events + "config = {'retention.ms' = 1}":                        "beside them, topic settings",
		events + "min.compaction.lag.ms = 2\nmax.compaction.lag.ms = 1": ":1: topic: events: conflict",
	} {
		if _, err := Parse(text, Overrides{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
