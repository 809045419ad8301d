package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestServeReloadsOnHangupAndTellsSystemd(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{}) // the kernel picks an abstract name
	must(err)
	defer manager.Close()
	hear := func(want string) {
		t.Helper()
		must(manager.SetReadDeadline(time.Now().Add(patience)))
		for message, n := make([]byte, 4096), 0; !strings.Contains(string(message[:n]), want); {
			if n, err = manager.Read(message); err != nil {
				t.Fatalf("waiting for %q: %v", want, err)
			}
		}
	}
	file := filepath.Join(t.TempDir(), "broker.toml")
	must(os.WriteFile(file, nil, 0o600))
	cmd := exec.CommandContext(t.Context(), "skerry", "serve", "--config", file, "--listen", "127.0.0.1:0",
		"--admin", "off")
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+manager.LocalAddr().String(), "WATCHDOG_USEC=600000")
	var log strings.Builder
	cmd.Stderr = &log
	must(cmd.Start())
	hear("READY=1\nSTATUS=Serving on 127.0.0.1:")
	hear("WATCHDOG=1")

	for _, reload := range [][2]string{
		{"nonsense", "Kept the old configuration"}, {"[[topic]]\nname = 'events'", "Serving"},
	} {
		must(os.WriteFile(file, []byte(reload[0]), 0o600))
		must(cmd.Process.Signal(syscall.SIGHUP))
		hear("RELOADING=1\nMONOTONIC_USEC=")
		hear("READY=1\nSTATUS=" + reload[1])
	}
	must(cmd.Process.Signal(syscall.SIGTERM))
	hear("STOPPING=1")
	must(cmd.Wait())
	if !strings.Contains(log.String(), `msg="topic created" topic=events`) {
		t.Errorf("the reload made no topic:\n%s", &log)
	}
}
