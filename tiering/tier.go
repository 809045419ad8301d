// Package tiering keeps a store's logs in an S3 bucket: it uploads them, serves
// reads of what has left the disk, restores a lost box, and mirrors a site for
// a read-only broker.
//
//	internal/manifest  the numbered truth about a site's prefix
//	internal/extent    where in the objects a stream's bytes are
//	internal/writer    uploading, ownership of the prefix, and collection
//	internal/reader    storage's reads, through internal/cache
//	internal/bucket    S3, over a link that may be slow or down
//
// A Tier is opened before its store, which reads through it. It is then given
// that store by UploadFrom or MirrorInto, and either started or driven by Sync and Collect.
package tiering

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/config"
	"skerry/internal/uplink"
	"skerry/storage"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/reader"
	"skerry/tiering/internal/writer"
)

// minGrace is the least that a dropped object is kept for those who are reading it.
const minGrace = 5 * time.Second

// Options configure a Tier.
type Options struct {
	Settings   *config.Tiering
	Uplink     *uplink.Limiter // nil for no cap
	CacheBytes int64
	Logger     *slog.Logger // nil to log nothing
	// Simulated, if set, stands in for S3.
	Simulated *bucket.Memory
}

// Tier is a broker's connection to its bucket.
type Tier struct {
	settings *config.Tiering
	interval atomic.Int64 // a time.Duration, which a reload may change
	log      *slog.Logger
	bucket   meteredBucket
	s3       *bucket.S3 // nil in a simulation
	reader   *reader.Reader
	random   func() uint32

	store  *storage.Store
	turn   sync.Mutex // held through each use of the two below, of which one is set
	writer *writer.Writer
	mirror *mirror

	stop    context.CancelFunc // nil unless started
	running sync.WaitGroup
	closing sync.Once

	mu   sync.Mutex
	seen progress
}

type meteredBucket interface {
	bucket.Bucket
	Stats() bucket.Stats
}

// Open reads the keys, but does not use the network.
func Open(options Options) (*Tier, error) {
	if options.Simulated != nil {
		return open(options, options.Simulated)
	}
	s3 := bucket.NewS3(options.Settings, options.Uplink)
	t, err := open(options, s3)
	if err == nil {
		t.s3 = s3
	}
	return t, err
}

func open(options Options, b meteredBucket) (*Tier, error) {
	r, err := reader.New(b, options.CacheBytes)
	if err != nil {
		return nil, err
	}
	t := &Tier{settings: options.Settings, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), bucket: b, reader: r, random: randomID}
	t.interval.Store(int64(options.Settings.UploadInterval))
	return t, nil
}

func randomID() uint32 {
	var b [4]byte
	rand.Read(b[:])
	return binary.BigEndian.Uint32(b[:])
}

// Remote is for the store's options.
func (t *Tier) Remote() storage.Remote { return t.reader }

// PrepareReload checks new keys, and returns the function that puts them and the new timing into effect.
func (t *Tier) PrepareReload(next *config.Tiering) (apply func(), err error) {
	applyKeys, err := t.s3.PrepareReload(next)
	return func() {
		applyKeys()
		t.interval.Store(int64(next.UploadInterval))
	}, err
}

func (t *Tier) uploadInterval() time.Duration { return time.Duration(t.interval.Load()) }

func (t *Tier) writerOptions(site string) writer.Options {
	return writer.Options{
		Site: site, Prefix: t.settings.PrefixFor(site), Bucket: t.bucket, Reader: t.reader, Logger: t.log,
		Grace: max(2*t.uploadInterval(), minGrace), Random: t.random,
	}
}

// Sync does one round, whatever the time: it uploads all that the store holds
// and applies the local bounds, or it brings a mirror up to date.
func (t *Tier) Sync(ctx context.Context, now time.Time) error {
	t.turn.Lock()
	defer t.turn.Unlock()
	if t.mirror != nil {
		return t.follow(ctx, now)
	}
	err := t.cut(ctx, now)
	for more := true; more && err == nil; {
		more, err = t.step(ctx, now, writer.MaxStepBytes)
	}
	return err
}

// Start does rounds and collections in the background, once the store's logs are configured.
func (t *Tier) Start() {
	var ctx context.Context
	ctx, t.stop = context.WithCancel(context.Background())
	if t.mirror != nil {
		t.running.Go(func() { t.runMirror(ctx) })
	} else {
		t.running.Go(func() { t.runUploads(ctx) })
	}
}

// StopReads fails the reads that wait for the bucket, and all later ones.
func (t *Tier) StopReads() { t.reader.Close() }

// Close must come before the store's. If uploads were started and have not been
// failing, it gives a last round a few seconds.
func (t *Tier) Close() {
	t.closing.Do(func() {
		t.StopReads()
		if t.stop != nil {
			t.stop()
			t.running.Wait()
			t.lastRound()
		}
		if t.writer != nil {
			t.writer.Close()
		}
		if t.s3 != nil {
			t.s3.Close()
		}
	})
}
