//go:build conformance

package conformance

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kadm"

	"skerry/internal/testkit/s3test"
)

func testDeletionReachesTheBucket(t *testing.T, s *site) {
	const topicBytes = 7_000_000
	s.name = "deletion"
	s.more = "log.retention.check.interval.ms = 200\n"
	b := s.start(t)
	admin, ctx := newAdmin(t, b), stepContext(t)
	ledgers := map[string]*ledger{}
	for _, topic := range []string{"expired", "trimmed", "deleted", "kept"} {
		ledgers[topic] = newLedger(t, b, topic, leavesTheDisk)
		ledgers[topic].add(t, topicBytes/4)
		awaitRemote(t, b, topic)
	}
	newLedger(t, b, "untiered", map[string]*string{"remote.storage.enable": new("false")}).add(t, topicBytes)

	// An upload in parts is left unfinished by a kill.
	s.Inject(always(s3test.Unavailable))
	newLedger(t, b, "abandoned", nil).add(t, topicBytes)
	b.Kill()
	s.Inject(func(r *http.Request) s3test.Fault {
		if r.URL.Query().Get("partNumber") == "2" {
			return s3test.Unavailable
		}
		return s3test.Pass
	})
	check(t, b.Restart(t.Context()))
	unfinished := func() int {
		page, err := minio.Core{Client: s.direct}.ListMultipartUploads(ctx, s.Bucket, "", "", "", "", 1000)
		check(t, err)
		// This MinIO lists the uploads of every bucket.
		return len(slices.DeleteFunc(page.Uploads, func(u minio.ObjectMultipartInfo) bool {
			return !strings.HasPrefix(u.Key, s.name)
		}))
	}
	eventually(t, func() error {
		if unfinished() == 0 {
			return fmt.Errorf("no upload has begun: %+v", s.Counts())
		}
		return nil
	})
	b.Kill()
	s.Inject(nil)
	check(t, b.Restart(t.Context()))

	_, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("100")}}, "expired")
	check(t, err)
	_, err = admin.DeleteRecords(ctx, kadm.OffsetsList{{Topic: "trimmed", At: -1}}.Offsets())
	check(t, err)
	_, err = admin.DeleteTopics(ctx, "deleted", "abandoned")
	check(t, err)
	eventually(t, func() error {
		var stored int64
		for _, object := range s.objects(t) {
			stored += object.Size
		}
		if left := unfinished(); stored > topicBytes/4*3/2 || left > 0 {
			return fmt.Errorf("the bucket holds %d bytes and %d unfinished uploads", stored, left)
		}
		return nil
	})
	awaitUploaded(t, b)
	s.replace(t, b)
	ledgers["kept"].wantAll(t, b)
}
