package tiering

import (
	"testing"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/membucket"
	"skerry/storage"
)

// restartWith brings the box up on a bucket of another name.
func (b *box) restartWith(name string, other *membucket.Bucket) *box {
	b.stop()
	b.bucket, b.site = other, bucket.Within(other, siteName+"/")
	client := b.newClient()
	client.settings.Bucket = name
	return b.openBox(b.disk.Reboot(), client, storage.Origin{}).attach()
}

func TestRetentionWaitsForTheBucketThatIsConfigured(t *testing.T) {
	for name, kept := range map[string]bool{"edge": false, "another": true} {
		inWorld(t, 1, func(w *world) {
			b := w.newBox()
			id := b.create(storage.LogConfig{
				Delete: true, RetentionMillis: time.Hour.Milliseconds(), RetentionBytes: -1,
			})
			written := b.write(id, 3, 100)
			ok(t, b.round())

			b = b.restartWith(name, membucket.New())
			b.cutUplink()
			wantMention(t, b.round(), errOutage.Error())
			time.Sleep(2 * time.Hour)
			if !kept {
				written = nil
			}
			b.wantLog(id, written)
		})
	}
}

func TestNothingCountsAsUploadedToAPrefixThatHasLostItsManifests(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b, first := w.newBox(), w.bucket
		id := b.create(bounded)
		written := b.write(id, 60, 30_000)
		ok(t, b.round())

		b = b.restartWith("edge", membucket.New())
		wantMention(t, b.round(), "lacks")
		tiers := b.store.Log(id).Tiers()
		if tiers.PendingBytes != tiers.LocalBytes || tiers.TieredEnd != tiers.LocalStart {
			t.Errorf("the disk may give up the only copy of its records: %+v", tiers)
		}
		b.restartWith("edge", first).wantSite(map[storage.LogID][]byte{id: written})
	})
}

func TestABoxCanGoBackToABucketThatItHasLeft(t *testing.T) {
	for _, rounds := range []int{1, 8} {
		inWorld(t, 1, func(w *world) {
			b, first := w.newBox(), w.bucket
			id := b.create(storage.LogConfig{})
			var written []byte
			work := func(rounds int) {
				for range rounds {
					written = append(written, b.write(id, 3, 100)...)
					ok(t, b.round())
				}
			}
			work(4)
			b = b.restartWith("another", membucket.New())
			work(rounds)
			b = b.restartWith("edge", first)
			wantMention(t, b.round(), "skerry unfence")
			must(b.unfence(false))
			b.wantSite(map[storage.LogID][]byte{id: written})
		})
	}
}
