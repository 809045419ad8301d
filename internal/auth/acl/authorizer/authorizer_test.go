package authorizer

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
)

var (
	everything = acl.Filter{
		Resource: acl.AnyResource, Pattern: acl.AnyPattern, Operation: acl.AnyOperation, Permission: acl.AnyPermission,
	}
	alice     = acl.Subject{Principal: "User:alice"}
	readTopic = acl.Right{Operation: acl.Read, Resource: acl.Topic}
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, disk *memdisk.Disk, config Config) *Authorizer {
	t.Helper()
	store, err := storage.Open(storage.Options{FS: disk, JournalBytes: 4 << 20, TailBytes: 8 << 20})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	broker, err := settings.ParseBroker(nil)
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	c, err := catalog.Open(store, broker, log)
	must(t, err)
	a, err := Open(c, config, log)
	must(t, err)
	return a
}

func entry(permission acl.Permission, topic string) acl.ACL {
	return acl.ACL{
		Resource: acl.Topic, Pattern: acl.Literal, Name: topic, Principal: alice.Principal, Host: acl.Wildcard,
		Operation: acl.Read, Permission: permission,
	}
}

func named(topic string) []acl.Filter {
	f := everything
	f.Name = &topic
	return []acl.Filter{f}
}

// A request's allow must never come back without its deny, nor an acknowledged deletion be undone.
func TestPowerCutAtEveryWrite(t *testing.T) {
	for step, finished := 1, false; !finished; step++ {
		disk := memdisk.New(uint64(step))
		a := open(t, disk, Config{})
		disk.CutPowerAt(step)
		var acknowledged, attempted []acl.ACL
		var errs []error
		for n := 0; n < 9 && errors.Join(errs...) == nil; n++ {
			acknowledged = attempted
			if n%3 == 2 {
				attempted = attempted[2:]
				_, errs = a.Delete(t.Context(), "", named(acknowledged[0].Name))
			} else {
				pair := []acl.ACL{entry(acl.Deny, fmt.Sprint(n)), entry(acl.Allow, fmt.Sprint(n))}
				attempted = slices.Concat(attempted, pair)
				errs = a.Create(t.Context(), "", pair)
			}
		}
		if finished = errors.Join(errs...) == nil; finished {
			acknowledged = attempted
		}
		if got := a.Find(everything); !slices.Equal(got, acknowledged) {
			t.Fatalf("step %d: in force are %v; want %v", step, got, acknowledged)
		}
		got := open(t, disk.Reboot(), Config{}).Find(everything)
		if !slices.Equal(got, acknowledged) && !slices.Equal(got, attempted) {
			t.Fatalf("step %d: recovered %v; want %v or %v", step, got, acknowledged, attempted)
		}
	}
}

func TestDeclaredACLsOutliveADeletionButNotTheirFile(t *testing.T) {
	both := entry(acl.Allow, "t")
	a := open(t, memdisk.New(1), Config{Declared: []acl.ACL{both}})
	must(t, a.Create(t.Context(), "", []acl.ACL{both})...)
	selected, errs := a.Delete(t.Context(), "", named("t"))
	must(t, errs...)
	if len(selected[0]) != 1 || !errors.Is(selected[0][0].Err, kerr.PolicyViolation) ||
		!a.Policy().Allows(alice, readTopic, "t") {
		t.Errorf("the deletion gave %v", selected)
	}
	a.Configure(Config{})
	if a.Policy().Allows(alice, readTopic, "t") {
		t.Error("neither the file nor the catalog has it, and it is in force")
	}
}

func TestLockDownLeavesOnlySuperUsers(t *testing.T) {
	config := Config{
		Options:  acl.Options{SuperUsers: []string{"User:root"}, AllowIfNoACL: true},
		Declared: []acl.ACL{entry(acl.Allow, "declared")},
	}
	a := open(t, memdisk.New(1), config)
	for _, on := range []bool{true, false} {
		a.LockDown(on)
		a.Configure(config)
		must(t, a.Create(t.Context(), "", []acl.ACL{entry(acl.Allow, "stored")})...)
		for _, topic := range []string{"declared", "stored", "neither"} {
			if a.Policy().Allows(alice, readTopic, topic) == on ||
				!a.Policy().Allows(acl.Subject{Principal: "User:root"}, readTopic, topic) {
				t.Errorf("locked down: %v, and the decision on %s is wrong", on, topic)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	a := open(t, memdisk.New(1), Config{})
	var entries []acl.ACL
	for i := range maxStored + 1 {
		entries = append(entries, entry(acl.Allow, fmt.Sprint(i)))
	}
	errs := a.Create(t.Context(), "", append(entries, entry(acl.Allow, strings.Repeat("n", 2000))))
	must(t, errs[:maxStored]...)
	if !errors.Is(errs[maxStored], kerr.PolicyViolation) || !errors.Is(errs[maxStored+1], kerr.InvalidRequest) {
		t.Errorf("one too many, and one too long, gave %v", errs[maxStored:])
	}
	_, errs = a.Delete(t.Context(), "", slices.Repeat([]acl.Filter{everything}, 3))
	if errs[0] != nil || !errors.Is(errs[2], kerr.PolicyViolation) {
		t.Errorf("selecting all three times gave %v", errs)
	}
}

func TestNameThatWouldChangeOnItsWayToTheDiskIsRefused(t *testing.T) {
	a := open(t, memdisk.New(1), Config{})
	errs := a.Create(t.Context(), "", []acl.ACL{entry(acl.Allow, "\xff")})
	if !errors.Is(errs[0], kerr.InvalidRequest) {
		t.Errorf("got %v", errs)
	}
}

func TestEveryDenialIsCountedAndFewAreLogged(t *testing.T) {
	a := open(t, memdisk.New(1), Config{})
	var log strings.Builder
	a.log = slog.New(slog.NewTextHandler(&log, nil))
	for range 1000 {
		a.Denied(alice, "Fetch", readTopic, "a\nb"+strings.Repeat("c", 30_000))
	}
	lines := strings.Count(log.String(), "\n")
	if a.Status().Denials[acl.Topic] != 1000 || lines < logBurst || lines > 200 || log.Len() > 500*lines {
		t.Errorf("counted %v, and logged %d lines of %d bytes", a.Status().Denials, lines, log.Len())
	}
}
