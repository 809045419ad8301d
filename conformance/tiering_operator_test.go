//go:build conformance

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/lifecycle"

	"skerry/internal/health"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
)

// fromTheManual returns the block of JSON in docs/guides/tiering.md that has a word.
func fromTheManual(t *testing.T, word string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/guides/tiering.md")
	check(t, err)
	for _, block := range regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], word) {
			return block[1]
		}
	}
	t.Fatalf("the manual has no block with %s", word)
	return ""
}

// checkConnection runs `skerry check --connect`.
func (s *site) checkConnection(t *testing.T, args ...string) (printed string, passed bool) {
	t.Helper()
	config := filepath.Join(t.TempDir(), "broker.toml")
	check(t, os.WriteFile(config, []byte(s.config()), 0o600))
	out, err := skerryCommand(t, append([]string{"check", "--connect", config}, args...)...).CombinedOutput()
	return string(out), err == nil
}

func (s *site) wantCheck(t *testing.T, pass bool, pattern string, args ...string) {
	t.Helper()
	printed, passed := s.checkConnection(t, args...)
	wantEqual(t, "whether this passed: "+printed, passed, pass)
	wantMatch(t, printed, pattern)
}

func hasFinding(t *testing.T, b *launch.Broker, rule string) bool {
	t.Helper()
	return slices.ContainsFunc(tieringReport(t, b).Findings, func(f health.Finding) bool { return f.Rule == rule })
}

func testTakingASiteBack(t *testing.T, s *site) {
	b := s.start(t)
	createTopic(t, b, "events", 1, leavesTheDisk)
	createTopic(t, b, "kept", 1, nil)
	client := newClient(t, b)
	produce(t, client, slices.Concat(textRecords("events", "before"), textRecords("kept", "a", "b"))...)
	awaitRemote(t, b, "events")
	awaitUploaded(t, b)
	wantMatch(t, output(t, s.restoreCommand(t, t.TempDir(), "--dry-run")), `Would restore .* 2 topics`)
	produce(t, client, textRecords("events", "after the dry run")...)
	awaitUploaded(t, b)

	output(t, s.restoreCommand(t, t.TempDir(), "--force"))
	produce(t, client, textRecords("events", "fenced")...)
	awaitTiering(t, b, "fenced", func(s *health.Tiering) bool { return s.Fenced })
	doctor, _ := skerryCommand(t, "doctor", "--admin", b.AdminAddr).CombinedOutput() // It fails for a finding.
	wantMatch(t, string(doctor), `skerry\s+unfence`)
	wantMatch(t, output(t, skerryCommand(t, "unfence", "--admin", b.AdminAddr)), `has its site back`)
	produce(t, client, textRecords("events", "back")...)
	awaitUploaded(t, b)

	s.replace(t, b)
	wantEqual(t, "records", output(t, kcat(t, b, "-C", "-t", "events", "-e")),
		"before\nafter the dry run\nfenced\nback\n")
	awaitLogged(t, b, "the restored records are back on the disk", 1)
	s.Inject(always(s3test.Unavailable))
	b.Kill()
	check(t, b.Restart(t.Context()))
	wantEqual(t, "without an uplink", output(t, kcat(t, b, "-C", "-t", "kept", "-e")), "a\nb\n")
}

func testKeysForOneSite(t *testing.T, s *site) {
	sts, err := credentials.NewSTSAssumeRole(s.direct.EndpointURL().String(), credentials.STSAssumeRoleOptions{
		AccessKey: launch.AccessKey, SecretKey: launch.SecretKey,
		Policy: strings.ReplaceAll(fromTheManual(t, "Statement"), ":::edge", ":::"+s.Bucket),
	})
	check(t, err)
	keys, err := sts.GetWithContext(nil)
	check(t, err)
	s.SetKeys("nobody", "wrong")
	s.wantCheck(t, false, `Bucket .*FAILED: .*AWS_ACCESS_KEY_ID`)
	b := s.start(t)
	awaitTiering(t, b, "refused", func(s *health.Tiering) bool { return s.Permanent })
	text := fmt.Sprintf("AWS_ACCESS_KEY_ID=%s\nAWS_SECRET_ACCESS_KEY=%s\nAWS_SESSION_TOKEN=%s\n",
		keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
	check(t, os.WriteFile(s.CredentialsFile, []byte(text), 0o600))
	createTopic(t, b, "events", 1, nil)
	produce(t, newClient(t, b), textRecords("events", "a")...)
	awaitUploaded(t, b)

	// The sweep deletes this orphan, and then goes on to the unfinished uploads.
	core, orphan := minio.Core{Client: s.direct}, s.name+"/objects/000000000001-00000000-9"
	_, err = core.PutObject(t.Context(), s.Bucket, orphan, strings.NewReader("x"), 1, "", "", minio.PutObjectOptions{})
	check(t, err)
	awaitTiering(t, b, "swept", func(*health.Tiering) bool { return s.objects(t)[orphan].Key == "" })
	produce(t, newClient(t, b), textRecords("events", "b")...)
	awaitUploaded(t, b)
	check(t, b.Stop())
	if strings.Contains(b.LogText(), "cannot delete") {
		t.Errorf("the sweep failed:\n%s", b.LogText())
	}

	before := s.objects(t)
	s.wantCheck(t, true, `Bucket .*: ok: .*the prefix holds the cluster`)
	wantEqual(t, "objects after a check", s.objects(t), before)
	wantMatch(t, output(t, s.restoreCommand(t, t.TempDir(), "--list")), `(?m)^north-7\s`)
	wantEqual(t, "restored", valuesOf(readAll(t, s.restore(t), "events")), []string{"a", "b"})
	s.name = "south-2"
	s.wantCheck(t, false, `access denied`)
}

func testVersionedBucket(t *testing.T, s *site) {
	check(t, s.direct.EnableVersioning(t.Context(), s.Bucket))
	s.wantCheck(t, false, `The bucket is versioned`)
	for o := range s.direct.ListObjects(t.Context(), s.Bucket,
		minio.ListObjectsOptions{Recursive: true, WithVersions: true}) {
		t.Errorf("the check has left %s", o.Key)
	}
	b := s.start(t)
	awaitTiering(t, b, "versioned", func(*health.Tiering) bool { return hasFinding(t, b, "bucket-versioned") })

	var rules lifecycle.Configuration
	check(t, json.Unmarshal([]byte(fromTheManual(t, "NoncurrentVersionExpiration")), &rules))
	check(t, s.direct.SetBucketLifecycle(t.Context(), s.Bucket, &rules))
	s.wantCheck(t, true, `: ok: `)
	awaitTiering(t, b, "mended", func(*health.Tiering) bool { return !hasFinding(t, b, "bucket-versioned") })

	rules.Rules[0].Expiration = lifecycle.Expiration{Days: 30}
	check(t, s.direct.SetBucketLifecycle(t.Context(), s.Bucket, &rules))
	s.wantCheck(t, false, `deletes or archives`)
}
