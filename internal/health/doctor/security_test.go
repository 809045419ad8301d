package doctor

import (
	"strings"
	"testing"
	"time"

	"skerry/internal/health"
)

func TestCertificatesAreJudgedByTheTimeLeftAndTheirLife(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		age, left time.Duration
		severity  health.Severity
		what      string
	}{
		{300 * day, 31 * day, "", ""},
		{300 * day, 29 * day, health.Warning, "expires in 29 days"},
		{300 * day, 2 * day, health.Critical, "expires in 2 days"},
		{300 * day, -3 * day, health.Critical, "expired 3 days ago"},
		{-5 * day, 300 * day, health.Critical, "not valid for another 5 days"},
		{16 * time.Hour, 8 * time.Hour, "", ""}, // when a day's certificate is usually renewed
		{19 * time.Hour, 5 * time.Hour, health.Warning, "expires in 5 h"},
		{23 * time.Hour, time.Hour, health.Critical, "expires in 60 min"},
	} {
		c := health.Certificate{Subject: "CN=box", NotBefore: now.Add(-test.age), NotAfter: now.Add(test.left)}
		if got, _ := judgeCertificate(c, now); got.Severity != test.severity || !strings.Contains(got.What, test.what) {
			t.Errorf("%v old with %v left: got %s %q, want %s %q",
				test.age, test.left, got.Severity, got.What, test.severity, test.what)
		}
	}
}
