package storage

import (
	"cmp"
	"log/slog"

	"skerry/internal/clock"
	"skerry/internal/memory"
	"skerry/internal/vfs"
)

// Options configure a Store. Only FS is required.
type Options struct {
	FS     vfs.FS
	Logger *slog.Logger
	// Clock is the system's, unless a test gives one that it can step.
	Clock *clock.Clock

	// Remote, if set, is the second tier. The logs are then uploaded to it.
	Remote Remote
	// Origin is for a new data directory that does not start from nothing.
	Origin Origin

	// TailBytes is the memory for the newest records of all logs.
	TailBytes int64
	// Scale sizes the limit on producers, and those of the coordinators.
	Scale memory.Scale
	// JournalBytes is the size of the journal in a new data directory. By default it suits the volume and the budget.
	JournalBytes int64
	// OnDrop is told of each range that a log gives up for space. By default, that is logged.
	OnDrop func(Dropped)
	// OpenFiles is how many descriptors may be kept for later use.
	OpenFiles int

	Tuning
}

func (o Options) withDefaults() Options {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Clock = cmp.Or(o.Clock, clock.New())
	o.TailBytes = cmp.Or(o.TailBytes, 60<<20)
	if log := o.Logger; o.OnDrop == nil {
		o.OnDrop = func(d Dropped) {
			log.Warn("dropped the oldest records to make room", "log", d.Log.dir(), "first_offset", d.From, "last_offset", d.To-1, "bytes", d.Bytes)
		}
	}
	o.OpenFiles = cmp.Or(o.OpenFiles, 256)
	o.Tuning = o.Tuning.withDefaults()
	return o
}

// LogConfig is the policy of one log. The zero value keeps everything.
type LogConfig struct {
	// A segment is sealed at SegmentBytes, or when a record comes SegmentMillis after its first.
	SegmentBytes, SegmentMillis int64

	// Delete drops whole segments beyond either retention bound. -1 is no bound.
	Delete                          bool
	RetentionBytes, RetentionMillis int64

	// Compact keeps only the last record of each key.
	Compact                                        bool
	DeleteRetentionMillis                          int64
	MinCompactionLagMillis, MaxCompactionLagMillis int64
	MinDirtyRatio                                  float64

	// DropOldest says that the log would rather lose its oldest records than refuse new ones.
	DropOldest bool
	// LocalOnly keeps new records out of the second tier, and DropRemote then
	// also deletes the old ones that are only there.
	LocalOnly, DropRemote bool
	// Beyond either local bound, the disk gives up what the second tier holds. Zero is no bound.
	LocalBytes, LocalMillis int64

	// Async says that appends are acknowledged before they are durable, so a
	// crash may reuse their offsets and has to raise the leader epoch.
	Async bool
	// Internal marks the broker's own state, which is read whole at start-up.
	// It may use the disk reserve, and is compacted early to stay short.
	Internal bool
}

const (
	defaultSegmentBytes  = 1 << 30
	internalSegmentBytes = 8 << 20
)

func (c *LogConfig) segmentBytes() int64 {
	size := cmp.Or(c.SegmentBytes, defaultSegmentBytes)
	if c.Internal {
		return min(size, internalSegmentBytes)
	}
	return size
}

// limits are sizes that follow from the layout of a data directory.
type limits struct {
	block int64
	// A log's share of one commit goes straight to its segment from runBytes on.
	// Below that, a second durable write costs more than writing the bytes twice.
	runBytes int64
	// A commit takes no more changes past recordBytes in the journal, or commitBytes in all.
	recordBytes, commitBytes int64
	// checkpointBytes of commits start a checkpoint, which bounds the work of recovery.
	checkpointBytes int64
	reserveBytes    int64
}

func limitsFor(journalBytes int64, block int) limits {
	return limits{
		block:           int64(block),
		runBytes:        max(min(128<<10, journalBytes/32), int64(block)),
		recordBytes:     min(1<<20, journalBytes/8),
		commitBytes:     8 << 20,
		checkpointBytes: journalBytes / 4,
		reserveBytes:    min(journalBytes/4, 32<<20),
	}
}

func (l *limits) floor(position int64) int64 { return position &^ (l.block - 1) }
func (l *limits) ceil(position int64) int64  { return l.floor(position + l.block - 1) }
