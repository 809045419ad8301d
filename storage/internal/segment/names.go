package segment

import (
	"fmt"
	"strings"
)

// LogID names a log for ever: an id is not used again after its log is deleted.
type LogID int64

// CatalogLog is the one log that can be found without being told its id.
const CatalogLog LogID = 1

// Dir is the log's directory, relative to the data directory.
func (id LogID) Dir() string { return fmt.Sprintf("%s/%x", LogsDir, int64(id)) }

// A segment has a file of batches, up to two side files for its indexes, and perhaps a second copy.
const (
	DataSuffix   = ".log"
	indexSuffix  = ".index"
	abortsSuffix = ".aborts"
	copySuffix   = ".copy"
)

// DataName is the name of a segment's file of batches.
func DataName(id LogID, base, generation int64) string {
	return fmt.Sprintf("%s/%020d.%d%s", id.Dir(), base, generation, DataSuffix)
}

// FileNames lists every file that a segment may have.
func FileNames(id LogID, base, generation int64) []string {
	seg := Segment{Name: DataName(id, base, generation)}
	return []string{seg.Name, seg.IndexName(), seg.AbortsName(), seg.CopyName()}
}

func (seg *Segment) nameWith(suffix string) string {
	return strings.TrimSuffix(seg.Name, DataSuffix) + suffix
}

// IndexName is the side file of the index by offset and time.
func (seg *Segment) IndexName() string { return seg.nameWith(indexSuffix) }

// AbortsName is the side file of the index of aborted transactions.
func (seg *Segment) AbortsName() string { return seg.nameWith(abortsSuffix) }

// CopyName is the second copy, which only the broker's own logs have.
func (seg *Segment) CopyName() string { return seg.nameWith(copySuffix) }
