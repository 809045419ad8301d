package main

import (
	"net/url"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

func acceptGapsCommand() *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use:   "accept-gaps [TOPIC...]",
		Short: "Give up records that the bucket has lost, so that consumers can go on",
		Long: `Have a running broker give up the records that neither its bucket nor its disk has, in some
topics or in all. Consumers then skip those offsets, and read all the rest.

This cannot be undone, so put the objects back if you can. "skerry doctor" lists the gaps.
Each segment with a gap is downloaded and uploaded again, which needs room on the disk.`,
		Args:              argCount(0, unlimited),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, topics []string) error {
			var accepted []health.Unproven
			err := r.target.Act(cmd.Context(), "/api/accept-gaps", url.Values{"topic": topics}, nil, &accepted)
			if err != nil {
				return err
			}
			return r.print(cmd, accepted, func(p *display.Page) { describeAccepted(p, accepted) })
		},
	}
	r.addAdminTo(cmd, "print JSON")
	return cmd
}

func describeAccepted(p *display.Page, accepted []health.Unproven) {
	if len(accepted) == 0 {
		p.Line("No record had to be given up.")
		return
	}
	p.Line("These records are gone, and consumers now skip their offsets:")
	p.Row("TOPIC", "PARTITION", "FIRST OFFSET", "LAST OFFSET")
	for _, gap := range accepted {
		p.Row(gap.Topic, gap.Partition, gap.FirstOffset, gap.LastOffset)
	}
}
