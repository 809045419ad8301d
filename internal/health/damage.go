package health

import (
	"fmt"
	"strings"
	"time"
)

// Damage is what has been found wrong in the data directory. It is left out if nothing ever was.
type Damage struct {
	// Incidents are the latest incidents that no operator has accepted yet, oldest first.
	Incidents []Incident `json:"incidents"`
	// Repairs, Losses and LostOffsets are totals since the data directory was created.
	Repairs     int64 `json:"repairs"`
	Losses      int64 `json:"losses"`
	LostOffsets int64 `json:"lost_offsets"`
	// Unrepaired counts the segments in which a read has failed, and which have not been repaired yet.
	Unrepaired int `json:"unmended"`
	// UnrepairedCauses has the file and the last error of the first few.
	UnrepairedCauses []string `json:"unmended_causes,omitempty"`
	// CatalogInDoubt means that topics, settings, users or ACLs may be missing or outdated.
	CatalogInDoubt bool `json:"catalog_in_doubt"`
	UploadsStopped bool `json:"uploads_stopped"`
}

// Doctor and fsck both tell a box with a bucket of its two ways on after a loss.
const (
	RestoreAdvice = "To go on from the bucket, stop the broker, move the data directory aside and run " +
		"`skerry restore`; the restored box lacks whatever had not been uploaded."
	AcceptWarning = "Once the loss is accepted, the broker deletes from the bucket whatever the disk no longer " +
		"knows of."
)

// Incident is damage to one file.
type Incident struct {
	Time time.Time `json:"time,omitzero"`
	File string    `json:"file"`
	// Topic is empty if the file does not belong to a partition.
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
	What      string `json:"what"`
	Repaired  bool   `json:"repaired"`
	// Lost has the first and last offset of each range.
	Lost [][2]int64 `json:"lost_ranges,omitempty"`
	Kept string     `json:"kept_in,omitempty"`
}

// Where names the incident's partition, if it has one, and its file.
func (i Incident) Where() string {
	if i.Partition == nil {
		return i.File
	}
	return fmt.Sprintf("%s partition %d (%s)", Quote(i.Topic), *i.Partition, i.File)
}

// Offsets formats the ranges in Lost.
func (i Incident) Offsets() string {
	ranges := make([]string, len(i.Lost))
	for n, r := range i.Lost {
		ranges[n] = fmt.Sprint(r[0])
		if r[1] > r[0] {
			ranges[n] += fmt.Sprint(" to ", r[1])
		}
	}
	return strings.Join(ranges, ", ")
}

func (i Incident) String() string {
	text := i.Where() + ": " + i.What
	if len(i.Lost) > 0 {
		text += " Offsets gone: " + i.Offsets() + "."
	}
	if i.Kept != "" {
		text += " The damaged bytes are in " + i.Kept + "."
	}
	return text
}

// Unaccepted counts the incidents that have cost data.
func (d *Damage) Unaccepted() (n int) {
	for _, i := range d.Incidents {
		if !i.Repaired {
			n++
		}
	}
	return n
}
