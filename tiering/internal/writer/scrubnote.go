package writer

import (
	"context"

	"skerry/storage"
)

// ScrubNote is what the scrub of the bucket keeps across restarts. Times are in Unix milliseconds.
type ScrubNote struct {
	ProvenAt int64 `json:"proven_at,omitempty"`
	// RanAt is when the last scrub began, and Cost is the bytes that it moved.
	RanAt int64 `json:"ran_at,omitempty"`
	Cost  int64 `json:"cost,omitempty"`
	// Problem is what was wrong with the bucket, and Suspects are ranges that failed their checksums.
	Problem  string                `json:"problem,omitempty"`
	Suspects []storage.StreamRange `json:"suspects,omitempty"`
}

// ScrubNote returns the stored note. Its times are zero if the destination has changed.
func (w *Writer) ScrubNote() ScrubNote { return w.note.Scrub }

// SetScrubNote stores the note durably.
func (w *Writer) SetScrubNote(ctx context.Context, scrub ScrubNote) error {
	w.note.Scrub = scrub
	return w.note.Write(ctx, w.store)
}
