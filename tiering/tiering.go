// Package tiering keeps a store's logs in an S3 bucket: it uploads them, serves
// reads of what has left the disk, restores a lost box, and mirrors a site for
// a read-only broker. A Go program gets all that by starting a broker with package server.
//
//	internal/tier      the rounds of uploading or mirroring, on any bucket
//	internal/writer    uploading, ownership of the prefix, and collection
//	internal/reader    storage's reads, through internal/cache
//	internal/audit     whether the bucket has what its manifest names
//	internal/manifest  the numbered truth about a site's prefix
//	internal/extent    where in the objects a stream's bytes are
//	internal/bucket    S3, over a link that may be slow or down
//
// A Tier is opened before its store, which reads through its Remote. It is
// then given that store by UploadFrom or MirrorInto, and started.
package tiering

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/base/uplink"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/tier"
	"skerry/tiering/internal/writer"
)

// Options configure a Tier.
type Options struct {
	Settings   *config.Tiering
	Uplink     *uplink.Limiter // nil for no cap
	CacheBytes int64
	Logger     *slog.Logger // nil to log nothing
	// Partitions names the logs. It is called only once the tier has its store.
	Partitions func() map[storage.LogID]Partition
}

// Tier is a broker's connection to its bucket.
type Tier struct {
	options Options
	s3      *bucket.S3
	rounds  *tier.Tier

	recaller   *tier.Recaller // nil in a read-only broker
	rules      atomic.Pointer[health.BucketRules]
	stop       context.CancelFunc // nil unless started
	background sync.WaitGroup

	mu    sync.Mutex
	drain health.Drain
}

// Open needs neither the network nor the keys. Trouble with those shows in Status.
func Open(options Options) (*Tier, error) {
	s3 := bucket.NewS3(options.Settings, options.Uplink)
	rounds, err := tier.New(tier.Options{Settings: options.Settings, Bucket: s3, CacheBytes: options.CacheBytes, Logger: options.Logger})
	if err != nil {
		return nil, err
	}
	return &Tier{options: options, s3: s3, rounds: rounds}, nil
}

// Remote is for the store's options.
func (t *Tier) Remote() storage.Remote { return t.rounds.Remote() }

// UploadFrom makes this the tier of a store. Site is the configured one, if any.
// Without one, the store keeps the site that it last had, or goes by its cluster id.
func (t *Tier) UploadFrom(store *storage.Store, site string) error {
	t.recaller = t.rounds.NewRecaller(store, t.options.Uplink)
	return t.rounds.UploadFrom(store, site)
}

// LastUpload returns a stamp from shortly before a store's last upload, if it has ever had a bucket.
func LastUpload(store *storage.Store) (stamp int64, uploaded bool) {
	note, err := writer.ReadNote(store)
	return note.Reaches, err == nil && note.Number+int64(len(note.Tried)) > 0
}

// MirrorInto has a store, made with storage.MirrorBoot, show a site's logs. With no
// name, that is the site that it last showed, or the bucket's only one. Whenever
// the site's catalog has changed, showTopics is given its log.
func (t *Tier) MirrorInto(store *storage.Store, site string, showTopics func(context.Context, *storage.Log) error) error {
	return t.rounds.MirrorInto(store, site, showTopics)
}

// Site is the one that is uploaded or mirrored. A mirror that has yet to find its site has none.
func (t *Tier) Site() string { return t.rounds.Site() }

// Start does rounds in the background, once the store's logs are configured.
func (t *Tier) Start() {
	t.rounds.Start()
	if t.recaller == nil {
		return
	}
	var ctx context.Context
	ctx, t.stop = context.WithCancel(context.Background())
	t.background.Go(func() { t.recaller.Run(ctx) })
	t.background.Go(func() { t.watchRules(ctx) })
}

// Sync does one round now: it uploads all that the store holds, or brings a mirror up to date.
func (t *Tier) Sync(ctx context.Context) error { return t.rounds.Sync(ctx, time.Now()) }

// PrepareReload checks new keys, and returns the function that puts them and the new timing into effect.
func (t *Tier) PrepareReload(next *config.Tiering) (apply func(), err error) {
	applyKeys, err := t.s3.PrepareReload(next)
	if err != nil {
		return nil, err
	}
	return func() {
		applyKeys()
		t.rounds.SetUploadInterval(next.UploadInterval)
	}, nil
}

// StopReads fails the reads that wait for the bucket, and all later ones.
func (t *Tier) StopReads() {
	if t.stop != nil {
		t.stop()
	}
	t.rounds.StopReads()
}

// Close must come before the store's. If uploads were started and have not been
// failing, it gives a last round a few seconds. A second call does nothing.
func (t *Tier) Close() {
	t.StopReads()
	t.background.Wait()
	t.rounds.Close()
	t.s3.Close()
}
