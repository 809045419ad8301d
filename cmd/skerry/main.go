// Skerry is a Kafka-compatible broker for edge boxes, and its command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
)

// exitStatusError ends the program with that status, and nothing more to say.
type exitStatusError int

func (s exitStatusError) Error() string { return fmt.Sprint("exit status ", int(s)) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// The first signal asks for a clean stop. A second one ends the process.
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		if status, ok := errors.AsType[exitStatusError](err); ok {
			os.Exit(int(status))
		}
		printError(os.Stderr, err)
		os.Exit(1)
	}
}

func printError(w io.Writer, err error) {
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(w, "skerry:", display.Text(line))
	}
}

func rootCommand() *cobra.Command {
	root := family("skerry", "A Kafka-compatible broker for edge boxes", versionCommand())
	addUnder(root, "On the box:", serveCommand(), checkCommand(), fsckCommand(), restoreCommand(), unfenceCommand(),
		acceptGapsCommand(), resendCommand(), releaseUnsentCommand())
	addUnder(root, "Watching:", statusCommand(), doctorCommand(), verifyCommand(), traceCommand(), fleetCommand())
	addUnder(root, "Records:", produceCommand(), consumeCommand())
	addUnder(root, "Administration:", topicCommand(), groupCommand(), queueCommand(), userCommand(), aclCommand())
	root.Version = buildInfo().details()
	root.Flags().Bool("version", false, "print the version") // or cobra's own would take -v
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	return root
}
