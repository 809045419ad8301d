package segment

import "cmp"

// Config is the policy of one log. The zero value keeps everything.
type Config struct {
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

	// DropOldest lets a full disk take the log's oldest records, so that new ones are not refused.
	DropOldest bool

	// LocalOnly keeps new records out of the remote tier. With it, DropRemote
	// also deletes the old records that are only there.
	LocalOnly, DropRemote bool
	// Beyond either local bound, the disk gives up what the remote tier holds. Zero is no bound.
	LocalBytes, LocalMillis int64

	// Async says that appends are acknowledged before they are durable. A crash
	// may then reuse their offsets, so it has to raise the leader epoch.
	Async bool
	// Internal marks the broker's own state, which is read whole at start-up.
	// Such a log may use the disk's reserve, and is compacted early to stay short.
	Internal bool
}

// noConfig is the policy of a log that has yet to be configured.
var noConfig Config

const (
	defaultSegmentBytes  = 1 << 30
	internalSegmentBytes = 8 << 20
)

// MaxSegmentBytes is the size at which the policy seals a segment. A shortage of space may seal it sooner.
func (l *Log) MaxSegmentBytes() int64 {
	size := cmp.Or(l.Config.SegmentBytes, defaultSegmentBytes)
	if l.Config.Internal {
		return min(size, internalSegmentBytes)
	}
	return size
}

// Tiered reports whether the log's records are to be uploaded.
func (l *Log) Tiered() bool { return l.Dir.Remote != nil && !l.Config.LocalOnly && !l.Mirrored }

// Bounded reports whether the log has a bound on its local copies. The broker's own logs never have one,
// because they are read at start-up.
func (l *Log) Bounded() bool {
	return (l.Config.LocalBytes > 0 || l.Config.LocalMillis > 0) && !l.Config.Internal && l.Tiered()
}

// HasCopies reports whether each segment has a second copy on the disk. The broker's own logs are small, and
// much depends on them. A copy need not be whole, since its bytes are used only if they pass the checksums.
func (l *Log) HasCopies() bool { return l.ID == CatalogLog || l.Config.Internal && l.Config.Compact }
