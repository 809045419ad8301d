package position

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"
)

const announcementKey = "run"

// A announcement is a run's record in the positions topic that it is live. Only another
// live box can follow the greeting of a run that has not ended, and so give itself away.
type announcement struct {
	Version     int    `json:"version"`
	Incarnation string `json:"run"`
	After       string `json:"after,omitempty"` // the run of the greeting before it
}

type announcements struct {
	Latest announcement
	next   int64          // the offset after it
	Unread []announcement // the last few
}

func (g *announcements) apply(r *kgo.Record) {
	const maxUnread = 64
	var heard announcement
	if r.Offset >= g.next && json.Unmarshal(r.Value, &heard) == nil {
		g.Latest, g.next = heard, r.Offset+1
		g.Unread = append(g.Unread[max(len(g.Unread)-maxUnread, 0):], heard)
	}
}

// Announce returns an incarnation's announcement, which follows the latest one that has been read.
func (b *Table) Announce(id string) *kgo.Record {
	value, _ := json.Marshal(announcement{positionVersion, id, b.Announcements.Latest.Incarnation}) // It holds only text and a number.
	return &kgo.Record{Topic: b.Topic.Topic, Key: []byte(announcementKey), Value: value}
}
