package launch

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestInstallFillsOnceWhenCallsRace(t *testing.T) {
	t.Setenv("SKERRY_CACHE", t.TempDir())
	var fills atomic.Int32
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			dir, err := Install(t.Context(), "tool", []byte("v1"), func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "tool"), nil, 0o600)
			})
			if _, missing := os.Stat(filepath.Join(dir, "tool")); err != nil || missing != nil {
				t.Error(err, missing)
			}
		})
	}
	calls.Wait()
	if n := fills.Load(); n != 1 {
		t.Errorf("filled %d times, want once", n)
	}
}

func TestInstallStartsAfreshAfterFailureOrNewManifest(t *testing.T) {
	t.Setenv("SKERRY_CACHE", t.TempDir())
	for _, step := range []struct {
		manifest string
		result   error
	}{{"v1", errors.New("cut off")}, {"v1", nil}, {"v2", nil}} {
		filled := false
		_, err := Install(t.Context(), "tool", []byte(step.manifest), func(dir string) error {
			filled = os.Mkdir(filepath.Join(dir, "lib"), 0o750) == nil
			return step.result
		})
		if !filled || !errors.Is(err, step.result) {
			t.Errorf("%+v: filled an empty folder: %v, error: %v", step, filled, err)
		}
	}
}

func TestReservedPortTakesOneListenerAfterAnother(t *testing.T) {
	p, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer p.socket.Close()
	for range 2 {
		if listsBroker(t.Context(), p.Addr) {
			t.Fatal("a port with no listener counts as ready")
		}
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", p.Addr)
		if err != nil {
			t.Fatal(err)
		}
		if err := listener.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFailedStartReportsTheLog(t *testing.T) {
	_, err := Skerry(t.Context(), SkerryOptions{Binary: "echo", Dir: t.TempDir()})
	if err == nil || !strings.Contains(err.Error(), "serve --config") {
		t.Errorf("got %v, want an error that quotes the program's output", err)
	}
}
