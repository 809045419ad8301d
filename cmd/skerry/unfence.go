package main

import (
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

func unfenceCommand() *cobra.Command {
	var (
		r     remote
		force bool
	)
	cmd := &cobra.Command{
		Use:   "unfence",
		Short: "Take a site's bucket back from the box that fenced this one",
		Long: `Make a running, fenced broker the owner of its site's prefix again, and fence the box that took it.

This box keeps all its records, and uploads those that the bucket lacks. What only the
other box uploaded is deleted from the bucket, so if there is any, this needs --force.`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var result health.Unfenced
			query := url.Values{"force": {strconv.FormatBool(force)}}
			if err := r.target.Act(cmd.Context(), "/api/unfence", query, func(_, _ int64) {}, &result); err != nil {
				return err
			}
			return r.print(cmd, result, func(p *display.Page) { describeUnfenced(p, result) })
		},
	}
	r.addAdminTo(cmd, "print JSON")
	cmd.Flags().BoolVar(&force, "force", false, "give up the records that only the other box uploaded")
	return cmd
}

func describeUnfenced(p *display.Page, u health.Unfenced) {
	if !u.WasFenced {
		p.Line("This box is not fenced, so nothing was changed.")
		return
	}
	p.Line("This box has its site back, and is uploading what the bucket lacks. The other box is fenced.")
	if len(u.Dropped) > 0 {
		p.Line("The bucket gives up what only the other box uploaded: %s.", u.Dropped.String())
	}
	if len(u.Missing) > 0 {
		p.Line("The other box had deleted records that have left this disk: %s. `skerry verify` names their offsets.",
			u.Missing.String())
	}
}
