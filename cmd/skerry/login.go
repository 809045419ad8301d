package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/internal/auth/sasl"
)

// addLoginFlags adds the flags for TLS and SASL. None takes a secret, which any user could read from the process's
// arguments.
func addLoginFlags(cmd *cobra.Command, l *client.Login) {
	flags := cmd.PersistentFlags()
	flags.BoolVar(&l.TLS, "tls", false, "use TLS, as any other --tls flag implies ($SKERRY_TLS)")
	flags.StringVar(&l.CA, "tls-ca", "", "trust the authorities in this `file`, and not the system's ($SKERRY_TLS_CA)")
	flags.StringVar(&l.Cert, "tls-cert", "", "the client's certificate `file`, for mutual TLS ($SKERRY_TLS_CERT)")
	flags.StringVar(&l.Key, "tls-key", "", "the `file` with that certificate's key ($SKERRY_TLS_KEY)")
	flags.StringVar(&l.ServerName, "tls-server-name", "",
		"the `name` in the broker's certificate, if not its address ($SKERRY_TLS_SERVER_NAME)")
	flags.StringVar(&l.User, "user", "",
		"log in with this `name` ($SKERRY_USER); the password is $SKERRY_PASSWORD, or is asked for")
	flags.StringVar(&l.PasswordFile, "password-file", "",
		"take the password for --user from this `file` ($SKERRY_PASSWORD_FILE)")
	flags.StringVar(&l.Mechanism, "sasl", "",
		"the `mechanism`: PLAIN, SCRAM-SHA-256 (the default) or SCRAM-SHA-512 ($SKERRY_SASL)")
	completeFlag(cmd, "tls-server-name", cobra.NoFileCompletions)
	completeFlag(cmd, "user", cobra.NoFileCompletions)
	completeFlag(cmd, "sasl", oneOf(string(sasl.Plain), string(sasl.SCRAM256), string(sasl.SCRAM512)))

	var typed string // a command may talk to both ports, and asks once
	l.Prompt = func(user string) (_ string, err error) {
		if typed == "" && isTerminal() {
			typed, err = askPassword(cmd, fmt.Sprintf("Password for %s: ", display.Text(user)))
		}
		return typed, err
	}
}

func isTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// askPassword reads a line from the terminal without showing it.
func askPassword(cmd *cobra.Command, prompt string) (string, error) {
	terminal := int(os.Stdin.Fd())
	before, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	cmd.PrintErr(prompt)
	defer cmd.PrintErrln()
	var line []byte
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = term.ReadPassword(terminal)
		read <- err
	}()
	select {
	case <-cmd.Root().Context().Done():
		_ = term.Restore(terminal, before) // or the shell would be left without its echo
		return "", errors.New("interrupted")
	case err := <-read:
		if err != nil {
			return "", err
		}
		return sasl.ReadPassword(bytes.NewReader(line))
	}
}
