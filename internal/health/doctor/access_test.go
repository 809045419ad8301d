package doctor

import (
	"testing"
	"time"

	"skerry/internal/health"
)

func TestAccessControlFindings(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		access health.Access
		rule   string
	}{
		{health.Access{Quotas: 1}, ""},
		{health.Access{StoredACLs: 1}, "acls-off"},
		{health.Access{ACLsOn: true, StoredACLs: 1, LastDenial: &health.Denial{Time: now.Add(-time.Hour)}}, ""},
		{health.Access{ACLsOn: true, LastDenial: &health.Denial{Time: now.Add(-time.Minute)}}, "access-denied"},
		{health.Access{ACLsOn: true, LockedDown: true, LastDenial: &health.Denial{Time: now}}, "locked-down"},
	} {
		found := append(accessControl(&Facts{Report: &health.Report{Time: now, Access: &test.access}}),
			health.Finding{})
		if found[0].Rule != test.rule {
			t.Errorf("%+v: got %q; want %q", test.access, found[0].Rule, test.rule)
		}
	}
}
