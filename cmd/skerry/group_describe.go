package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/internal/base/rebalance"
)

// describedGroup is a group with its rebalances from the admin port, or the reason why they are missing.
type describedGroup struct {
	client.Group
	Protocol        string                `json:"protocol"`
	Rebalances      []rebalance.Rebalance `json:"rebalances"`
	RebalancesError string                `json:"rebalances_error,omitempty"`
}

func groupDescribe(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "describe GROUP",
		Short:             "Show a group's members, offsets and lag, and why it rebalanced",
		Args:              argCount(1, 1),
		ValidArgsFunction: r.completeGroups(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.ask(cmd, func(ctx context.Context, c *client.Client) (err error) {
				var g describedGroup
				if g.Group, err = c.DescribeGroup(ctx, args[0]); err != nil {
					return err
				}
				g.Protocol = c.GroupProtocol(ctx, args[0])
				if g.Rebalances, err = c.Rebalances(ctx, args[0]); err != nil {
					g.RebalancesError = err.Error()
				}
				return r.print(cmd, g, g.show)
			})
		},
	}
	r.addAdminFlag(cmd)
	return cmd
}

func (g *describedGroup) show(p *display.Page) {
	p.Line("Group %s: %s, %s, lag %d, %s protocol",
		g.Name, g.State, display.Count(len(g.Members), "member"), g.Lag, g.Protocol)
	showSlowConsumers(p, g.Rebalances)
	if len(g.Partitions) > 0 {
		p.Line("")
		p.Row("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
		for _, part := range g.Partitions {
			p.Row(part.Topic, part.Partition, part.Committed, part.End, part.Lag, part.Member)
		}
	}
	if len(g.Members) > 0 {
		p.Line("")
		p.Row("MEMBER", "CLIENT", "INSTANCE", "HOST", "PARTITIONS")
		for _, m := range g.Members {
			p.Row(m.ID, m.ClientID, m.InstanceID, m.Host, m.Partitions)
		}
	}
	p.Line("")
	switch {
	case g.RebalancesError != "":
		p.Line("Rebalances are not shown: %s", g.RebalancesError)
	case len(g.Rebalances) == 0:
		p.Line("The broker remembers no rebalance of this group.")
	default:
		showRebalances(p, g.Rebalances)
	}
}

func showRebalances(p *display.Page, rebalances []rebalance.Rebalance) {
	p.Row("REBALANCED", "TOOK", "CLIENT", "MEMBER", "CAUSE")
	for _, r := range rebalances {
		took := "ongoing"
		if r.TookSeconds != nil {
			took = milliseconds(int64(math.Round(*r.TookSeconds * 1000)))
		}
		for i, e := range r.Events {
			when := e.Time.Local().Format(time.DateTime)
			if i > 0 {
				when, took = "  +"+milliseconds(e.Time.Sub(r.Started).Milliseconds()), ""
			}
			p.Row(when, took, e.ClientID, e.ID, explainEvent(e))
			if i == 0 && r.Omitted > 0 {
				p.Row("  ...", "", "", "", display.Count(r.Omitted, "more event"))
			}
		}
	}
}

func explainEvent(e rebalance.Event) string {
	text := string(e.Cause)
	if e.SlowPoll == rebalance.Inferred {
		text += " (probably exceeded max.poll.interval.ms)"
	}
	// The Java client gives this reason whenever it first joins.
	if e.Reason != "" && !strings.HasPrefix(e.Reason, "need to re-join with the given member-id") {
		text += `: "` + e.Reason + `"`
	}
	return text
}

// A slowConsumer counts the times that one program exceeded max.poll.interval.ms. The member id cannot identify the
// program, because it changes each time.
type slowConsumer struct {
	last     rebalance.Event
	times    int
	reported bool
}

func showSlowConsumers(p *display.Page, rebalances []rebalance.Rebalance) {
	var slow []slowConsumer
	for _, r := range rebalances {
		for _, e := range r.Events {
			if e.SlowPoll == "" {
				continue
			}
			i := slices.IndexFunc(slow, func(s slowConsumer) bool {
				return s.last.ClientID == e.ClientID && s.last.InstanceID == e.InstanceID && s.last.Host == e.Host
			})
			if i < 0 {
				i, slow = len(slow), append(slow, slowConsumer{})
			}
			slow[i] = slowConsumer{
				last: e, times: slow[i].times + 1, reported: slow[i].reported || e.SlowPoll == rebalance.Reported,
			}
		}
	}
	if len(slow) == 0 {
		return
	}
	p.Line("")
	for _, s := range slow {
		verb := "probably exceeded"
		if s.reported {
			verb = "exceeded"
		}
		p.Line("Warning: consumer %s on %s %s max.poll.interval.ms (%s) %s, last at %s.",
			cmp.Or(s.last.InstanceID, s.last.ClientID), s.last.Host,
			verb, milliseconds(s.last.MaxPollMillis), display.Count(s.times, "time"),
			s.last.Time.Local().Format(time.DateTime))
	}
	p.Line("Raise that setting in the consumer, or do less work between polls.")
}

func milliseconds(n int64) string { return fmt.Sprint(time.Duration(n) * time.Millisecond) }
