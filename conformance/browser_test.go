//go:build conformance

package conformance

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"skerry/internal/testkit/launch"
)

// browser is a tab of headless Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	calls    int
	session  string
	// complaints are uncaught exceptions, failed requests and breaches of the page's policy.
	complaints []string
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(), "--disable-gpu", "--no-first-run",
		// The browser itself must not reach past loopback either.
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to run as root otherwise
	}
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	defer theirCommands.Close()
	replies, theirReplies, err := os.Pipe()
	check(t, err)
	defer theirReplies.Close()
	cmd := launch.Command(t.Context(), "chromium", args...)
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	cmd.Cancel, cmd.WaitDelay = commands.Close, patience // it then ends in good order, with its children
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Wait(), replies.Close() })

	b := &browser{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Runtime.enable", nil, nil)
	b.call("Log.enable", nil, nil)
	return b
}

type object = map[string]any

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	b.calls++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params,omitempty"`
	}{b.calls, b.session, method, params})
	check(b.t, err)
	_, err = b.commands.Write(append(command, 0))
	check(b.t, err)
	check(b.t, b.replies.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := b.reader.ReadBytes(0)
		check(b.t, err)
		var message struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}
		check(b.t, json.Unmarshal(text[:len(text)-1], &message))
		switch {
		case message.Method == "Runtime.exceptionThrown" || message.Method == "Log.entryAdded":
			b.complaints = append(b.complaints, string(message.Params))
		case message.ID != b.calls:
		case message.Error != nil:
			b.t.Fatalf("%s: %s", method, message.Error)
		case result == nil:
			return
		default:
			check(b.t, json.Unmarshal(message.Result, result))
			return
		}
	}
}

// evaluate returns the value of a JavaScript expression as text, or what it threw.
func (b *browser) evaluate(expression string) string {
	b.t.Helper()
	var reply struct {
		Result struct{ Value, Description string }
	}
	b.call("Runtime.evaluate", object{"expression": "String(" + expression + ")"}, &reply)
	return reply.Result.Value + reply.Result.Description
}

// await waits until the value of an expression holds each of the texts.
func (b *browser) await(expression string, texts ...string) {
	b.t.Helper()
	eventually(b.t, func() error {
		got := b.evaluate(expression)
		for _, text := range texts {
			if !strings.Contains(got, text) {
				return fmt.Errorf("%s is %q, which lacks %q; complaints: %s", expression, got, text, b.complaints)
			}
		}
		return nil
	})
}

// awaitText waits until the first element that the selector matches shows each of the texts.
func (b *browser) awaitText(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q).innerText", selector), texts...)
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q).click()", selector)+` ?? "clicked"`, "clicked")
}
