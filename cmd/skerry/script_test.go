package main

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"skerry/server"
)

// patience bounds a wait for something that should happen at once.
const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	// The race detector would otherwise add a second to every command.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"skerry": main})
}

// TestScripts runs testdata/*.txtar. Until a script starts a broker,
// SKERRY_BROKER is a port that refuses connections.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup:               setDeadPorts,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"broker":     startBroker,
			"stopbroker": stopBroker,
			"member":     startMember,
			"await":      await,
			"terminal":   inTerminal,
			"bytes":      writeBytes,
		},
	})
}

// setDeadPorts holds one port that refuses connections, and one that never answers.
func setDeadPorts(env *testscript.Env) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	env.Defer(func() { unix.Close(fd) })
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return err
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		return err
	}
	refusing := fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
	env.Setenv("REFUSING", refusing)
	env.Setenv("SKERRY_BROKER", refusing)

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	env.Defer(func() { silent.Close() })
	env.Setenv("SILENT", silent.Addr().String())
	env.Values[stopKey{}] = new(func())
	return nil
}

// stopKey finds the function that stops a script's broker.
type stopKey struct{}

// broker [FILE] starts a broker in this process, and points SKERRY_BROKER at it.
func startBroker(ts *testscript.TestScript, _ bool, args []string) {
	config := "kafka.group.initial.rebalance.delay.ms = 0\n"
	for _, file := range args {
		config += os.Expand(ts.ReadFile(file), ts.Getenv)
	}
	b, err := server.Start(server.Options{
		Config:  config,
		DataDir: filepath.Join(ts.Getenv("WORK"), "data"+ts.Getenv("NODE")),
		Listen:  "127.0.0.1:0",
		Admin:   "127.0.0.1:0",
		Logger:  slog.New(slog.DiscardHandler),
	})
	ts.Check(err)
	stop := sync.OnceFunc(func() { ts.Check(b.Close()) })
	ts.Defer(stop)
	*ts.Value(stopKey{}).(*func()) = stop
	ts.Setenv("SKERRY_BROKER", b.Addr())
	ts.Setenv("BROKER", b.Addr())
	ts.Setenv("ADMIN", b.AdminAddr())
}

// member GROUP TOPIC CLIENT starts a consumer that speaks the protocol of KIP-848, and does not poll.
func startMember(ts *testscript.TestScript, _ bool, args []string) {
	clientID, err := strconv.Unquote(`"` + args[2] + `"`)
	ts.Check(err)
	member, err := kgo.NewClient(kgo.SeedBrokers(ts.Getenv("BROKER")), kgo.ConsumerGroup(args[0]),
		kgo.ConsumeTopics(args[1]), kgo.ClientID(clientID),
		kgo.ServerSideBalancer(), kgo.Balancers(kgo.StickyBalancer()))
	ts.Check(err)
	ts.Defer(member.Close)
}

func stopBroker(ts *testscript.TestScript, _ bool, _ []string) {
	(*ts.Value(stopKey{}).(*func()))()
}

// await PATTERN COMMAND... runs the command until its output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %s", pattern)
}

// terminal COMMAND... runs the command in a terminal, and makes what it shows the standard output.
func inTerminal(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "SKERRY_BROKER="+ts.Getenv("SKERRY_BROKER"))
	terminal, err := pty.Start(cmd)
	ts.Check(err)
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // a terminal ends in EIO
	ts.Check(cmd.Wait())
	fmt.Fprint(ts.Stdout(), strings.ReplaceAll(string(shown), "\r\n", "\n"))
}

// bytes FILE TEXT writes a file from text with Go's escapes.
func writeBytes(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
