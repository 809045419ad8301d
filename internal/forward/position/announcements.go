package position

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"
)

const announcementKey = "run"

// An announcement is a record in the positions topic by which an incarnation says that it is live. If another
// incarnation's announcement follows that of one which is still live, two boxes have the same site name.
type announcement struct {
	Version     int    `json:"version"`
	Incarnation string `json:"run"`
	After       string `json:"after,omitempty"` // the incarnation of the announcement before it
}

type announcements struct {
	Latest announcement
	next   int64          // the offset after the latest announcement
	Unread []announcement // the last few that the route has not looked at
}

func (g *announcements) apply(r *kgo.Record) {
	const maxUnread = 64
	var seen announcement
	if r.Offset >= g.next && json.Unmarshal(r.Value, &seen) == nil {
		g.Latest, g.next = seen, r.Offset+1
		g.Unread = append(g.Unread[max(len(g.Unread)-maxUnread, 0):], seen)
	}
}

// Announce returns an incarnation's announcement, which follows the latest one that has been read.
func (b *Table) Announce(id string) *kgo.Record {
	// It holds only text and a number.
	value, _ := json.Marshal(announcement{positionVersion, id, b.Announcements.Latest.Incarnation})
	return &kgo.Record{Topic: b.Topic.Topic, Key: []byte(announcementKey), Value: value}
}
