package audit

import (
	"context"
	"io"
	"sync/atomic"

	"skerry/internal/base/bucket"
	"skerry/tiering/internal/extent"
)

const (
	// maxListed bounds a listing's memory to about 6 MB. Beyond it, the listing forgets its objects and asks again.
	maxListed = 200_000

	// These estimate the bytes of a request's headers, and of one entry of a listing.
	requestBytes = 1500
	entryBytes   = 300
)

// listing asks for the objects of ten manifests at a time, and of a hundred if it needs more of them.
type listing struct {
	site bucket.Bucket
	// wide makes every request cover a hundred manifests.
	wide  bool
	sizes map[extent.Object]int64
	// asked has the prefixes that were listed. It has false for a hundred manifests of which only ten were listed.
	asked map[string]bool
}

// size returns 0 for an object that is not there.
func (l *listing) size(ctx context.Context, o extent.Object) (int64, error) {
	hundred, ten := o.Prefix(2), o.Prefix(1)
	all, some := l.asked[hundred]
	if all || l.asked[ten] {
		return l.sizes[o], nil
	}
	prefix := ten
	if l.wide || some {
		prefix = hundred
	}
	objects, err := l.site.List(ctx, prefix, "")
	if err != nil {
		return 0, err
	}
	if l.sizes == nil || len(l.sizes) > maxListed {
		l.sizes, l.asked = map[extent.Object]int64{}, map[string]bool{}
	}
	l.asked[hundred] = false
	l.asked[prefix] = true
	for _, listed := range objects {
		if object, ours := extent.ParseKey(listed.Key); ours {
			l.sizes[object] = listed.Size
		}
	}
	return l.sizes[o], nil
}

// metered adds up what the reads of a bucket cost.
type metered struct {
	bucket.Bucket
	bytes atomic.Int64
}

func (m *metered) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := m.Bucket.Get(ctx, key)
	m.bytes.Add(requestBytes + int64(len(data)))
	return data, err
}

func (m *metered) GetRange(ctx context.Context, key string, offset, size int64) (io.ReadCloser, error) {
	m.bytes.Add(requestBytes + size)
	return m.Bucket.GetRange(ctx, key, offset, size)
}

func (m *metered) List(ctx context.Context, prefix, after string) ([]bucket.Object, error) {
	objects, err := m.Bucket.List(ctx, prefix, after)
	m.bytes.Add(requestBytes + entryBytes*int64(len(objects)))
	return objects, err
}
