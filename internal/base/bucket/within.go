package bucket

import (
	"context"
	"io"
	"strings"
)

// Within returns the part of a bucket under a prefix, with keys that leave the prefix out.
func Within(b Bucket, prefix string) Bucket { return within{b, prefix} }

type within struct {
	whole  Bucket
	prefix string
}

func (w within) Put(ctx context.Context, key string, data []byte) error {
	return w.whole.Put(ctx, w.prefix+key, data)
}

func (w within) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	return w.whole.PutIfAbsent(ctx, w.prefix+key, data)
}

func (w within) Upload(ctx context.Context, key string, source io.ReaderAt, size int64) error {
	return w.whole.Upload(ctx, w.prefix+key, source, size)
}

func (w within) Get(ctx context.Context, key string) ([]byte, error) {
	return w.whole.Get(ctx, w.prefix+key)
}

func (w within) GetRange(ctx context.Context, key string, offset, size int64) (io.ReadCloser, error) {
	return w.whole.GetRange(ctx, w.prefix+key, offset, size)
}

func (w within) List(ctx context.Context, prefix, after string) ([]Object, error) {
	if after != "" {
		after = w.prefix + after
	}
	objects, err := w.whole.List(ctx, w.prefix+prefix, after)
	for i := range objects {
		objects[i].Key = strings.TrimPrefix(objects[i].Key, w.prefix)
	}
	return objects, err
}

func (w within) Folders(ctx context.Context, prefix string) ([]string, error) {
	return w.whole.Folders(ctx, w.prefix+prefix)
}

func (w within) Delete(ctx context.Context, key string) error {
	return w.whole.Delete(ctx, w.prefix+key)
}

func (w within) Unfinished(ctx context.Context, prefix string) ([]Unfinished, error) {
	uploads, err := w.whole.Unfinished(ctx, w.prefix+prefix)
	for i := range uploads {
		uploads[i].Key = strings.TrimPrefix(uploads[i].Key, w.prefix)
	}
	return uploads, err
}

func (w within) Abort(ctx context.Context, upload Unfinished) error {
	upload.Key = w.prefix + upload.Key
	return w.whole.Abort(ctx, upload)
}
