// Package s3 implements bucket.Bucket for servers that speak Amazon's S3 protocol, over a link that may be slow or
// down.
//
// A call abandons a transfer that stalls, makes a few attempts, and then returns an error that names the cause in an
// operator's terms. Retrying through a longer outage is the caller's job. Credentials are read at the first request,
// and again after a reload or a refusal. All methods are safe for concurrent use.
package s3

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"skerry/internal/base/bucket"
	"skerry/internal/base/retry"
	"skerry/internal/base/uplink"
	"skerry/internal/config"
)

// attempts is how often a request is made before its caller hears of the trouble.
const attempts = 4

// Bucket is a bucket on a server that speaks Amazon's protocol.
type Bucket struct {
	counters counters
	settings config.Tiering // settings does not change with a reload.
	uplink   *uplink.Limiter
	session  atomic.Pointer[session] // session is nil until the keys could be read.

	mu      sync.Mutex
	uploads map[string]*multipart // uploads has the interrupted uploads, by key.
}

// A session is a client with one set of keys. A reload replaces it, and so does a correction of its files.
type session struct {
	*minio.Core
	link     *link
	keysFrom string // keysFrom names the source of the keys, for messages.
	access   config.Tiering
	files    [sha256.Size]byte // files is the digest of the files that were read.
}

// New returns a bucket. It reads no keys yet: a box that lacks them must still start, and serve what it has.
func New(settings *config.Tiering, limiter *uplink.Limiter) *Bucket {
	return &Bucket{settings: *settings, uplink: limiter, uploads: map[string]*multipart{}}
}

func (s *Bucket) currentSession() (*session, error) {
	if s.session.Load() == nil {
		first, err := s.newSession(&s.settings)
		if err != nil {
			return nil, err
		}
		s.session.CompareAndSwap(nil, first)
	}
	return s.session.Load(), nil
}

// PrepareReload reads the keys, the authorities and the stall timeout that next
// names, and returns the function that has later requests use them.
func (s *Bucket) PrepareReload(next *config.Tiering) (apply func(), err error) {
	if next.CredentialsFile == "" && s.session.Load() == nil {
		if _, _, err := loadKeys(next); err != nil {
			// A reload cannot add keys to the environment, so their absence must not hold up the other changes.
			return func() {}, nil
		}
	}
	fresh, err := s.newSession(next)
	if err != nil {
		return nil, err
	}
	return func() { s.session.Swap(fresh).close() }, nil
}

func (s *Bucket) newSession(access *config.Tiering) (*session, error) {
	files := digestFiles(access) // It comes first, so that a change from here on counts as one.
	keys, keysFrom, err := loadKeys(access)
	if err != nil {
		return nil, err
	}
	link, err := newLink(access, s.uplink, &s.counters)
	if err != nil {
		return nil, err
	}
	endpoint, err := url.Parse(s.settings.Endpoint)
	if err != nil {
		return nil, err
	}
	core, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: s.settings.Region, Transport: link,
		MaxRetries: 1, // This package's own retries tell causes apart, and resume.
	})
	if err != nil {
		return nil, fmt.Errorf("tiering.endpoint: %w", err)
	}
	// By default, the client would pick a dual-stack host that a firewall does not expect.
	core.SetS3EnableDualstack(strings.Contains(endpoint.Host, ".dualstack."))
	return &session{core, link, keysFrom, *access, files}, nil
}

// renew is called after a refusal. If the credential files have changed, it replaces the session and returns true.
func (s *Bucket) renew(refused *session) bool {
	if digestFiles(&refused.access) == refused.files {
		return false
	}
	fresh, err := s.newSession(&refused.access)
	if err != nil {
		return false // The file may be half written, and the next refusal reads it again.
	}
	if s.session.CompareAndSwap(refused, fresh) {
		refused.close()
	}
	return true
}

// Now is the time by the server's clock, to a second, as of its last answer.
func (s *Bucket) Now() time.Time {
	var skew int64
	if c := s.session.Load(); c != nil {
		skew = c.link.skew.Load()
	}
	return time.Now().Add(time.Duration(skew) * time.Second)
}

// Close drops the idle connections. Requests end with their contexts.
func (s *Bucket) Close() { s.session.Load().close() }

func (c *session) close() {
	if c != nil {
		c.link.transport.CloseIdleConnections()
	}
}

// NewBackoff returns the pauses between attempts to use the bucket. They are random, so that the boxes of a fleet do
// not return together after an outage.
func NewBackoff() retry.Backoff {
	return retry.Backoff{Min: 200 * time.Millisecond, Max: time.Minute, Shorten: 0.5}
}

// try makes a request until it succeeds, fails for good, or has used its attempts.
func (s *Bucket) try(ctx context.Context, verb, key string, request func(*session) error) error {
	pause := NewBackoff()
	for attempt := 1; ; attempt++ {
		c, err := s.currentSession()
		if err != nil {
			return &requestError{s.describe(verb, key), err, true}
		}
		if err = request(c); err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		transient, err := s.explain(c, err)
		if !errors.Is(err, bucket.ErrNotFound) && !errors.Is(err, bucket.ErrExists) {
			s.counters.Failures.Add(1)
			transient = transient || s.renew(c)
		}
		if !transient || attempt == attempts {
			return &requestError{s.describe(verb, key), err, !transient}
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

func (s *Bucket) describe(verb, key string) string {
	return fmt.Sprintf("%s %s/%s/%s", verb, s.settings.Endpoint, s.settings.Bucket, key)
}

func (s *Bucket) List(ctx context.Context, prefix, after string) ([]bucket.Object, error) {
	return s.list(ctx, minio.ListObjectsOptions{Prefix: prefix, StartAfter: after, Recursive: true})
}

func (s *Bucket) Folders(ctx context.Context, prefix string) ([]string, error) {
	entries, err := s.list(ctx, minio.ListObjectsOptions{Prefix: prefix})
	var names []string
	for _, entry := range entries {
		if name, isFolder := strings.CutSuffix(strings.TrimPrefix(entry.Key, prefix), "/"); isFolder {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

func (s *Bucket) list(ctx context.Context, options minio.ListObjectsOptions) ([]bucket.Object, error) {
	options.FetchOwner = new(false)
	var objects []bucket.Object
	err := s.try(ctx, "list", options.Prefix, func(c *session) error {
		if options.Recursive && len(objects) > 0 {
			options.StartAfter = objects[len(objects)-1].Key
		} else {
			objects = nil // A page's folders come after its objects, so a listing of folders cannot resume.
		}
		for o := range c.ListObjectsIter(ctx, s.settings.Bucket, options) {
			if o.Err != nil {
				return o.Err
			}
			objects = append(objects, bucket.Object{Key: o.Key, Size: o.Size, Modified: o.LastModified})
		}
		return ctx.Err() // A cancelled listing ends without an error of its own.
	})
	if err != nil {
		return nil, err
	}
	return objects, nil
}

func (s *Bucket) Delete(ctx context.Context, key string) error {
	return ignore(bucket.ErrNotFound, s.try(ctx, "delete", key, func(c *session) error {
		return c.RemoveObject(ctx, s.settings.Bucket, key, minio.RemoveObjectOptions{})
	}))
}

func ignore(harmless, err error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// counters is shared by all sessions, so that a reload resets nothing.
type counters struct {
	bucket.Counters
	sawVersion atomic.Bool // sawVersion is set once a response has named a version of an object.
}

// Stats returns the traffic so far.
func (s *Bucket) Stats() bucket.Stats { return s.counters.Stats() }
