package doctor

import (
	"strings"
	"testing"

	"skerry/internal/health"
)

func TestAdviceAfterALossSaysWhatAcceptingCostsTheBucket(t *testing.T) {
	for name, c := range map[string]struct {
		tiering                        *health.Tiering
		stopped, deletes, offerRestore bool
	}{
		"no bucket":           {},
		"a read-only broker":  {tiering: &health.Tiering{ReadOnly: true}},
		"uploads go on":       {tiering: &health.Tiering{}, deletes: true},
		"uploads are stopped": {tiering: &health.Tiering{}, stopped: true, deletes: true, offerRestore: true},
	} {
		d := &health.Damage{CatalogInDoubt: true, UploadsStopped: c.stopped}
		advice := damage(&Facts{Report: &health.Report{Damage: d, Tiering: c.tiering}})[0].Advice
		if !strings.Contains(advice, "skerry fsck --accept") ||
			strings.Contains(advice, "deletes from the bucket") != c.deletes ||
			strings.Contains(advice, "skerry restore") != c.offerRestore {
			t.Errorf("%s: the advice is: %s", name, advice)
		}
	}
}

func TestUploadsStoppedByDamageAreNotSaidToResumeByThemselves(t *testing.T) {
	facts := &Facts{Report: &health.Report{
		Damage: &health.Damage{UploadsStopped: true}, Tiering: &health.Tiering{Problem: "damage", Permanent: true},
	}}
	expect(t, facts, "critical data-lost, warning upload-stalled", "until you act on the finding data-lost")
}
