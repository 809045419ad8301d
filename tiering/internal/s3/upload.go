package s3

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/minio/minio-go/v7"

	"skerry/internal/base/bucket"
)

const (
	maxParts = 10_000
	// maxInterrupted bounds the uploads remembered. The server is asked about any other.
	maxInterrupted = 64
	pageEntries    = 1000
)

var errUploadGone = errors.New("the server has dropped the upload's parts, so it will start again")

// A multipart is what the server has of a large upload.
type multipart struct {
	key, id    string
	parts      map[int]part // by number
	completing bool         // completing means that a request to complete the upload may have arrived.
}

type part struct {
	etag string
	md5  string // in hex
}

func (s *Bucket) Upload(ctx context.Context, key string, source io.ReaderAt, size int64) error {
	if size <= bucket.MaxSingleBytes {
		return s.put(ctx, key, source, size, minio.PutObjectOptions{})
	}
	m, err := s.resume(ctx, key)
	if err != nil {
		return err
	}
	parts, err := s.sendParts(ctx, m, source, size)
	if err == nil {
		err = s.complete(ctx, m, parts, size)
	}
	if err != nil && !errors.Is(err, errUploadGone) {
		s.remember(m)
	}
	return err
}

// resume returns the unfinished upload of a key, which it begins if there is none.
func (s *Bucket) resume(ctx context.Context, key string) (*multipart, error) {
	if m := s.takeInterrupted(key); m != nil {
		return m, nil
	}
	m := &multipart{key: key, parts: map[int]part{}}
	// Keys that may not list uploads can still make them.
	if err := ignore(bucket.ErrDenied, s.findParts(ctx, m)); err != nil || m.id != "" {
		return m, err
	}
	return m, s.try(ctx, "write", key, func(c *session) (err error) {
		m.id, err = c.NewMultipartUpload(ctx, s.settings.Bucket, key, minio.PutObjectOptions{})
		return err
	})
}

// findParts fills in the parts that were sent before the broker last restarted.
func (s *Bucket) findParts(ctx context.Context, m *multipart) error {
	uploads, err := s.listUploads(ctx, m.key)
	for _, upload := range uploads {
		if upload.Key == m.key {
			m.id = upload.ID
		}
	}
	page := minio.ListObjectPartsResult{IsTruncated: m.id != ""}
	for page.IsTruncated && err == nil {
		marker := page.NextPartNumberMarker
		err = s.try(ctx, "list the parts of", m.key, func(c *session) (err error) {
			page, err = c.ListObjectParts(ctx, s.settings.Bucket, m.key, m.id, marker, pageEntries)
			return err
		})
		for _, p := range page.ObjectParts {
			// Under some kinds of encryption the ETag is not the MD5, and the part is sent again.
			etag := strings.Trim(p.ETag, `"`)
			m.parts[p.PartNumber] = part{etag: etag, md5: etag}
		}
	}
	return err
}

func (s *Bucket) sendParts(
	ctx context.Context, m *multipart, source io.ReaderAt, size int64,
) ([]minio.CompletePart, error) {
	var parts []minio.CompletePart
	step := max(bucket.PartBytes, size/maxParts+1)
	for offset := int64(0); offset < size; offset += step {
		number := len(parts) + 1
		p, err := newPayload(source, offset, min(step, size-offset))
		if err != nil {
			return nil, fmt.Errorf("read what goes into %s: %w", m.key, err)
		}
		if sum := hex.EncodeToString(p.sum[:]); m.parts[number].md5 != sum {
			delete(m.parts, number)
			m.completing = false
			if err := s.sendPart(ctx, m, number, p); err != nil {
				return nil, err
			}
			m.parts[number] = part{etag: p.etag, md5: sum}
		}
		parts = append(parts, minio.CompletePart{PartNumber: number, ETag: m.parts[number].etag})
	}
	return parts, nil
}

func (s *Bucket) sendPart(ctx context.Context, m *multipart, number int, p *payload) error {
	options := minio.PutObjectPartOptions{Md5Base64: p.contentMD5(), DisableContentSha256: true}
	return s.try(ctx, "write", m.key, func(c *session) error {
		return p.send(func(body io.Reader) (string, error) {
			sent, err := c.PutObjectPart(ctx, s.settings.Bucket, m.key, m.id, number, body, p.size, options)
			return sent.ETag, err
		})
	})
}

func (s *Bucket) complete(ctx context.Context, m *multipart, parts []minio.CompletePart, size int64) error {
	return s.try(ctx, "write", m.key, func(c *session) error {
		again := m.completing
		m.completing = true
		_, err := c.CompleteMultipartUpload(ctx, s.settings.Bucket, m.key, m.id, parts, minio.PutObjectOptions{})
		switch code := minio.ToErrorResponse(err).Code; {
		case code == "InvalidPart":
			clear(m.parts) // The next call sends all parts again.
		case code == minio.NoSuchUpload && again: // perhaps only the reply was lost
			object, statErr := c.StatObject(ctx, s.settings.Bucket, m.key, minio.StatObjectOptions{})
			if statErr == nil && object.Size == size {
				return nil
			}
			if statErr != nil && minio.ToErrorResponse(statErr).Code != minio.NoSuchKey {
				return statErr
			}
		}
		return err
	})
}

func (s *Bucket) remember(m *multipart) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.uploads) >= maxInterrupted {
		clear(s.uploads)
	}
	s.uploads[m.key] = m
}

func (s *Bucket) interrupted() (uploads []bucket.Unfinished) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.uploads {
		uploads = append(uploads, bucket.Unfinished{Key: m.key, ID: m.id})
	}
	return uploads
}

// takeInterrupted removes a key's interrupted upload from memory and returns it, or returns nil.
func (s *Bucket) takeInterrupted(key string) *multipart {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.uploads[key]
	delete(s.uploads, key)
	return m
}

// Unfinished returns only the uploads that this process began, if the keys may not list them.
// That right covers a whole bucket, so keys that reach one prefix lack it.
func (s *Bucket) Unfinished(ctx context.Context, prefix string) ([]bucket.Unfinished, error) {
	// MinIO takes a prefix for one whole key, so ask for all.
	all, err := s.listUploads(ctx, "")
	if errors.Is(err, bucket.ErrDenied) {
		all, err = s.interrupted(), nil
	}
	var ours []bucket.Unfinished
	for _, upload := range all {
		if strings.HasPrefix(upload.Key, prefix) {
			ours = append(ours, upload)
		}
	}
	return ours, err
}

func (s *Bucket) listUploads(ctx context.Context, prefix string) ([]bucket.Unfinished, error) {
	var uploads []bucket.Unfinished
	for page := (minio.ListMultipartUploadsResult{IsTruncated: true}); page.IsTruncated; {
		keyMarker, idMarker := page.NextKeyMarker, page.NextUploadIDMarker
		if err := s.try(ctx, "list the uploads in", prefix, func(c *session) (err error) {
			page, err = c.ListMultipartUploads(ctx, s.settings.Bucket, prefix, keyMarker, idMarker, "", pageEntries)
			return err
		}); err != nil {
			// Some servers answer NoSuchUpload when there are no uploads.
			return uploads, ignore(errUploadGone, err)
		}
		for _, upload := range page.Uploads {
			uploads = append(uploads,
				bucket.Unfinished{Key: upload.Key, ID: upload.UploadID, Started: upload.Initiated})
		}
	}
	return uploads, nil
}

func (s *Bucket) Abort(ctx context.Context, upload bucket.Unfinished) error {
	s.takeInterrupted(upload.Key)
	return ignore(errUploadGone, s.try(ctx, "abort the upload of", upload.Key, func(c *session) error {
		return c.AbortMultipartUpload(ctx, s.settings.Bucket, upload.Key, upload.ID)
	}))
}
