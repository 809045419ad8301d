//go:build conformance

package differential

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func compatibilityPage(t *testing.T) string {
	page, err := os.ReadFile("../../docs/reference/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func (r versionRange) String() string {
	if r.min == r.max {
		return fmt.Sprint(r.min)
	}
	return fmt.Sprintf("%d–%d", r.min, r.max)
}

func TestDocsListTheAdvertisedVersions(t *testing.T) {
	kafkaNames := strings.NewReplacer("ACL", "Acl", "ProducerID", "ProducerId", "PartitionAssignments",
		"PartitionReassignments", "SASL", "Sasl", "SCRAM", "Scram")
	want := each(advertisedKeys(), func(key kmsg.Key) string {
		return fmt.Sprintf("| %d | %s | %s | %s |",
			key, kafkaNames.Replace(key.Name()), skerry.versions[key], kafka.versions[key])
	})
	got := regexp.MustCompile(`(?m)^\| \d+ \|.*$`).FindAllString(compatibilityPage(t), -1)
	if !slices.Equal(got, want) {
		t.Errorf("the table of APIs should read:\n%s", strings.Join(want, "\n"))
	}
}

func TestDocsGiveAReasonForEachDifference(t *testing.T) {
	page := compatibilityPage(t)
	for _, d := range differences {
		if !strings.Contains(page, "\n| "+d.name+" |") {
			t.Errorf("the table of differences has no row for %s", d.name)
		}
	}
}
