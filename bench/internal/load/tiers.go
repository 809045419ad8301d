package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// AwaitTiered returns once all of the topic's records have left the broker's disk.
func (t Topic) AwaitTiered(ctx context.Context) error {
	ends, err := t.EndOffsets(ctx)
	if err != nil {
		return err
	}
	var before []int64
	for lastProgress := time.Now(); ; {
		local, err := t.listOffsets(ctx, earliestLocal)
		switch {
		case err != nil || slices.Equal(local, ends):
			return err
		case !slices.Equal(local, before):
			before, lastProgress = local, time.Now()
		case time.Since(lastProgress) > stallTimeout:
			return fmt.Errorf("%s ends at %v, and is still on the disk from %v", t.Name, ends, local)
		}
		if err := Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// Uploaded reports whether the bucket holds all that the receipt covers.
func (r *Receipt) Uploaded(ctx context.Context) (bool, error) {
	last, err := r.Topic.listOffsets(ctx, latestTiered)
	if err != nil {
		return false, err
	}
	for partition, s := range r.spans {
		if last[partition] < s.end()-1 {
			return false, nil
		}
	}
	return true, nil
}

// Replay reads the receipt back repeatedly, at a given rate and for a given time. It returns how much it read.
func (r *Receipt) Replay(ctx context.Context, bytesPerSecond float64, length time.Duration) (int64, error) {
	errEnough := errors.New("the time is up")
	start := time.Now()
	var read atomic.Int64
	for {
		err := r.readBack(ctx, func(bytes int) error {
			due := time.Duration(float64(read.Add(int64(bytes))) / bytesPerSecond * float64(time.Second))
			if max(due, time.Since(start)) >= length {
				return cmp.Or(Sleep(ctx, length-time.Since(start)), errEnough)
			}
			return Sleep(ctx, due-time.Since(start))
		})
		if errors.Is(err, errEnough) {
			return read.Load(), nil
		} else if err != nil {
			return 0, err
		}
	}
}

// Download gets each object whole and discards it, with as many connections as ReadBack has.
func Download(ctx context.Context, client *minio.Client, bucket string, objects []minio.ObjectInfo) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Readers)
	buffers := sync.Pool{New: func() any { return new([256 << 10]byte) }}
	for _, object := range objects {
		group.Go(func() error {
			body, _, _, err := minio.Core{Client: client}.GetObject(ctx, bucket, object.Key, minio.GetObjectOptions{})
			if err != nil {
				return err
			}
			defer body.Close()
			buffer := buffers.Get().(*[256 << 10]byte)
			defer buffers.Put(buffer)
			// The wrapper hides Discard's ReadFrom, whose small reads would slow the peer down.
			n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, body, buffer[:])
			if err == nil && n != object.Size {
				err = fmt.Errorf("%s gave %d of %d bytes", object.Key, n, object.Size)
			}
			return err
		})
	}
	return group.Wait()
}
