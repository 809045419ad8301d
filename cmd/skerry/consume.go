package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/records"
)

func consumeCommand() *cobra.Command {
	var (
		r      remote
		o      records.ConsumeOptions
		from   string
		offset int64
	)
	cmd := &cobra.Command{
		Use:   "consume TOPIC...",
		Short: "Print records, one on each line",
		Long: `Print records, one on each line, from the start of each topic to its present end.

In a terminal, control characters are shown as escapes. In a pipe or a file, the bytes are exact.`,
		Example: `  skerry consume events --from "10m ago" --follow
  skerry consume events --group archive --json >> events.jsonl`,
		Args:              argCount(1, unlimited),
		ValidArgsFunction: r.completeTopics(unlimited),
		RunE: func(cmd *cobra.Command, topics []string) (err error) {
			if o.From, err = client.ParsePosition(from, time.Now()); err != nil {
				return fmt.Errorf("--from: %w; an offset goes in --offset", err)
			}
			if err := errors.Join(atLeast(cmd, "partition", o.Partition, 0), atLeast(cmd, "count", o.Count, 1),
				exclusive(cmd, "json", "raw", "key-separator"), exclusive(cmd, "from", "offset"),
				exclusive(cmd, "group", "offset"), exclusive(cmd, "group", "partition")); err != nil {
				return err
			}
			o.Topics, o.JSON = topics, r.json
			o.Follow = o.Follow || o.From == client.Latest // or there would be nothing to print
			if !cmd.Flags().Changed("partition") {
				o.Partition = records.AnyPartition
			}
			if cmd.Flags().Changed("offset") {
				o.Offset = &offset
			}
			return r.stream(cmd, func(ctx context.Context, c *client.Client) error { return consume(ctx, cmd, c, o) })
		},
	}
	r.addTo(cmd, "print each record in full, as a line of JSON")
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "earliest", "the `position` to start at: "+positionUsage)
	flags.Int64VarP(&offset, "offset", "o", 0, "start at the offset of this `number`, in one partition")
	flags.Int32VarP(&o.Partition, "partition", "p", 0, "read only the partition of this `number`")
	flags.StringVarP(&o.Group, "group", "g", "",
		"start at this `group`'s offsets where it has any, and commit what is printed")
	flags.BoolVarP(&o.Follow, "follow", "f", false, "wait for new records at the end, as --from latest does")
	flags.IntVarP(&o.Count, "count", "n", 0, "stop after this `number` of records")
	flags.VarP((*separatorValue)(&o.KeySeparator), "key-separator", "K",
		`print the key, and this, before each value; \t is a tab`)
	flags.BoolVar(&o.Raw, "raw", false, "add no newline after each value")
	completeFlag(cmd, "from", oneOf("earliest", "latest"))
	completeFlag(cmd, "group", r.completeGroups(unlimited))
	return cmd
}

func consume(ctx context.Context, cmd *cobra.Command, c *client.Client, o records.ConsumeOptions) error {
	// When a reader such as `head` closes the pipe, the command must leave its group, and not die of SIGPIPE.
	signal.Ignore(syscall.SIGPIPE)
	if err := records.Consume(ctx, c, cmd.OutOrStdout(), cmd.ErrOrStderr(), o); !errors.Is(err, syscall.EPIPE) {
		return err
	}
	return nil
}
