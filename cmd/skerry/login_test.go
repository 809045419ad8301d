package main

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"

	"skerry/internal/testkit/certstest"
)

// TestLoginScripts runs testdata/login/*.txtar beside ca.pem, and the certificates server and client from it.
func TestLoginScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/login",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			ca := certstest.NewAuthority(env.WorkDir, "ca")
			ca.Issue("server")
			ca.Issue("client")
			return setDeadPorts(env)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"broker": startBroker, "stopbroker": stopBroker, "member": startMember, "await": await, "bytes": writeBytes,
		},
	})
}

func TestANewPasswordIsAskedForTwice(t *testing.T) {
	for second, want := range map[string]string{"secret": "SCRAM-SHA-512:", "other": "the two passwords differ"} {
		terminal, err := pty.Start(exec.Command("skerry", "user", "hash", "admin"))
		if err != nil {
			t.Fatal(err)
		}
		screen := bufio.NewReader(terminal)
		for _, typed := range []string{"secret", second} {
			if _, err := screen.ReadString(':'); err != nil {
				t.Fatal(err)
			}
			if _, err := terminal.WriteString(typed + "\n"); err != nil {
				t.Fatal(err)
			}
		}
		if rest, _ := screen.ReadString(0); !strings.Contains(rest, want) {
			t.Errorf("after %q, the terminal shows %q, want %q", second, rest, want)
		}
		terminal.Close()
	}
}
