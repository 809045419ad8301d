// Package membucket is an object store in memory, for tests and simulations. It starts no goroutines, counts
// requests as S3 would make them, and never retries. A test injects failures and delays with SetFault.
package membucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"skerry/internal/base/bucket"
)

// Bucket is a bucket.Bucket in memory. It is safe for concurrent use.
type Bucket struct {
	counters bucket.Counters

	mu      sync.Mutex
	fault   Fault
	objects map[string]stored
	uploads map[string]*stored // unfinished, with the parts so far
}

type stored struct {
	data []byte
	at   time.Time
}

// A Fault decides a request's fate, and may block. With before it fails and does nothing.
// With after it takes effect and then fails, as when a reply is lost.
type Fault func(op bucket.Op, key string) (before, after error)

// New returns an empty bucket.
func New() *Bucket {
	return &Bucket{objects: map[string]stored{}, uploads: map[string]*stored{}}
}

// SetFault has every request from now on consult fault. Nil ends that.
func (m *Bucket) SetFault(fault Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
}

func (m *Bucket) request(ctx context.Context, op bucket.Op, key string, effect func() error) error {
	m.mu.Lock()
	fault := m.fault
	m.mu.Unlock()
	m.counters.Requests[op].Add(1)
	var before, after error
	if fault != nil {
		before, after = fault(op, key)
	}
	if before != nil || after != nil {
		m.counters.Failures.Add(1)
	}
	err := cmp.Or(ctx.Err(), before)
	if err == nil {
		m.mu.Lock()
		err = cmp.Or(after, effect())
		m.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("%v %s: %w", op, key, err)
	}
	return nil
}

func (m *Bucket) Put(ctx context.Context, key string, data []byte) error {
	return m.request(ctx, bucket.OpPut, key, func() error {
		m.counters.Sent.Add(int64(len(data)))
		m.objects[key] = stored{bytes.Clone(data), time.Now()}
		return nil
	})
}

func (m *Bucket) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	return m.request(ctx, bucket.OpPut, key, func() error {
		m.counters.Sent.Add(int64(len(data)))
		if old, exists := m.objects[key]; !exists {
			m.objects[key] = stored{bytes.Clone(data), time.Now()}
		} else if !bytes.Equal(old.data, data) {
			return bucket.ErrExists
		}
		return nil
	})
}

func (m *Bucket) Upload(ctx context.Context, key string, source io.ReaderAt, size int64) error {
	data := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(source, 0, size), data); err != nil {
		return fmt.Errorf("read what goes into %s: %w", key, err)
	}
	if size <= bucket.MaxSingleBytes {
		return m.Put(ctx, key, data)
	}
	var upload *stored
	var have []byte
	m.counters.Requests[bucket.OpList].Add(1)
	err := m.request(ctx, bucket.OpPut, key, func() error {
		upload = cmp.Or(m.uploads[key], &stored{at: time.Now()})
		m.uploads[key], have = upload, upload.data
		return nil
	})
	for start := 0; start < len(data) && err == nil; start += bucket.PartBytes {
		end := min(start+bucket.PartBytes, len(data))
		if end <= len(have) && bytes.Equal(have[start:end], data[start:end]) {
			continue
		}
		err = m.request(ctx, bucket.OpPut, key, func() error {
			m.counters.Sent.Add(int64(end - start))
			upload.data = data[:end]
			return nil
		})
	}
	if err != nil {
		return err
	}
	return m.request(ctx, bucket.OpPut, key, func() error {
		if m.uploads[key] != upload {
			return errors.New("the upload was aborted")
		}
		delete(m.uploads, key)
		m.objects[key] = stored{data, time.Now()}
		return nil
	})
}

// read returns what choose picks of an object.
func (m *Bucket) read(ctx context.Context, key string, choose func([]byte) ([]byte, error)) ([]byte, error) {
	var data []byte
	err := m.request(ctx, bucket.OpGet, key, func() (err error) {
		object, exists := m.objects[key]
		if !exists {
			return bucket.ErrNotFound
		}
		data, err = choose(object.data)
		m.counters.Received.Add(int64(len(data)))
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (m *Bucket) Get(ctx context.Context, key string) ([]byte, error) {
	return m.read(ctx, key, func(data []byte) ([]byte, error) { return bytes.Clone(data), nil })
}

func (m *Bucket) GetRange(ctx context.Context, key string, offset, size int64) (io.ReadCloser, error) {
	data, err := m.read(ctx, key, func(data []byte) ([]byte, error) {
		if offset+size > int64(len(data)) {
			return nil, bucket.ErrRange
		}
		return data[offset : offset+size], nil
	})
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (m *Bucket) List(ctx context.Context, prefix, after string) ([]bucket.Object, error) {
	var objects []bucket.Object
	err := m.request(ctx, bucket.OpList, prefix, func() error {
		for key, object := range m.objects {
			if strings.HasPrefix(key, prefix) && key > after {
				objects = append(objects, bucket.Object{Key: key, Size: int64(len(object.data)), Modified: object.at})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(objects, func(a, b bucket.Object) int { return strings.Compare(a.Key, b.Key) })
	return objects, nil
}

func (m *Bucket) Folders(ctx context.Context, prefix string) ([]string, error) {
	objects, err := m.List(ctx, prefix, "")
	names := map[string]bool{}
	for _, object := range objects {
		if name, _, inFolder := strings.Cut(object.Key[len(prefix):], "/"); inFolder {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names)), err
}

func (m *Bucket) Delete(ctx context.Context, key string) error {
	return m.request(ctx, bucket.OpDelete, key, func() error { delete(m.objects, key); return nil })
}

func (m *Bucket) Unfinished(ctx context.Context, prefix string) ([]bucket.Unfinished, error) {
	var uploads []bucket.Unfinished
	err := m.request(ctx, bucket.OpList, prefix, func() error {
		for _, key := range slices.Sorted(maps.Keys(m.uploads)) {
			if strings.HasPrefix(key, prefix) {
				uploads = append(uploads, bucket.Unfinished{Key: key, Started: m.uploads[key].at})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return uploads, nil
}

func (m *Bucket) Abort(ctx context.Context, upload bucket.Unfinished) error {
	return m.request(ctx, bucket.OpDelete, upload.Key, func() error { delete(m.uploads, upload.Key); return nil })
}

// Stats returns the traffic so far.
func (m *Bucket) Stats() bucket.Stats { return m.counters.Stats() }
