package health

import (
	"testing"
	"time"
)

func TestAccessControlFindings(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		access Access
		rule   string
	}{
		{Access{Quotas: 1}, ""},
		{Access{StoredACLs: 1}, "acls-off"},
		{Access{ACLsOn: true, StoredACLs: 1, LastDenial: &Denial{Time: now.Add(-time.Hour)}}, ""},
		{Access{ACLsOn: true, LastDenial: &Denial{Time: now.Add(-time.Minute)}}, "access-denied"},
		{Access{ACLsOn: true, LockedDown: true, LastDenial: &Denial{Time: now}}, "locked-down"},
	} {
		found := append(accessControl(&Facts{Report: &Report{Time: now, Access: &test.access}}), Finding{})
		if found[0].Rule != test.rule {
			t.Errorf("%+v: got %q; want %q", test.access, found[0].Rule, test.rule)
		}
	}
}
