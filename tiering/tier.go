// Package tier ties a store to a bucket, for package tiering, whose methods it has under the same names.
// It takes any bucket, and can be driven a round at a time by Sync and Collect, which simulations do.
package tier

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/config"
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
	Bucket     bucket.Bucket
	CacheBytes int64
	Logger     *slog.Logger // nil to log nothing
}

// Tier is a broker's connection to its bucket.
type Tier struct {
	settings *config.Tiering
	interval atomic.Int64 // a time.Duration, which a reload may change
	log      *slog.Logger
	bucket   bucket.Bucket
	reader   *reader.Reader
	random   func() uint32

	store  *storage.Store
	turn   slowLock // held through each use of the two below, of which one is set
	writer *writer.Writer
	mirror *mirror

	profile  profileState
	unfenced chan struct{} // wakes the rounds

	// Each allows one at a time.
	verifying sync.Mutex
	mending   slowLock

	stop    context.CancelFunc // nil unless started
	running sync.WaitGroup
	closing sync.Once

	mu    sync.Mutex
	seen  progress
	proof proof
}

// New does not use the bucket yet.
func New(options Options) (*Tier, error) {
	r, err := reader.New(options.Bucket, options.CacheBytes)
	if err != nil {
		return nil, err
	}
	t := &Tier{settings: options.Settings, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), bucket: options.Bucket, reader: r, random: rand.Uint32}
	t.unfenced = make(chan struct{}, 1)
	t.turn, t.mending = newSlowLock(), newSlowLock()
	t.SetUploadInterval(options.Settings.UploadInterval)
	return t, nil
}

// Remote is for the store's options.
func (t *Tier) Remote() storage.Remote { return t.reader }

// SetUploadInterval takes effect with the next round.
func (t *Tier) SetUploadInterval(interval time.Duration) { t.interval.Store(int64(interval)) }

func (t *Tier) uploadInterval() time.Duration { return time.Duration(t.interval.Load()) }

func (t *Tier) writerOptions(site string) writer.Options {
	prefix := t.settings.PrefixFor(site)
	return writer.Options{
		Site: site, Prefix: prefix, Destination: fmt.Sprintf("%s/%s/%s", t.settings.Endpoint, t.settings.Bucket, prefix),
		Bucket: t.bucket, Reader: t.reader, Logger: t.log,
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
	t.running.Go(func() { t.runScrub(ctx) })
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
	})
}
