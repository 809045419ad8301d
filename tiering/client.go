package tiering

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/internal/config"
	"skerry/storage"
	"skerry/tiering/internal/reader"
	"skerry/tiering/internal/s3"
	"skerry/tiering/internal/writer"
)

// minGrace is the least time for which a dropped object is kept, so that reads in progress can finish.
const minGrace = 5 * time.Second

// Options configure a Client.
type Options struct {
	Settings   *config.Tiering
	Uplink     *uplink.Limiter // Uplink is nil for no bandwidth cap.
	CacheBytes int64
	Logger     *slog.Logger // Logger is nil to log nothing.
	// Bucket, if set, replaces the S3 server that Settings name. Such a Client has no credentials and no lifecycle
	// rules, so Try and PrepareReload must not be called.
	Bucket bucket.Bucket
}

// Client is a process's connection to its bucket. It is opened before the store, which reads through it, and it does
// whatever needs no store: listing sites, claiming one for a restore, and trying the credentials.
type Client struct {
	settings   *config.Tiering
	interval   atomic.Int64 // interval is the upload interval, which a reload may change.
	uplink     *uplink.Limiter
	log        *slog.Logger
	random     func() uint32
	cacheBytes int64
	bucket     bucket.Bucket
	s3         *s3.Bucket // s3 is nil if Options.Bucket was set.

	// reader serves the store's reads. Closing a Tier closes it, and the next OpenTier replaces it.
	reader atomic.Pointer[reader.Reader]
	// tier is the Tier that was opened last, or nil.
	tier *Tier
}

// Open needs neither the network nor the credentials. Trouble with either shows in [Tier.Status].
func Open(options Options) (*Client, error) {
	c := &Client{
		settings: options.Settings, uplink: options.Uplink, cacheBytes: options.CacheBytes, bucket: options.Bucket,
		log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), random: rand.Uint32,
	}
	if c.bucket == nil {
		c.s3 = s3.New(options.Settings, options.Uplink)
		c.bucket = c.s3
	}
	c.interval.Store(int64(options.Settings.UploadInterval))
	if err := c.openReader(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) openReader() error {
	r, err := reader.New(c.bucket, c.cacheBytes)
	if err == nil {
		c.reader.Store(r)
	}
	return err
}

// Remote returns the value for storage.Options.Remote. It stays valid from one Tier to the next.
func (c *Client) Remote() storage.Remote { return remote{&c.reader} }

// remote passes the store's reads to the current reader, because a store keeps one Remote for as long as it is open.
type remote struct {
	current *atomic.Pointer[reader.Reader]
}

func (r remote) ReadAt(file storage.RemoteFile, buf []byte, position int64, waker storage.Waker) error {
	return r.current.Load().ReadAt(file, buf, position, waker)
}

func (r remote) Distrust(file storage.RemoteFile, position, size int64) {
	r.current.Load().Distrust(file, position, size)
}

// PrepareReload checks new credentials, and returns the function that puts them and the new timing into effect.
func (c *Client) PrepareReload(next *config.Tiering) (apply func(), err error) {
	applyKeys, err := c.s3.PrepareReload(next)
	if err != nil {
		return nil, err
	}
	return func() {
		applyKeys()
		c.interval.Store(int64(next.UploadInterval))
	}, nil
}

// StopReads fails the store's reads that wait for the bucket, and all later ones, so that a shutdown need not wait
// for a slow link. It may be called from any goroutine.
func (c *Client) StopReads() { c.reader.Load().Close() }

// Close closes the open Tier, if there is one, and then the connections. It must come before the store is closed,
// because the store waits for its reads.
func (c *Client) Close() {
	if c.tier != nil {
		c.tier.Close()
	}
	c.StopReads()
	if c.s3 != nil {
		c.s3.Close()
	}
}

func (c *Client) uploadInterval() time.Duration { return time.Duration(c.interval.Load()) }

// serverTime is the time by the server's clock, since this box's clock may be wrong.
func (c *Client) serverTime() time.Time {
	if c.s3 == nil {
		return time.Now()
	}
	return c.s3.Now()
}

// destination is the URL of a site's prefix.
func (c *Client) destination(site string) string {
	return fmt.Sprintf("%s/%s/%s", c.settings.Endpoint, c.settings.Bucket, c.settings.PrefixFor(site))
}

func (c *Client) writerOptions(site string) writer.Options {
	return writer.Options{
		Site: site, Prefix: c.settings.PrefixFor(site), Destination: c.destination(site),
		Bucket: c.bucket, Reader: c.reader.Load(), Logger: c.log,
		Grace: max(2*c.uploadInterval(), minGrace), Random: c.random,
	}
}
