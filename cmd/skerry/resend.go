package main

import (
	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

func resendCommand() *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use:   "resend",
		Short: "Forward again the records that were set aside, or found missing upstream",
		Long: `Forward again the records in __skerry_refused, and those that "skerry verify" last found
missing upstream.

Fix the cause first. A record that is refused again stays where it is kept, and the exit status is then 1.`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var result health.Resent
			if err := r.target.Act(cmd.Context(), "/api/resend", nil, nil, &result); err != nil {
				return err
			}
			err := r.print(cmd, result, func(p *display.Page) {
				p.Line("Sent %s again.", health.Count(result.Sent, "record"))
				if result.Outdated > 0 {
					p.Line("Gave up %s whose keys have newer values.", health.Count(result.Outdated, "record"))
				}
				if result.Refused > 0 {
					p.Line("%s could not be sent. The last: %s", health.Count(result.Refused, "record"), result.Reason)
				}
			})
			if err == nil && result.Refused > 0 {
				return exitStatusError(1)
			}
			return err
		},
	}
	r.addAdminTo(cmd, "print JSON")
	return cmd
}
