package server_test

import (
	"slices"
	"strconv"
	"testing"

	"skerry/internal/broker/restore"
	"skerry/internal/testkit/formattest"
	"skerry/server"
)

// The first release left this box and bucket. The state of "cron" had outgrown a manifest's record, through
// 1,100 producers of one record each and one with an open transaction. Only the bucket has the first 20,000
// numbers of "history", and only the disk has the last 100, which came when the manifest could not be read.
var tornSite = formattest.At("testdata/torn")

func (o *operator) expectNumbers(topic string, count int) {
	o.t.Helper()
	var got, want []string
	batches, _ := o.readAll(topic, 0)
	for _, b := range batches {
		values := o.valuesByOffset(b)
		for offset := b.BaseOffset(); offset <= b.LastOffset(); offset++ {
			got = append(got, values[offset])
		}
	}
	for n := range count {
		want = append(want, strconv.Itoa(n+1))
	}
	if !slices.Equal(got, want) {
		o.t.Errorf("%s has %d records, which are not the numbers up to %d", topic, len(got), count)
	}
}

// restoreTorn returns the partitions whose state the bucket lacked.
func restoreTorn(t *testing.T, options server.Options, history int) []restore.Reconstructed {
	options.DataDir = t.TempDir()
	restored, err := server.Restore(t.Context(), options, nil)
	if err != nil {
		t.Fatal(err)
	}
	o := startWith(t, options)
	o.expectNumbers("history", history)
	batches, aborted := o.readAll("cron", 0)
	_, isAborted := aborted[1100]
	o.expectEqual("the batches of cron, and whether its transaction is aborted", []any{len(batches), isAborted},
		[]any{1102, true})
	return restored.Reconstructed
}

func TestABucketWithTornManifestsHealsFromTheDisk(t *testing.T) {
	t.Parallel()
	options := siteOptions(tornSite.Unpack(t, formattest.Site), bucketFrom(t, tornSite, formattest.Bucket), "")
	o := startWith(t, options)
	o.expectNumbers("history", 20_100)
	o.awaitUpload("history")
	o.stop()
	o.expectEqual("the partitions without a state", len(restoreTorn(t, options, 20_100)), 0)
}

func TestABucketWithTornManifestsIsRestored(t *testing.T) {
	t.Parallel()
	got := restoreTorn(t, siteOptions("", bucketFrom(t, tornSite, formattest.Bucket), ""), 20_000)
	if want := []restore.Reconstructed{{Topic: "cron", EndOffset: 1101}}; !slices.Equal(got, want) {
		t.Errorf("the restore names %v, and not %v", got, want)
	}
}
