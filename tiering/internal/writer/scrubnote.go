package writer

import "context"

// ScrubNote is what the scrub of the bucket keeps across restarts. Times are in Unix milliseconds.
type ScrubNote struct {
	ProvenAt int64 `json:"proven_at,omitempty"`
	DueAt    int64 `json:"due_at,omitempty"`
	// Suspects are the keys of objects that were found lost or damaged.
	Suspects []string `json:"suspects,omitempty"`
}

// SetScrubNote stores the note durably.
func (w *Writer) SetScrubNote(ctx context.Context, scrub ScrubNote) error {
	w.note.Scrub = scrub
	return w.note.Write(ctx, w.store)
}
