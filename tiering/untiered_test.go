package tiering

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"skerry/internal/testkit/membucket"
	"skerry/protocol"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

func TestARestoreBringsBackWhatOnlyTheBucketHadOfAnUntieredLog(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		written := split(b.write(id, 60, 30_000))
		ok(t, b.round())
		l := b.store.Log(id)
		l.Configure(storage.LogConfig{LocalOnly: true})
		b.write(id, 10, 30_000)
		b.settle()
		local := l.Tiers().LocalStart

		restored := w.restore()
		got := split(must(restored.consume(id)))
		if local == 0 || len(got) != int(local)+1 || !slices.EqualFunc(got[:local], written[:local], slices.Equal) {
			t.Fatalf("%d batches came back, and %d had left the disk", len(got), local)
		}
		if gap := got[local]; !gap.IsGap() || gap.BaseOffset() != local || gap.LastOffset() != 69 {
			t.Errorf("the last batch has the offsets %d to %d", gap.BaseOffset(), gap.LastOffset())
		}
	})
}

func TestAnUntieredLogComesBackWithoutRecordsWhoseAbortIsLost(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{LocalBytes: 1 << 20, SegmentBytes: 300_000})
		l := b.store.Log(id)
		b.write(id, 30, 30_000)
		b.apply(func(c *storage.Change) {
			c.Append(l, protocol.NewTransactionalBatch(1, 0, time.Now().UnixMilli(), b.record(10)))
		})
		b.write(id, 60, 30_000)
		b.apply(func(c *storage.Change) { c.Append(l, protocol.NewMarker(1, 0, false, 0, time.Now().UnixMilli())) })
		ok(t, b.round())
		if local := l.Tiers().LocalStart; local <= 30 || local > 91 {
			t.Fatalf("the transaction is at 30 and its marker at 91, but the disk has all from %d", local)
		}
		l.Configure(storage.LogConfig{LocalOnly: true})
		b.settle()
		if got := w.restore().readCommitted(id); len(got) < 20 || slices.Contains(got, 30) {
			t.Errorf("read_committed shows %v", got)
		}
	})
}

func TestAcceptingAnEmptiedBucketLetsUploadsGoOn(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(bounded)
		written := b.write(id, 60, 30_000)
		ok(t, b.round())
		local := b.store.Log(id).Tiers().LocalStart

		b = b.restartWith("edge", membucket.New())
		wantMention(t, b.round(), "lacks")
		accepted := must(b.tier.acceptGaps(w.Context(), w.now, anyLog, noProgress))
		if len(accepted) == 0 || accepted[0].First != 0 || accepted[len(accepted)-1].Last != local-1 {
			t.Errorf("%v was accepted, and the disk has all from %d", accepted, local)
		}
		b.wantSite(map[storage.LogID][]byte{id: written[len(written)/60*int(local):]})
	})
}

func TestADryRunNamesWhatTheBucketHasLost(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		b.write(id, 60, 30_000)
		ok(t, b.round())
		if gaps := must(b.tier.Inspect(w.Context())); len(gaps) > 0 {
			t.Fatalf("a whole bucket has the gaps %v", gaps)
		}
		data := w.head().Segment(w.head().SegmentIDs()[0]).Streams[storage.DataStream][0]
		ok(t, w.site.Delete(w.Context(), data.Object.Key()))
		if data.Kind != extent.Own {
			t.Fatalf("the records are in %+v", data)
		}
		gaps := must(b.tier.Inspect(w.Context()))
		if len(gaps) != 1 || gaps[0].Topic != fmt.Sprint(id) || gaps[0].FirstOffset != 0 || gaps[0].LastOffset != 59 {
			t.Errorf("the gaps are %v", gaps)
		}
	})
}

func TestAClaimCountsTheObjectsOfADeletedManifest(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		for range 2 {
			b.write(id, 1, 5000)
			ok(t, b.round())
		}
		if claim := must(w.newClient().ClaimDryRun(w.Context(), siteName)); claim.UnpublishedBytes != 0 {
			t.Errorf("a whole bucket has %d bytes that no manifest names", claim.UnpublishedBytes)
		}
		ok(t, w.site.Delete(w.Context(), manifest.Key(w.head().Number)))
		if claim := must(w.newClient().ClaimDryRun(w.Context(), siteName)); claim.UnpublishedBytes < 5000 {
			t.Errorf("only %d bytes are counted", claim.UnpublishedBytes)
		}
	})
}
