package tiering

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/bucket"
)

func TestAScrubWaitsOutASlowUpload(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		want := b.write(id, 1, 100)
		ok(w, b.round())
		want = append(want, b.write(id, 1, 100)...)
		w.bucket.SetFault(func(op bucket.Op, _ string) (before, after error) {
			if op == bucket.OpPut {
				time.Sleep(time.Second) // in simulated time
			}
			return nil, nil
		})
		var uploading sync.WaitGroup
		var uploadErr error
		uploading.Go(func() { uploadErr = b.round() })
		synctest.Wait()
		scrubErr := b.tier.scrub(w.Context(), time.Now())
		uploading.Wait()
		ok(w, uploadErr)
		ok(w, scrubErr)
		w.restore().wantLog(id, want)
	})
}
