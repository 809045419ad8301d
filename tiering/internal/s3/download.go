package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/minio/minio-go/v7"

	"skerry/internal/base/bucket"
)

// maxGetBytes keeps a stray object under the prefix from being read into memory.
const maxGetBytes = 256 << 20

func (s *Bucket) Get(ctx context.Context, key string) ([]byte, error) {
	d := &download{s: s, ctx: ctx, key: key}
	defer d.Close()
	if err := s.try(ctx, "read", key, func(c *session) (err error) {
		var info minio.ObjectInfo
		d.body, info, _, err = c.GetObject(ctx, s.settings.Bucket, key, minio.GetObjectOptions{})
		if d.end = info.Size; err == nil && (d.end < 0 || d.end > maxGetBytes) {
			return finalError{fmt.Errorf("its size is given as %d bytes, so it is not one of Skerry's", d.end)}
		}
		return err
	}); err != nil {
		return nil, s.missingIfUnlisted(ctx, key, err)
	}
	data := make([]byte, d.end)
	if _, err := io.ReadFull(d, data); err != nil {
		return nil, err
	}
	return data, nil
}

func (s *Bucket) GetRange(ctx context.Context, key string, offset, size int64) (io.ReadCloser, error) {
	d := &download{s: s, ctx: ctx, key: key, at: offset, end: offset + size}
	if size > 0 {
		if err := s.try(ctx, "read", key, d.open); err != nil {
			return nil, s.missingIfUnlisted(ctx, key, err)
		}
	}
	return d, nil
}

// missingIfUnlisted checks whether a refused read was of a missing object. S3 answers "access denied" for one if the
// credentials may list only a prefix.
func (s *Bucket) missingIfUnlisted(ctx context.Context, key string, refusal error) error {
	if !errors.Is(refusal, bucket.ErrDenied) {
		return refusal
	}
	objects, err := s.List(ctx, key, "")
	if err != nil || len(objects) > 0 && objects[0].Key == key {
		return refusal
	}
	return &requestError{s.describe("read", key), bucket.ErrNotFound, true}
}

// A download reads a range, and asks for the rest whenever its connection breaks.
type download struct {
	s       *Bucket
	ctx     context.Context
	key     string
	at, end int64
	body    io.ReadCloser // body is nil between connections.
}

func (d *download) open(c *session) error {
	var options minio.GetObjectOptions
	options.Set("Range", fmt.Sprintf("bytes=%d-%d", d.at, d.end-1))
	body, info, header, err := c.GetObject(d.ctx, d.s.settings.Bucket, d.key, options)
	if err != nil {
		return err
	}
	// Only an answer to the range that was asked for shows that the object is short. A portal's would seem so too.
	ranged := strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.at))
	switch {
	case !ranged && (d.at > 0 || info.Size != d.end):
		err = finalError{
			fmt.Errorf("the server ignores ranges: it sent %.64q for byte %d onwards",
				header.Get("Content-Range"), d.at),
		}
	case info.Size >= 0 && info.Size < d.end-d.at:
		err = finalError{bucket.ErrRange}
	default:
		d.body = body
		return nil
	}
	body.Close()
	return err
}

// Read starts its count of attempts again at each call, so a link that often breaks still gets to the end.
func (d *download) Read(p []byte) (n int, err error) {
	if d.at == d.end {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), d.end-d.at)]
	err = d.s.try(d.ctx, "read", d.key, func(c *session) (err error) {
		if d.body == nil {
			if err := d.open(c); err != nil {
				return err
			}
		}
		n, err = d.body.Read(p)
		d.at += int64(n)
		if err == nil {
			return nil
		}
		d.Close()
		if n > 0 {
			return nil
		}
		return fmt.Errorf("the reply was cut short at byte %d: %v",
			d.at, err) //nolint:errorlint // wrapped, an EOF could pass for the end
	})
	return n, err
}

func (d *download) Close() error {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
	return nil
}
