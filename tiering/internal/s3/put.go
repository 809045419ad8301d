package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/minio/minio-go/v7"

	"skerry/internal/base/bucket"
)

var errUnconfirmed = errors.New("the reply has no ETag, so it may not be the bucket's")

func (s *Bucket) Put(ctx context.Context, key string, data []byte) error {
	return s.put(ctx, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
}

func (s *Bucket) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	refusal := s.put(ctx, key, bytes.NewReader(data), int64(len(data)), options)
	if !errors.Is(refusal, bucket.ErrExists) {
		return refusal
	}
	there, err := s.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) || err == nil && !bytes.Equal(there, data) {
		return refusal
	}
	return err
}

func (s *Bucket) put(
	ctx context.Context, key string, source io.ReaderAt, size int64, options minio.PutObjectOptions,
) error {
	p, err := newPayload(source, 0, size)
	if err != nil {
		return fmt.Errorf("read what goes into %s: %w", key, err)
	}
	options.DisableContentSha256 = true // The signature covers the MD5, so a second hash adds nothing.
	return s.try(ctx, "write", key, func(c *session) error {
		return p.send(func(body io.Reader) (string, error) {
			info, err := c.PutObject(ctx, s.settings.Bucket, key, body, size, p.contentMD5(), "", options)
			return info.ETag, err
		})
	})
}

// A payload is the body of one request. It is read once for the checksum, which
// the server checks and which must precede it, and once for each attempt.
type payload struct {
	source       io.ReaderAt
	offset, size int64
	sum          [md5.Size]byte
	etag         string // etag is set once the server has confirmed the payload.
}

func newPayload(source io.ReaderAt, offset, size int64) (*payload, error) {
	hash := md5.New()
	_, err := io.CopyN(hash, io.NewSectionReader(source, offset, size), size)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return &payload{source: source, offset: offset, size: size, sum: [md5.Size]byte(hash.Sum(nil))}, err
}

func (p *payload) contentMD5() string { return base64.StdEncoding.EncodeToString(p.sum[:]) }

func (p *payload) send(request func(body io.Reader) (etag string, err error)) (err error) {
	body := &revocableReader{reader: io.NewSectionReader(p.source, p.offset, p.size)}
	p.etag, err = request(body)
	if readErr := body.end(); readErr != nil {
		return finalError{fmt.Errorf("read what goes into it: %w", readErr)}
	}
	if err == nil && p.etag == "" {
		return errUnconfirmed
	}
	return err
}

// A revocableReader is a reader that can be cut off, because net/http may go on reading a body after the request has
// returned.
type revocableReader struct {
	mu     sync.Mutex
	reader io.Reader
	failed error
}

func (l *revocableReader) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reader == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := l.reader.Read(p)
	if err != nil && err != io.EOF {
		l.failed = err
	}
	return n, err
}

// end stops all reading, and returns the reader's failure, if it had one.
func (l *revocableReader) end() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reader = nil
	return l.failed
}
