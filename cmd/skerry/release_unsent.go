package main

import (
	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

func releaseUnsentCommand() *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use:   "release-unsent",
		Short: "Let retention delete the records of topics that are no longer forwarded",
		Long: `Let retention delete the records of topics that are no longer forwarded.

When a [[forward]] section is removed, or sends a topic elsewhere, the broker keeps
the unsent records for seven days, in case that was a mistake. This ends the wait.`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var released []health.Orphan
			if err := r.target.Act(cmd.Context(), "/api/release-unsent", nil, nil, &released); err != nil {
				return err
			}
			return r.print(cmd, released, func(p *display.Page) {
				if len(released) == 0 {
					p.Line("No records are kept for a section that is gone.")
					return
				}
				p.Row("TOPIC", "WENT TO", "AT", "RECORDS RELEASED")
				for _, o := range released {
					p.Row(o.Topic, o.UpstreamTopic, o.Broker, o.UnsentRecords)
				}
			})
		},
	}
	r.addAdminTo(cmd, "print JSON")
	return cmd
}
