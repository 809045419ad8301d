package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"skerry/internal/base/bucket"
)

const folder = "manifests/"

// Key is a manifest's key within a site's prefix.
func Key(number int64) string { return fmt.Sprintf("%s%012d", folder, number) }

// List returns the numbers of a site's manifests from one on, in order.
func List(ctx context.Context, site bucket.Bucket, from int64) (numbers []int64, err error) {
	objects, err := site.List(ctx, folder, Key(max(from-1, 0)))
	for _, o := range objects {
		number, err := strconv.ParseInt(strings.TrimPrefix(o.Key, folder), 10, 64)
		if err == nil && Key(number) == o.Key {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

func get(ctx context.Context, site bucket.Bucket, number int64) (*Manifest, error) {
	data, err := site.Get(ctx, Key(number))
	var m *Manifest
	if err == nil {
		m, err = decode(number, data)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", Key(number), err)
	}
	return m, nil
}

// LoadHeader reads one manifest without its parents.
func LoadHeader(ctx context.Context, site bucket.Bucket, number int64) (Header, error) {
	m, err := get(ctx, site, number)
	if err != nil {
		return Header{}, err
	}
	return m.Header, nil
}

// Load reads a manifest whole. Known, if not nil, is an earlier one, whose parts are not read again.
func Load(ctx context.Context, site bucket.Bucket, number int64, known *Manifest) (*Manifest, error) {
	m, err := get(ctx, site, number)
	if err != nil {
		return nil, err
	}
	parts, errs := make([]*Manifest, len(m.parents)+1), make([]error, len(m.parents))
	var reading sync.WaitGroup
	for i, parent := range m.parents {
		if parts[i] = known.part(parent, &m.Header); parts[i] == nil {
			reading.Go(func() { parts[i], errs[i] = get(ctx, site, parent) })
		}
	}
	reading.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	parts[len(m.parents)] = m
	whole := &Manifest{Header: m.Header}
	for _, part := range parts {
		whole.mergeSalvage(part)
		whole.table = append(whole.table, part.table...)
	}
	return whole, nil
}

// ShareParts makes a manifest that was just loaded use another's memory for the parts that are the same in both. The
// other may be nil.
func (m *Manifest) ShareParts(other *Manifest) {
	if other == nil {
		return
	}
	for i, p := range m.table {
		from := other.table.since(p.number)
		if len(from) > 0 && from[0].number == p.number && bytes.Equal(from[0].data, p.data) {
			m.table[i] = from[0]
		}
	}
}

// part returns the object of a later manifest's parent, or nil if m does not have it.
func (m *Manifest) part(number int64, later *Header) *Manifest {
	if m == nil || m.torn {
		return nil
	}
	if writer, _ := later.WriterOf(m.Number); writer != m.Writer() {
		return nil // The prefix may have been emptied and used again.
	}
	if from := m.table.since(number); len(from) > 0 && from[0].number == number {
		return &Manifest{table: from[:1]}
	}
	return nil
}
