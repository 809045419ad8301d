package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"skerry/protocol"
)

// groupTable holds the settings that clients may give one group. A synonym is the broker setting that has its default.
var groupTable = newTable([]setting{
	inheriting("consumer.session.timeout.ms"),
	inheriting("consumer.heartbeat.interval.ms"),
	inheriting("consumer.assignment.interval.ms"),
	inheriting("share.session.timeout.ms"),
	inheriting("share.heartbeat.interval.ms"),
	inheriting("share.record.lock.duration.ms"),
	inheriting("share.delivery.count.limit"),
	inheriting("share.partition.max.record.locks"),
	inheriting("share.assignment.interval.ms"),
	{name: "share.auto.offset.reset", kind: text, preset: "latest", check: offsetReset,
		doc: "Where the group starts in a topic: `latest`, `earliest`, or an age such as `by_duration:PT1H`."},
	{name: "share.isolation.level", kind: text, preset: "read_uncommitted",
		check: oneOf("read_committed", "read_uncommitted"),
		doc:   "`read_committed` delivers only the records of committed transactions."},
	{name: "share.renew.acknowledge.enable", kind: boolean, preset: "true",
		doc: "Let a member renew its lock on a record."},
	{name: deadLetterPrefix + "topic.name", kind: text, check: deadLetterTopic,
		doc: "Where dead letters go. Without it, a record that is given up is only counted."},
	{name: deadLetterPrefix + "copy.record.enable", kind: boolean, preset: "false",
		doc: "Copy the record's key, value and headers into its dead letter."},
	{name: "skerry.share.backoff.ms", kind: integer, preset: "0", check: atLeast(0),
		doc: "The wait before a record's second delivery. It doubles with each further one."},
	{name: "skerry.share.backoff.max.ms", kind: integer, preset: "300000", check: atLeast(0),
		doc: "The longest wait between two deliveries of a record."},
	{name: "skerry.share.filter", kind: text, check: headerFilter,
		doc: "`HEADER=VALUE,VALUE`: deliver only the records that have this header with one of these values."},
})

// inheriting returns a group's setting that takes its default from the broker's setting with "group." before its
// name.
func inheriting(name string) setting {
	s := *brokerTable.byName["group."+name]
	s.name, s.synonyms = name, []string{s.name}
	return s
}

const byDuration = "by_duration:"

func offsetReset(name, value string) error {
	age, isAge := strings.CutPrefix(value, byDuration)
	if _, ok := parseISODuration(age); isAge && ok || value == "earliest" || value == "latest" {
		return nil
	}
	return invalid(name, value,
		"The value must be either 'earliest', 'latest' or of the format 'by_duration:<PnDTnHnMn.nS>'.")
}

var isoDuration = regexp.MustCompile(`(?i)^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?)S)?)?$`)

// parseISODuration reads what Java's Duration.parse does, but for signs.
func parseISODuration(text string) (time.Duration, bool) {
	match := isoDuration.FindStringSubmatch(text)
	if match == nil || strings.ContainsAny(text[len(text)-1:], "PpTt") {
		return 0, false
	}
	seconds := toFloat(match[1])*86400 + toFloat(match[2])*3600 + toFloat(match[3])*60 + toFloat(match[4])
	return time.Duration(min(seconds, forever.Seconds()) * float64(time.Second)), true
}

func deadLetterTopic(name, value string) error {
	if strings.HasPrefix(value, "__") {
		return fmt.Errorf("%s: DLQ topic name must not start with '__'", name)
	}
	return nil
}

func headerFilter(name, value string) error {
	if _, err := ParseFilter(value); err != nil {
		return invalid(name, value, err.Error())
	}
	return nil
}

// ParseFilter reads a header and its values, such as region=north,south. An empty text is no filter.
func ParseFilter(text string) (protocol.HeaderFilter, error) {
	key, values, _ := strings.Cut(text, "=")
	filter := protocol.HeaderFilter{Key: strings.TrimSpace(key), Values: splitList(values)}
	if text != "" && (filter.Key == "" || len(filter.Values) == 0) {
		return filter, errors.New("write a header and its values, such as region=north,south")
	}
	return filter, nil
}
