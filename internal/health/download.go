package health

import "fmt"

// Download is the return to the disk of the records that a restore left in the bucket.
type Download struct {
	DoneBytes  int64 `json:"done_bytes"`
	TotalBytes int64 `json:"total_bytes"`
	// NoRoomBytes are not in the total. They stay in the bucket because the disk is too small.
	NoRoomBytes int64  `json:"no_room_bytes,omitempty"`
	Problem     string `json:"problem,omitempty"`
}

func (d *Download) String() string {
	text := fmt.Sprintf("%s of %s is back on the disk", Bytes(d.DoneBytes), Bytes(d.TotalBytes))
	if d.DoneBytes < d.TotalBytes {
		text += fmt.Sprintf(" (%d%%)", d.DoneBytes*100/d.TotalBytes)
	}
	if d.NoRoomBytes > 0 {
		text += "; there is no room for " + Bytes(d.NoRoomBytes) + " more"
	}
	return text
}

func stalledDownload(f *Facts) []Finding {
	t := f.Tiering
	if t == nil || t.Download == nil || t.Download.Problem == "" {
		return nil
	}
	return []Finding{{
		Rule: "download-stalled", Subject: t.Bucket, Severity: Warning,
		What:     "Restored records are not coming back to the disk",
		Evidence: []string{t.Download.Problem + ".", "So far, " + t.Download.String() + "."},
		Advice:   "Mend the cause above. The download goes on by itself. Until then, the rest is only in the bucket.",
	}}
}
