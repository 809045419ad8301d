package main

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// served is a running `skerry serve`.
type served struct {
	*exec.Cmd
	address string
	admin   string
	log     *bufio.Reader
}

var readyLine = regexp.MustCompile(`msg=ready .*listen=(\S+) admin=(\S+)`)

func serve(t *testing.T, dataDir string, flags ...string) served {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "skerry", "serve", "--config", "/dev/null",
		"--data-dir", dataDir, "--listen", "127.0.0.1:0", "--admin", "off")
	cmd.Args = append(cmd.Args, flags...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	log := bufio.NewReader(stderr)
	for {
		line, err := log.ReadString('\n')
		if err != nil {
			t.Fatal("the broker ended before it was ready:", cmd.Wait())
		}
		if match := readyLine.FindStringSubmatch(line); match != nil {
			return served{cmd, match[1], match[2], log}
		}
		t.Log(line)
	}
}

func (s served) client(input string, args ...string) (string, error) {
	cmd := exec.Command("skerry", append(args, "--broker", s.address)...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// exit waits for the end of the process, and returns its status and the rest of its log.
func (s served) exit() (status int, log string) {
	rest, _ := io.ReadAll(s.log)
	_ = s.Wait() // the status says it all
	return s.ProcessState.ExitCode(), string(rest)
}

func TestServeStopsCleanlyAndKeepsItsData(t *testing.T) {
	t.Parallel()
	dataDir, want := t.TempDir(), ""
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		s := serve(t, dataDir)
		want += signal.String() + "\n"
		if out, err := s.client(signal.String(), "produce", "events"); err != nil {
			t.Fatal(err, out)
		}
		if got, err := s.client("", "consume", "events"); err != nil || got != want {
			t.Errorf("consumed %q, %v; want %q", got, err, want)
		}
		if err := s.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if status, log := s.exit(); status != 0 {
			t.Errorf("status %d after %v:\n%s", status, signal, log)
		}
	}
}

func TestServeExitsWhenStorageFails(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir())
	if out, err := s.client("first", "produce", "events"); err != nil {
		t.Fatal(err, out)
	}
	// With no file allowed any size, every write by the broker fails.
	if err := unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil); err != nil {
		t.Fatal(err)
	}
	for refused := false; !refused; { // a client may give up before it has sent anything
		out, err := s.client("second", "produce", "events", "--timeout", "1s")
		if err == nil {
			t.Fatalf("a record that was not written was acknowledged: %s", out)
		}
		refused = strings.Contains(out, "connection refused")
	}
	if status, log := s.exit(); status != 1 || !strings.Contains(log, "file too large") {
		t.Errorf("status %d, want 1 and the cause:\n%s", status, log)
	}
}
