package storage

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"skerry/internal/base/clock"
	"skerry/internal/base/disk/osdisk"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
)

// Options configure a Store. Only Dir is required.
type Options struct {
	// Dir is the data directory, which the Store locks until Close.
	Dir string
	// Logger is told of recovery, damage and shortages. By default, nobody is.
	Logger *slog.Logger

	// Remote, if set, is the second tier. The logs are then uploaded to it.
	Remote Remote
	// Origin is for a new data directory that does not start from nothing.
	Origin Origin

	// TailBytes is the memory for the newest records of all logs. The default is 60 MiB.
	TailBytes int64
	// JournalBytes is the size of the journal in a new data directory. By default it suits the volume and the budget.
	JournalBytes int64
	// OnDrop is told of each range that a log gives up for space. By default, that is logged.
	OnDrop func(Dropped)
	// OpenFiles is how many descriptors may be kept for later use. The default is 256.
	OpenFiles int

	Tuning

	// The rest are seams of the broker's: see the package comment.

	// FS stands in for Dir. The caller closes it, after the Store.
	FS vfs.FS
	// Clock is the system's, unless a test gives one that it can step.
	Clock *clock.Clock
	// Scale sizes the limit on producers, and those of the coordinators.
	Scale memory.Scale
	// Tick is the time between rounds of housekeeping. It is a second, unless a test simulates months.
	Tick time.Duration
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
	o.Tick = cmp.Or(o.Tick, tickInterval)
	o.OpenFiles = cmp.Or(o.OpenFiles, 256)
	o.Tuning = o.Tuning.withDefaults()
	return o
}

// openOver calls open with the defaults filled in, and with Dir opened as FS unless there is one.
func (o Options) openOver(open func(Options) (*Store, error)) (*Store, error) {
	if o = o.withDefaults(); o.FS != nil {
		return open(o)
	}
	if o.Dir == "" {
		return nil, errors.New("the options name no data directory")
	}
	disk, err := osdisk.Open(o.Dir, "auto", o.Logger)
	if err != nil {
		return nil, err
	}
	o.FS = disk
	s, err := open(o)
	if err != nil {
		return nil, errors.Join(err, disk.Close())
	}
	s.ownDisk = disk
	return s, nil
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
