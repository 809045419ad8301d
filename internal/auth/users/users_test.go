package users

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"skerry/internal/auth/sasl"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, disk *memdisk.Disk) *Registry {
	t.Helper()
	store, err := storage.Open(storage.Options{FS: disk, JournalBytes: 1 << 20, TailBytes: 8 << 20})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	broker, err := settings.ParseBroker(nil)
	must(t, err)
	c, err := catalog.Open(store, broker, slog.New(slog.DiscardHandler))
	must(t, err)
	r, err := Open(c)
	must(t, err)
	return r
}

func set(t *testing.T, user, salt string, iterations int) Change {
	credential, err := sasl.FromSalted(sasl.SCRAM256, make([]byte, 32), []byte(salt), iterations)
	must(t, err)
	return Change{User: user, Mechanism: sasl.SCRAM256, Set: &credential}
}

// salts tells apart every state of the test's users.
func (r *Registry) salts() (salts [4]string) {
	for i := range salts {
		for _, c := range r.Credentials(fmt.Sprint(i)) {
			salts[i] += string(c.Salt)
		}
	}
	return salts
}

func TestAcknowledgedChangesSurviveAPowerCut(t *testing.T) {
	for seed := range uint64(20) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), memdisk.New(seed)
		r := open(t, disk)
		must(t, r.KeepSecret(t.Context()))
		decoy, _ := r.Lookup("nobody", sasl.SCRAM512)
		disk.CutPowerAt(disk.Steps() + 1 + random.IntN(30))
		var acknowledged, attempted [4]string
		for step := 0; ; step++ {
			i := random.IntN(len(attempted))
			change := set(t, fmt.Sprint(i), fmt.Sprint("salt ", step), sasl.MinIterations)
			attempted[i] = string(change.Set.Salt)
			if acknowledged[i] != "" && random.IntN(3) == 0 {
				change.Set, attempted[i] = nil, ""
			}
			if r.Alter(t.Context(), []Change{change})[0] != nil {
				break
			}
			acknowledged = attempted
		}
		r = open(t, disk.Reboot())
		if got := r.salts(); got != acknowledged && got != attempted {
			t.Errorf("seed %d: got %q, want %q or %q", seed, got, acknowledged, attempted)
		}
		if again, _ := r.Lookup("nobody", sasl.SCRAM512); !bytes.Equal(again.Salt, decoy.Salt) {
			t.Errorf("seed %d: an unknown user's salt has changed", seed)
		}
	}
}

func TestDecoysLookLikeMostUsers(t *testing.T) {
	r := open(t, memdisk.New(0))
	const javaSalt = "1q2w3e4r5t6y7u8i9o0pasdfg"
	for _, err := range r.Alter(t.Context(),
		[]Change{set(t, "a", "\xff\xfe", 4096), set(t, "b", javaSalt, 8192), set(t, "c", javaSalt, 8192)}) {
		must(t, err)
	}
	for _, name := range []string{"nobody", secretName} {
		decoy, exists := r.Lookup(name, sasl.SCRAM256)
		if exists || decoy.Iterations != 8192 || len(decoy.Salt) != len(javaSalt) ||
			len(bytes.Trim(decoy.Salt, "0123456789abcdefghijklmnopqrstuvwxyz")) > 0 {
			t.Errorf("%q exists: %v, with %d iterations and the salt %q", name, exists, decoy.Iterations, decoy.Salt)
		}
	}
}
