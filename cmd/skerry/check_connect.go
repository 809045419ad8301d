package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/broker/preflight"
	"skerry/internal/config"
)

// tryConnections prints a line for the bucket and for each upstream.
func tryConnections(cmd *cobra.Command, origin config.Origin, guardACLs, quiet bool) error {
	trials, err := preflight.Try(cmd.Context(), origin, guardACLs)
	if err != nil {
		return err
	}
	if len(trials) == 0 && !quiet {
		fmt.Fprintln(cmd.OutOrStdout(),
			"There is no [tiering] or [[forward]] section, so there is nothing to connect to.")
	}
	failed := 0
	for _, trial := range trials {
		outcome := "ok: " + trial.Found
		if trial.Err != nil {
			failed++
			outcome = "FAILED: " + strings.ReplaceAll(trial.Err.Error(), "\n", "; ")
		}
		if trial.Err != nil || !quiet {
			fmt.Fprintln(cmd.OutOrStdout(), display.Text(trial.Target+": "+outcome))
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, display.Count(len(trials), "connection"))
	}
	return nil
}
