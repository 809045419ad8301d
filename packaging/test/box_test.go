//go:build packaging

package test

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// oneBox is held by a test that has a box: with --keep-unit, two would share a control group.
var oneBox sync.Mutex

// A box is a booted copy of the Debian root, with no network but its own loopback.
type box struct {
	t      *testing.T
	root   string
	nspawn *exec.Cmd
	ended  chan struct{} // closed once nspawn has
	init   int           // the pid of its systemd
}

// newBox boots a box that has the packages in /old, and those of a later version in /new.
func newBox(t *testing.T) *box {
	t.Helper()
	b := &box{t: t, root: filepath.Join(t.TempDir(), "root")}
	run(t, "cp", "-a", setting(t, "DEBIAN_ROOT"), b.root)
	run(t, "cp", "-a", setting(t, "DIST"), filepath.Join(b.root, "old"))
	run(t, "cp", "-a", laterPackages(t), filepath.Join(b.root, "new"))
	oneBox.Lock()
	t.Cleanup(oneBox.Unlock)
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := b.try("journalctl --no-pager -n 60 -u skerry")
			t.Log(journal)
		}
		b.kill()
	})
	b.boot()
	return b
}

func (b *box) boot() {
	b.t.Helper()
	var console bytes.Buffer
	nspawn := exec.Command("systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--private-network",
		"--directory", b.root, "--console=pipe", "--link-journal=no",
		// What a real box has, and nspawn would withhold from the probes.
		"--capability=CAP_BPF,CAP_PERFMON", "--system-call-filter=bpf")
	nspawn.Stdout, nspawn.Stderr = &console, &console
	must(b.t, nspawn.Start())
	ended := make(chan struct{})
	b.nspawn, b.ended = nspawn, ended
	go func() { _ = nspawn.Wait(); close(ended) }()
	eventually(b.t, "the box's init", func() bool {
		select {
		case <-ended:
			b.t.Fatalf("systemd-nspawn ended:\n%s", &console)
		default:
		}
		child, _ := exec.Command("pgrep", "--parent", strconv.Itoa(nspawn.Process.Pid), "--exact", "systemd").Output()
		b.init, _ = strconv.Atoi(strings.TrimSpace(string(child)))
		return b.init != 0
	})
	b.await("systemctl is-system-running | grep -E 'running|degraded'")
}

// kill ends every process in the box at once, with no shutdown.
func (b *box) kill() {
	if b.nspawn == nil {
		return
	}
	if b.init != 0 {
		_ = syscall.Kill(b.init, syscall.SIGKILL)
	} else {
		_ = b.nspawn.Process.Kill()
	}
	<-b.ended
	b.nspawn, b.init = nil, 0
}

func (b *box) try(script string) (string, error) {
	cmd := exec.Command("nsenter", "--all", "--target", strconv.Itoa(b.init), "timeout", "120", "sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// sh runs a script in the box, as root.
func (b *box) sh(script string) string {
	b.t.Helper()
	out, err := b.try(script)
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

// await runs a script until it succeeds.
func (b *box) await(script string) {
	b.t.Helper()
	eventually(b.t, script, func() bool {
		_, err := b.try(script)
		return err == nil
	})
}

func (b *box) want(script, want string) {
	b.t.Helper()
	if got := b.sh(script); got != want {
		b.t.Fatalf("%s printed %q, want %q", script, got, want)
	}
}

// unit returns one of systemd's properties of the service.
func (b *box) unit(property string) string {
	b.t.Helper()
	return b.sh("systemctl show skerry --value --property " + property)
}
