package tiering

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/base/loglimit"
	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering/internal/reader"
	"skerry/tiering/internal/writer"
)

var errClosed = errors.New("tiering has stopped")

// TierOptions configure a Tier.
type TierOptions struct {
	// Store must have been opened with the Client's Remote. A store that was opened with storage.MirrorBoot mirrors
	// the site, and any other store is uploaded to it.
	Store *storage.Store
	// Site is the configured site, if any. Without one, the store keeps the site that it last had. Failing that, an
	// uploading store goes by its cluster id, and a mirror takes the bucket's only site.
	Site string
	// Partitions maps logs to partitions, for reports of lost records.
	Partitions func() map[storage.LogID]Partition
	// ShowTopics is for a mirror. It is given the site's catalog log whenever that log has changed.
	ShowTopics func(context.Context, *storage.Log) error
}

// Tier keeps one store and one site in sync: it uploads the store, or mirrors the site into it.
type Tier struct {
	client     *Client
	log        *slog.Logger
	warnings   loglimit.Limiter
	store      *storage.Store
	reader     *reader.Reader
	partitions func() map[storage.LogID]Partition
	downloader *downloader // downloader is nil in a mirror.
	rules      atomic.Pointer[health.BucketRules]

	// siteLock guards the next three fields, and is held across requests. Exactly one of writer and mirror is set.
	siteLock chanMutex
	writer   *writer.Writer
	mirror   *mirror
	profile  profileState

	unfenced   chan struct{} // unfenced wakes the upload loop.
	verifying  sync.Mutex    // verifying allows one Verify at a time.
	rebuilding chanMutex     // rebuilding allows one segment to be rebuilt at a time.

	// ctx ends when Close begins. Close then waits for running, which counts the loops and the calls in progress.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	started bool
	closing sync.Once

	// mu guards the remaining fields. It is taken after siteLock, and never held across I/O.
	mu       sync.Mutex
	last     roundStatus
	findings findings
	drain    health.Drain
}

// OpenTier attaches a store to its site, without using the network. A Client has one open Tier at a time, and may
// open another once that is closed. OpenTier must not be called concurrently with itself or with Close.
func (c *Client) OpenTier(options TierOptions) (t *Tier, err error) {
	if c.tier != nil {
		if c.tier.ctx.Err() == nil {
			return nil, errors.New("the store's tier is open already")
		}
		if err := c.openReader(); err != nil {
			return nil, err
		}
	}
	t = &Tier{
		client: c, log: c.log, store: options.Store, reader: c.reader.Load(), partitions: options.Partitions,
		siteLock: newChanMutex(), rebuilding: newChanMutex(), unfenced: make(chan struct{}, 1),
		warnings: loglimit.Limiter{Interval: warningInterval},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	c.tier = t
	if t.store.IsMirror() {
		err = t.openMirror(options.Site, options.ShowTopics)
	} else {
		err = t.openWriter(options.Site)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Start begins the background work. The store's logs must have been configured.
func (t *Tier) Start() {
	t.started = true
	t.running.Go(func() { t.runScrub(t.ctx) })
	if t.mirror != nil {
		t.running.Go(func() { t.runMirror(t.ctx) })
		return
	}
	t.running.Go(func() { t.runUploads(t.ctx) })
	t.running.Go(func() { t.downloader.Run(t.ctx) })
	if t.client.s3 != nil {
		t.running.Go(func() { t.watchRules(t.ctx) })
	}
}

// Sync does one round now: it uploads all that the store holds, or brings a mirror up to date.
func (t *Tier) Sync(ctx context.Context) error {
	ctx, done, err := t.beginCall(ctx)
	if err != nil {
		return err
	}
	defer done()
	return t.syncAt(ctx, time.Now())
}

// syncAt does one round, whether or not one is due. It uploads all that the store holds and applies local retention, or
// it brings a mirror up to date.
func (t *Tier) syncAt(ctx context.Context, now time.Time) error {
	t.siteLock.Lock()
	defer t.siteLock.Unlock()
	if t.mirror != nil {
		return t.follow(ctx, now)
	}
	err := t.takeSnapshot(ctx, now)
	for more := true; more && err == nil; {
		more, err = t.publishNext(ctx, now, writer.MaxManifestBytes)
	}
	return err
}

// beginCall registers a call that uses the bucket, so that Close cancels it and waits for it.
func (t *Tier) beginCall(ctx context.Context) (_ context.Context, done func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return nil, nil, errClosed
	}
	t.running.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.ctx, cancel)
	return ctx, func() { stop(); cancel(); t.running.Done() }, nil
}

// Close ends the background work and the calls in progress, frees the cache, and releases the store's snapshots.
// The store's reads from the bucket then fail until another Tier is opened. If uploads were started and have not
// been failing, Close gives a last round a few seconds. It must come before the store is closed.
func (t *Tier) Close() {
	t.closing.Do(func() {
		t.mu.Lock() // The lock keeps beginCall from adding to running after the Wait below has begun.
		t.cancel()
		t.mu.Unlock()
		t.reader.Close()
		t.running.Wait()
		if t.started {
			t.lastRound()
		}
		if t.writer != nil {
			t.writer.Close()
		}
	})
}
