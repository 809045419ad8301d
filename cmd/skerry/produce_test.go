package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"skerry/server"
)

// A pipedProducer is `skerry produce` with a pipe for its input, and a broker that can be stopped.
type pipedProducer struct {
	t       *testing.T
	options server.Options
	broker  *server.Broker
	input   *os.File
	notices *bufio.Scanner
	ended   chan error
}

func (p *pipedProducer) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pipedProducer) startBroker() {
	broker, err := server.Start(p.options)
	p.must(err)
	p.broker, p.options.Listen = broker, broker.Addr()
	p.t.Cleanup(func() { broker.Close() })
}

func (p *pipedProducer) run(in io.Reader, out, notices io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	cmd := rootCommand()
	cmd.SetArgs(append(args, "--broker", p.options.Listen))
	cmd.SetIn(in)
	cmd.SetOut(out)
	cmd.SetErr(notices)
	return cmd.ExecuteContext(ctx)
}

func (p *pipedProducer) consume(flags ...string) string {
	var out bytes.Buffer
	p.must(p.run(nil, &out, io.Discard, append([]string{"consume", "t"}, flags...)...))
	return out.String()
}

func (p *pipedProducer) awaitNotice(text string) {
	p.t.Helper()
	for p.notices.Scan() {
		if strings.Contains(p.notices.Text(), text) {
			return
		}
	}
	p.t.Fatalf("produce ended with %v, and never said %q", <-p.ended, text)
}

// produceIntoOutage stores "before", stops the broker, and returns once "during" has waited past the timeout.
func produceIntoOutage(t *testing.T) *pipedProducer {
	t.Parallel()
	p := &pipedProducer{t: t, ended: make(chan error, 1)}
	p.options = server.Options{
		Config: "[[topic]]\nname = 't'", DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off",
	}
	p.startBroker()
	in, input, err := os.Pipe()
	p.must(err)
	notices, stderr, err := os.Pipe()
	p.must(err)
	t.Cleanup(func() { input.Close(); in.Close(); notices.Close() })
	p.input, p.notices = input, bufio.NewScanner(notices)
	go func() {
		defer stderr.Close()
		p.ended <- p.run(in, io.Discard, stderr, "produce", "t", "--timeout", "2s")
	}()
	fmt.Fprintln(input, "before")
	p.consume("--follow", "--count", "1")
	p.must(p.broker.Close())
	fmt.Fprintln(input, "during")
	p.awaitNotice("trying for as long as the input is open")
	return p
}

func TestProduceOutlastsAnOutageWhileItsInputIsOpen(t *testing.T) {
	p := produceIntoOutage(t)
	fmt.Fprintln(p.input, "later")
	p.startBroker()
	p.awaitNotice("acknowledging records again")
	p.input.Close()
	p.must(<-p.ended)
	if got := p.consume(); got != "before\nduring\nlater\n" {
		t.Errorf("the topic has %q", got)
	}
}

func TestProduceGivesUpOnceItsInputIsClosed(t *testing.T) {
	p := produceIntoOutage(t)
	p.input.Close()
	err := <-p.ended
	if err == nil || !strings.Contains(err.Error(), "1 record that had been read may not be stored") ||
		!strings.Contains(err.Error(), "did not answer") {
		t.Errorf("produce ended with %v", err)
	}
}

func TestProduceNamesAFullDisk(t *testing.T) {
	t.Parallel()
	p := &pipedProducer{t: t}
	p.options = server.Options{
		Config:  "storage.disk_budget = '64MiB'\n[[topic]]\nname = 't'",
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off",
	}
	p.startBroker()
	lines := strings.Repeat(strings.Repeat("x", 900_000)+"\n", 90)
	// The second producer is refused from its first request.
	for _, input := range []string{lines, lines[:9_000_010]} {
		in, writer, err := os.Pipe()
		p.must(err)
		notices, stderr, err := os.Pipe()
		p.must(err)
		p.notices, p.ended = bufio.NewScanner(notices), make(chan error, 1)
		go func() { _, _ = writer.WriteString(input) }()
		go func() {
			defer stderr.Close()
			p.ended <- p.run(in, io.Discard, stderr, "produce", "t", "--timeout", "2s")
		}()
		p.awaitNotice("It refuses them: the broker's disk is full")
		writer.Close()
		err = <-p.ended
		if err == nil || !strings.Contains(err.Error(), "refuses after 2s: the broker's disk is full") {
			t.Errorf("produce ended with %v", err)
		}
		in.Close()
		notices.Close()
	}
}

// An interruptingReader gives its text in one read, during which the user interrupts.
type interruptingReader struct {
	io.Reader
	interrupt func()
}

func (r interruptingReader) Read(p []byte) (int, error) {
	r.interrupt()
	return r.Reader.Read(p)
}

// `skerry consume` commits what has left its pipe.
func TestProduceSendsEveryWholeLineThatItReadBeforeAnInterrupt(t *testing.T) {
	t.Parallel()
	p := &pipedProducer{t: t}
	p.options = server.Options{
		Config: "[[topic]]\nname = 't'", DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off",
	}
	p.startBroker()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	cmd := rootCommand()
	cmd.SetArgs([]string{"produce", "t", "--broker", p.options.Listen})
	cmd.SetIn(interruptingReader{strings.NewReader("a\nb\nc\nhalf of a li"), interrupt})
	cmd.SetErr(io.Discard)
	if err := cmd.ExecuteContext(ctx); err == nil {
		t.Error("the interrupt is not reported")
	}
	if got := p.consume(); got != "a\nb\nc\n" {
		t.Errorf("the topic has %q", got)
	}
}
