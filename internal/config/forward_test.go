package config

import (
	"strings"
	"testing"
)

const forwardHeader = "[[forward]]\nbrokers = [\"a.example:9092\", \"b.example:9092\"]\n"

func TestForwardSectionsReadBackAsWritten(t *testing.T) {
	c, err := Parse(forwardHeader+`topics = "events, alarms"
pattern = '.*\d*'
filter = " level = alarm, warning "
delivery = "At least once"
user = "{site}"
sasl = "scram-sha-512"
priority = -1
`+forwardHeader+"report_status = true", Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	f := &c.Forwards[0]
	if !f.Takes("alarms") || !f.Takes("any") || f.Takes("__skerry_fleet") ||
		f.UpstreamName("north", "a") != "north.a" ||
		f.FilterText() != "level=alarm,warning" || !f.AtLeastOnce || c.Forwards[1].Name != "2" ||
		c.Forwards[1].Takes("events") {
		t.Errorf("got %+v", c.Forwards)
	}
	var written strings.Builder
	if err := c.WriteTOML(&written); err != nil {
		t.Fatal(err)
	}
	again, err := Parse(written.String(), Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	if changed := c.Changes(again); len(changed) > 0 {
		t.Errorf("%v changed in\n%s", changed, &written)
	}
}

func TestForwardMistakesNameTheirCause(t *testing.T) {
	const whole = forwardHeader + "topics = [\"events\"]\n"
	for text, want := range map[string]string{
		"[[forward]]\ntopics = [\"events\"]":         "brokers is missing",
		"[[forward]]\nbrokers = [\"kafka.example\"]": "port",
		forwardHeader:                                     "it forwards nothing",
		forwardHeader + `topics = ["sensor-*"]`:           "a regular expression goes in pattern",
		forwardHeader + `topics = ["__consumer_offsets"]`: "the broker's own topic",
		forwardHeader + `pattern = "sensor-*"`:            `try "sensor-.*"`,
		forwardHeader + `pattern = "("`:                   "missing closing )",
		forwardHeader + `topic = "events"`:                "did you mean topics?",
		whole + `rename = "{box}/{topic}"`:                "{site} and {topic}",
		whole + `filter = "level"`:                        "level=alarm,warning",
		whole + `password = "secret"`:                     "does not belong in this file",
		whole + `sasl = "PLAIN"`:                          "user is missing",
		whole + "tls = false\ntls_ca = \"ca.pem\"":        "tls is false",
		whole + "name = \"2\"\n" + whole:                  `two sections are named "2"`,
		whole + "filter = \"level=alarm\"\n" + whole:      "change `rename`",
		strings.Repeat(whole, forwardsMax+1):              "there may be 16",
		`"forward.brokers" = "a.example:9092"`:            "this belongs under [[forward]]",
	} {
		_, err := Parse(text, Overrides{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s\ngives %v; want %q", text, err, want)
		}
	}
}
