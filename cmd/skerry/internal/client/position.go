package client

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/base/units"
)

// A Position is a place in any partition: a time in Unix milliseconds, or one of its ends.
type Position int64

// The ends of a partition, numbered as in ListOffsets.
const (
	Latest   Position = -1
	Earliest Position = -2
)

var agoMark = regexp.MustCompile(`(?i)^\s*-|ago\s*$`)

var timeLayouts = []string{
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05 Z07:00", "2006-01-02 15:04:05 Z0700",
	"2006-01-02 15:04Z07:00", "2006-01-02 15:04:05", "2006-01-02 15:04", "2006-01-02",
}

// ParsePosition reads "earliest", "latest", a time, or an age such as "2h ago".
// A time without an offset is in now's zone.
func ParsePosition(text string, now time.Time) (Position, error) {
	const examples = `write earliest, latest, an age such as "2h ago", ` +
		`or a time such as "2026-03-01 14:30" or 2026-03-01T14:30:00Z`
	word := strings.ToLower(strings.TrimSpace(text))
	switch word {
	case "earliest":
		return Earliest, nil
	case "latest":
		return Latest, nil
	}
	if _, err := strconv.ParseInt(word, 10, 64); err == nil {
		return 0, fmt.Errorf("%s could be an offset, a time or an age; %s", word, examples)
	}
	stamp := strings.Replace(strings.ToUpper(word), "T", " ", 1)
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, stamp, now.Location()); err == nil {
			return at(t), nil
		}
	}
	if age, err := units.ParseDuration(agoMark.ReplaceAllString(text, "")); err == nil {
		return at(now.Add(-age)), nil
	}
	return 0, fmt.Errorf("%q is not a position; %s", text, examples)
}

func at(t time.Time) Position { return Position(max(t.UnixMilli(), 0)) }

// Offset returns the position as a consumer takes it.
func (p Position) Offset() kgo.Offset {
	switch p {
	case Earliest:
		return kgo.NewOffset().AtStart()
	case Latest:
		return kgo.NewOffset().AtEnd()
	}
	return kgo.NewOffset().AfterMilli(int64(p))
}

// offsetsAt finds a position in every partition of one or more topics. A time
// after the last record is the end.
func (c *Client) offsetsAt(ctx context.Context, p Position, topics ...string) (kadm.ListedOffsets, error) {
	switch p {
	case Earliest:
		return checkListed(c.admin.ListStartOffsets(ctx, topics...))
	case Latest:
		return checkListed(c.admin.ListEndOffsets(ctx, topics...))
	}
	return checkListed(c.admin.ListOffsetsAfterMilli(ctx, int64(p), topics...))
}

func checkListed(listed kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	listed.Each(func(o kadm.ListedOffset) {
		if err == nil && o.Err != nil {
			err = topicError("read", o.Topic, o.Err, "")
		}
	})
	return listed, err
}
