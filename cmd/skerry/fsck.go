package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/datadir/fsck"
	"skerry/internal/health"
)

// The exit statuses of fsck, beside 0 and the 1 of any error.
const (
	errLost    exitStatusError = 2
	errDamaged exitStatusError = 3
)

func fsckCommand() *cobra.Command {
	var (
		flags  configFlags
		how    fsck.Options
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "fsck",
		Short: "Check or repair a stopped broker's data directory",
		Long: `Read every file of a stopped broker, and say what is damaged and which offsets it holds.
Without --repair or --accept, nothing is changed. A running broker makes the same repairs
by itself, when it finds damage. Damaged bytes are moved to damaged/, and never deleted.

The exit status is 0 if all is well, 1 if the check could not be made, 2 if no damage is
left but data has been lost that nobody has accepted, and 3 if damage is left.`,
		Example: `  skerry fsck --data-dir /var/lib/skerry
  skerry fsck --config broker.toml --repair`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bar := display.NewBar(cmd.ErrOrStderr(), "Checking")
			how.Progress = bar.Show
			cfg, err := flags.load()
			if err == nil {
				err = becomeOwner(cmd, cfg)
			}
			if err != nil {
				return err
			}
			result, err := fsck.Run(cmd.Context(), cfg, how)
			bar.Clear()
			if err != nil {
				return err
			}
			if err := display.Result(cmd.OutOrStdout(), asJSON, result, func(p *display.Page) {
				describeFsck(p, result, how)
			}); err != nil {
				return err
			}
			switch {
			case len(result.Damaged) > 0:
				return errDamaged
			case hasLosses(result):
				return errLost
			}
			return nil
		},
	}
	flags.addPathsTo(cmd)
	cmd.Flags().BoolVar(&how.Repair, "repair", false, "repair all damage, and move the damaged bytes to damaged/")
	cmd.Flags().BoolVar(&how.Accept, "accept", false,
		"repair, and accept earlier losses: retention, uploads and ACLs then work as usual again")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func hasLosses(r *fsck.Result) bool {
	return !r.Accepted && (r.Precautions || len(r.Earlier) > 0 ||
		slices.ContainsFunc(r.Fixed, func(i health.Incident) bool { return !i.Repaired }))
}

func describeFsck(p *display.Page, r *fsck.Result, how fsck.Options) {
	for _, i := range r.Earlier {
		p.Line("Lost on %s: %s", i.Time.UTC().Format(time.DateOnly), i.String())
	}
	for _, i := range r.Fixed {
		p.Line("Fixed: %s", i.String())
	}
	for _, i := range r.Damaged {
		text := i.Where() + ": " + i.What
		if len(i.Lost) > 0 {
			text += " Offsets at risk: " + i.Offsets() + "."
		}
		p.Line("Damaged: %s", text)
	}
	checked := fmt.Sprintf("Checked %s of records in %s", health.Bytes(r.CheckedBytes), r.DataDir)
	switch {
	case len(r.Damaged) == 0:
		p.Line("%s. No damage is there now.", checked)
	case how.Repair || how.Accept:
		p.Line("%s. Damage is left in %s.", checked, display.Count(len(r.Damaged), "place"))
	default:
		p.Line("%s, and found damage in %s. Nothing was changed: run this with --repair, or start the broker.",
			checked, display.Count(len(r.Damaged), "place"))
	}
	if r.Accepted {
		p.Line("All losses so far are accepted.")
	} else if hasLosses(r) && len(r.Damaged) == 0 {
		p.Line("Once you have dealt with the losses above, run this with --accept.")
		if r.UploadsStopped {
			p.Line("%s %s", health.AcceptWarning, health.RestoreAdvice)
		}
	}
}
