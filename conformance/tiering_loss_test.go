//go:build conformance

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"skerry/internal/health"
	"skerry/internal/testkit/launch"
)

// administer runs a command against a broker's admin port, and checks its exit status.
func administer(t *testing.T, b *launch.Broker, status int, args ...string) string {
	t.Helper()
	cmd := skerryCommand(t, append(args, "--admin", b.AdminAddr)...)
	printed, _ := cmd.CombinedOutput()
	wantEqual(t, "the exit status after "+string(printed), cmd.ProcessState.ExitCode(), status)
	return string(printed)
}

// wideLines are so long that a thousand get an object of their own.
func wideLines(from, to int) (lines []string) {
	for n := from; n < to; n++ {
		lines = append(lines, fmt.Sprintf("%-1200d.", n))
	}
	return lines
}

func testLostObject(t *testing.T, s *site) {
	b := s.start(t)
	createTopic(t, b, "events", 1, leavesTheDisk)
	createTopic(t, b, "kept", 1, nil)
	// upload returns the largest object that some more records have gone to.
	upload := func(topic string, lines []string) (largest minio.ObjectInfo) {
		before, cmd := s.objects(t), kcat(t, b, "-P", "-t", topic, "-X", "batch.num.messages=100")
		cmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
		output(t, cmd)
		awaitUploaded(t, b)
		for key, o := range s.objects(t) {
			if before[key].Key == "" && o.Size > largest.Size {
				largest = o
			}
		}
		return largest
	}
	remove := func(o minio.ObjectInfo) {
		check(t, s.direct.RemoveObject(t.Context(), s.Bucket, o.Key, minio.RemoveObjectOptions{}))
	}
	lost := upload("events", wideLines(0, 2000))
	awaitRemote(t, b, "events")
	upload("events", wideLines(2000, 6000))
	awaitRemote(t, b, "events")
	spare := upload("kept", wideLines(0, 2000))
	wantMatch(t, administer(t, b, 0, "verify"), `all that was uploaded is proven`)

	remove(spare)
	wantMatch(t, administer(t, b, 0, "verify"), `all that was uploaded is proven`) // The disk had those records.

	remove(lost)
	printed := administer(t, b, 3, "verify")
	row := regexp.MustCompile(`(?m)^events +0 +(\d+)-(\d+) `).FindStringSubmatch(printed)
	if row == nil {
		t.Fatalf("verify names no offsets:\n%s", printed)
	}
	wantMatch(t, administer(t, b, 3, "doctor"),
		`(?s)The bucket has lost records.*`+row[1]+`.*`+row[2]+`.*skerry\s+accept-gaps`)

	printed = administer(t, b, 0, "accept-gaps")
	want := wideLines(0, 6000)
	for _, gap := range slices.Backward(regexp.MustCompile(`(?m)^events +0 +(\d+) +(\d+)`).
		FindAllStringSubmatch(printed, -1)) {
		first, _ := strconv.Atoi(gap[1])
		last, _ := strconv.Atoi(gap[2])
		want = slices.Delete(want, first, last+1)
	}
	if len(want) < 4000 || len(want) == 6000 {
		t.Fatalf("%d records are left after this:\n%s", len(want), printed)
	}
	administer(t, b, 0, "verify")
	wantEqual(t, "whether doctor still names the gap", hasFinding(t, b, "bucket-gap"), false)
	for _, box := range []*launch.Broker{b, s.restore(t)} {
		wantLines(t, box, "events", want)
		wantLines(t, box, "kept", wideLines(0, 2000))
	}
}

func wantLines(t *testing.T, b *launch.Broker, topic string, want []string) {
	t.Helper()
	if got := output(t, kcat(t, b, "-C", "-t", topic, "-e")); got != strings.Join(want, "\n")+"\n" {
		t.Errorf("%s has %d records, which are not the %d wanted", topic, strings.Count(got, "\n"), len(want))
	}
}

func testSlipsInTheConfiguration(t *testing.T, s *site) {
	b := s.start(t)
	createTopic(t, b, "events", 1, leavesTheDisk)
	want := []string{"first"}
	produce(t, newClient(t, b), textRecords("events", want...)...)
	awaitRemote(t, b, "events")
	restartWith := func(config string) {
		check(t, b.Stop())
		check(t, os.WriteFile(filepath.Join(filepath.Dir(b.DataDir), "broker.toml"), []byte(config), 0o600))
		check(t, b.Restart(t.Context()))
	}
	otherBucket := s.Bucket + "-2"
	check(t, s.direct.MakeBucket(t.Context(), otherBucket, minio.MakeBucketOptions{}))
	for slip, config := range map[string]string{
		"no section":     "",
		"another prefix": s.config() + "prefix = 'elsewhere'\n",
		"another bucket": strings.Replace(s.config(), strconv.Quote(s.Bucket), strconv.Quote(otherBucket), 1),
	} {
		restartWith(config)
		eventually(t, func() error {
			findings := tieringReport(t, b).Findings
			if !slices.ContainsFunc(findings, func(f health.Finding) bool {
				return f.Severity == health.Critical && strings.Contains(f.What, "bucket")
			}) {
				return fmt.Errorf("with %s, the findings are %+v", slip, findings)
			}
			return nil
		})
		want = append(want, slip)
		produce(t, newClient(t, b), textRecords("events", slip)...)

		restartWith(s.config())
		awaitRemote(t, b, "events")
		wantLines(t, b, "events", want)
	}
	administer(t, b, 0, "verify")
	wantLines(t, s.restore(t), "events", want)
}
