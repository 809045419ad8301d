// Package launch runs Skerry and Apache Kafka as child processes, for the
// conformance tests and the benchmark. Each broker listens on loopback ports
// of its own, and no child outlives the program that started it.
package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const (
	startTimeout = 5 * time.Minute // Kafka recovers gigabytes slowly after a kill
	stopTimeout  = 2 * time.Minute
)

// A Broker is a Skerry or Kafka process. Kill, Stop and Restart must not run
// at the same time as another of its methods.
type Broker struct {
	Addr      string            // the Kafka listener
	AdminAddr string            // Skerry's HTTP port; empty for Kafka
	Addrs     map[string]string // of any further listeners, by name
	DataDir   string

	// StartedIn is the time from the latest exec to the first Metadata answer
	// that listed a broker.
	StartedIn time.Duration

	dir   string
	argv  []string
	env   []string
	ready func(context.Context) error // a try that fails until the process serves
	ports []Port                      // held for as long as the Broker, so that it can restart

	process *os.Process
	exited  chan struct{}
	exitErr error // valid once exited is closed
}

// Command is exec.CommandContext for a child that dies with this process.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// PID returns the id of the latest process.
func (b *Broker) PID() int { return b.process.Pid }

// Kill ends the broker with SIGKILL and waits until it has gone. It does
// nothing to a broker that has already ended.
func (b *Broker) Kill() {
	_ = b.process.Kill() // fails only if the process has ended
	<-b.exited
}

// Stop sends SIGTERM and waits. It returns an error unless the broker shuts
// down cleanly, or had done so before.
func (b *Broker) Stop() error {
	_ = b.process.Signal(syscall.SIGTERM) // if the process has ended, exitErr says how
	select {
	case <-b.exited:
	case <-time.After(stopTimeout):
		b.Kill()
		return fmt.Errorf("broker still ran %v after SIGTERM; its log:\n%s", stopTimeout, b.LogText())
	}
	// A JVM reports an orderly shutdown on a signal as 128 plus the signal.
	exit, ok := errors.AsType[*exec.ExitError](b.exitErr)
	if isKafka := b.AdminAddr == ""; b.exitErr == nil || isKafka && ok && exit.ExitCode() == 128+int(syscall.SIGTERM) {
		return nil
	}
	return fmt.Errorf("broker ended with %w; its log:\n%s", b.exitErr, b.LogText())
}

// Restart starts the broker again on the same ports and data. If it is still
// running, Restart stops it first.
func (b *Broker) Restart(ctx context.Context) error {
	select {
	case <-b.exited:
	default:
		if err := b.Stop(); err != nil {
			return err
		}
	}
	return b.start(ctx)
}

// LogText returns all that the broker has printed, across restarts.
func (b *Broker) LogText() string {
	text, err := os.ReadFile(b.logPath())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (b *Broker) logPath() string { return filepath.Join(b.dir, "output.log") }

// newBroker prepares dir and reserves its ports.
func newBroker(dir string, listeners []Listener) (*Broker, error) {
	if dir == "" {
		return nil, errors.New("a broker needs a directory")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	b := &Broker{dir: dir, DataDir: filepath.Join(dir, "data"), ports: make([]Port, 2), env: os.Environ()}
	for i := range b.ports {
		if b.ports[i], err = ReservePort(); err != nil {
			return nil, fmt.Errorf("reserve a port: %w", err)
		}
	}
	b.Addr, b.ready = b.ports[0].Addr, b.answersMetadata
	return b, errors.Join(b.reserve(listeners), os.MkdirAll(dir, 0o750))
}

// start runs the broker until it answers. The broker outlives ctx.
func (b *Broker) start(ctx context.Context) error {
	output, err := os.OpenFile(b.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := Command(context.WithoutCancel(ctx), b.argv[0], b.argv[1:]...)
	cmd.Dir, cmd.Env = b.dir, b.env
	cmd.Stdout, cmd.Stderr = output, output

	began := time.Now()
	if err := b.spawn(cmd); err != nil {
		return err
	}
	if err := b.awaitReady(ctx); err != nil {
		b.Kill()
		return fmt.Errorf("start %s: %w; its log:\n%s", b.argv[0], err, b.LogText())
	}
	b.StartedIn = time.Since(began)
	return nil
}

// spawn starts cmd from a thread that lasts as long as the child, because the
// kernel sends the parent-death signal when that thread ends.
func (b *Broker) spawn(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		b.process, b.exited = cmd.Process, make(chan struct{})
		started <- nil
		b.exitErr = cmd.Wait()
		close(b.exited)
	}()
	return <-started
}

func (b *Broker) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for err := b.ready(ctx); err != nil; err = b.ready(ctx) {
		select {
		case <-b.exited:
			return errors.Join(errors.New("it ended before it was ready"), b.exitErr)
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

func (b *Broker) answersMetadata(ctx context.Context) error {
	if !listsBroker(ctx, b.Addr) {
		return errors.New("no Metadata answer lists a broker")
	}
	return nil
}
