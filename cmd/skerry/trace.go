package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

func traceCommand() *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use:               "trace TOPIC PARTITION OFFSET",
		Short:             "Tell where one record is, and which groups have passed it",
		Example:           "  skerry trace events 0 1234",
		Args:              argCount(3, 3),
		ValidArgsFunction: r.completeTopics(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			partition, err := strconv.ParseUint(args[1], 10, 31)
			if err != nil {
				return fmt.Errorf("%q is not a partition's number; usage: %s", args[1], cmd.UseLine())
			}
			offset, err := strconv.ParseUint(args[2], 10, 63)
			if err != nil {
				return fmt.Errorf("%q is not an offset; usage: %s", args[2], cmd.UseLine())
			}
			trace, err := r.target.Trace(cmd.Context(), args[0], int32(partition), int64(offset))
			if err != nil {
				return err
			}
			return r.print(cmd, trace, func(p *display.Page) { showTrace(p, trace) })
		},
	}
	r.addAdminTo(cmd, "print JSON")
	return cmd
}

var (
	recordStates = map[string]string{
		health.Committed:  "committed",
		health.Undecided:  "in or behind an open transaction",
		health.Aborted:    "of an aborted transaction",
		health.Marker:     "the marker that ends a transaction",
		health.Compacted:  "removed by compaction",
		health.Deleted:    "deleted",
		health.NotWritten: "not written yet",
		health.Unreadable: "cannot be read now; see the broker's log",
	}
	upstreamStates = map[string]string{
		health.Sent:      "yes, in %s",
		health.Waiting:   "not yet; it is to go to %s",
		health.Filtered:  "no, the filter keeps it from %s",
		health.SetAside:  "no, it was set aside on its way to %s",
		health.NeverSent: "no, and it will not go to %s",
		health.Passed:    "forwarding to %s has passed it, but cannot tell whether it is there",
		health.Expired:   "it was sent to %s, which may have deleted it since",
	}
)

func showTrace(p *display.Page, t *health.Trace) {
	yesNo := map[bool]string{true: "yes", false: "no"}
	state := recordStates[t.State]
	switch {
	case t.Timestamp != nil:
		state += ", dated " + t.Timestamp.Local().Format(time.DateTime)
	case t.State == health.Deleted:
		state += fmt.Sprintf("; the partition starts at offset %d", t.StartOffset)
	case t.State == health.NotWritten:
		state += fmt.Sprintf("; the next offset is %d", t.EndOffset)
	}
	p.Row("Record", state)
	p.Row("On disk", yesNo[t.OnDisk])
	if t.InBucket == nil {
		p.Row("In the bucket", "no, there is no [tiering]")
	} else {
		p.Row("In the bucket", yesNo[*t.InBucket])
	}
	if len(t.Upstreams) == 0 {
		p.Row("Upstream", "no, this topic is not forwarded")
	}
	for _, u := range t.Upstreams {
		p.Row("Upstream "+u.Route, fmt.Sprintf(upstreamStates[u.State], u.Topic))
		if u.Reason != "" {
			p.Row(" ", u.Reason)
		}
	}
	p.Line("")
	if len(t.Groups) == 0 {
		p.Line("No group has an offset in this partition.")
		return
	}
	p.Row("GROUP", "OFFSET", "PASSED IT")
	for _, g := range t.Groups {
		p.Row(g.Group, g.Offset, yesNo[g.Passed])
	}
}
