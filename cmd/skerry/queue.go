package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/cmd/skerry/internal/records"
	"skerry/internal/health"
)

func queueCommand() *cobra.Command {
	r := new(remote)
	kind := groupKind{
		command: "queue", noun: "share group", names: (*client.Client).QueueNames, missing: client.ErrNoQueue,
		plan: (*client.Client).PlanQueueReset, move: (*client.Client).ResetQueue, remove: (*client.Client).DeleteQueue,
		resetDiscards: resetDiscards, deleteDiscards: deleteDiscards,
	}
	reset := groupReset(r, kind)
	reset.Long = reset.Short + `, or create one there.

The group forgets all that it knew of those partitions, its delayed records and unwritten dead letters included.
The command says how many those are, and so does --dry-run. It gets the counts from the admin port.`
	cmd := parentCommand("queue", "List, describe, alter, take from, reset and delete share groups",
		queueList(r), queueDescribe(r), groupAlter(r, kind), queueTake(r), reset, groupDelete(r, kind))
	cmd.Aliases = []string{"queues"}
	r.addTo(cmd, "print JSON")
	r.addAdminFlag(cmd)
	return cmd
}

func queueList(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List the share groups, the deepest first",
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				queues, err := c.Queues(ctx)
				if err != nil {
					return err
				}
				return r.print(cmd, queues, func(p *display.Page) {
					p.Row(slices.Concat([]any{"GROUP", "MEMBERS"}, queueTitles)...)
					for _, q := range queues {
						p.Row(slices.Concat([]any{q.Name, q.Members}, queueCells(q.QueueCounts))...)
					}
				})
			})
		},
	}
}

var queueTitles = []any{"DEPTH", "IN FLIGHT", "BACKING OFF", "DELAYED", "DEAD LETTERS"}

func queueCells(c health.QueueCounts) []any {
	return []any{c.Depth, c.InFlight, c.BackingOff, c.Delayed, deadLetters(c)}
}

func deadLetters(c health.QueueCounts) string {
	if c.DeadWaiting > 0 {
		return fmt.Sprintf("%d (%d waiting)", c.DeadLetters, c.DeadWaiting)
	}
	return fmt.Sprint(c.DeadLetters)
}

type describedQueue struct {
	health.QueueDetail
	Consumers []client.Member  `json:"consumers"`
	Settings  []client.Setting `json:"settings"`
}

func queueDescribe(r *remote) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:               "describe GROUP",
		Short:             "Show a share group's partitions, members and settings",
		Args:              argCount(1, 1),
		ValidArgsFunction: r.complete(1, (*client.Client).QueueNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.ask(cmd, func(ctx context.Context, c *client.Client) (err error) {
				var q describedQueue
				if q.Consumers, err = c.QueueMembers(ctx, args[0]); err != nil {
					return err
				}
				if q.Settings, err = c.GroupSettings(ctx, args[0]); err != nil {
					return err
				}
				if q.QueueDetail, err = c.Queue(ctx, args[0]); err != nil {
					return err
				}
				return r.print(cmd, q, func(p *display.Page) { q.show(p, all) })
			})
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include the settings that have their default, as --json does")
	return cmd
}

func (q *describedQueue) show(p *display.Page, all bool) {
	p.Line("Share group %s: %s, depth %d", q.Name, display.Count(q.Members, "member"), q.Depth)
	p.Line("Since the broker started: "+
		"%d accepted, %d released, %d timed out, %d rejected, %d out of attempts, %d expired, %d filtered out, %d lost",
		q.Accepted, q.Released, q.TimedOut, q.Rejected, q.Exhausted, q.Expired, q.Filtered, q.Lost)
	if q.LettersBlocked != "" {
		p.Line("Warning: dead letters wait, because %s.", q.LettersBlocked)
	}
	if q.Stalled != "" {
		p.Line("Warning: delayed and timed-out records wait, because %s.", q.Stalled)
	}
	if len(q.Partitions) > 0 {
		p.Line("")
		p.Row(slices.Concat([]any{"TOPIC", "PARTITION", "START"}, queueTitles)...)
		for _, part := range q.Partitions {
			p.Row(slices.Concat([]any{part.Topic, part.Partition, part.Start}, queueCells(part.QueueCounts))...)
		}
	}
	if len(q.Consumers) > 0 {
		p.Line("")
		p.Row("MEMBER", "CLIENT", "HOST")
		for _, m := range q.Consumers {
			p.Row(m.ID, m.ClientID, m.Host)
		}
	}
	p.Line("")
	showSettings(p, q.Settings, all)
}

var answers = map[string]kgo.AckStatus{"accept": kgo.AckAccept, "release": kgo.AckRelease, "reject": kgo.AckReject}

func queueTake(r *remote) *cobra.Command {
	var (
		o      records.TakeOptions
		answer string
	)
	cmd := &cobra.Command{
		Use:     "take GROUP TOPIC...",
		Short:   "Print records as a member of a share group, and acknowledge them",
		Example: "  skerry queue take mailers emails --count 1 --ack reject",
		Args:    argCount(2, unlimited),
		ValidArgsFunction: func(
			cmd *cobra.Command, args []string, typed string,
		) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return r.complete(1, (*client.Client).QueueNames)(cmd, args, typed)
			}
			return r.completeTopics(unlimited)(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Group, o.Topics, o.JSON, o.Answer = args[0], args[1:], r.json, answers[answer]
			if o.Answer == 0 {
				return fmt.Errorf("--ack is %q, and must be accept, release or reject", answer)
			}
			if err := atLeast(cmd, "count", o.Count, 1); err != nil {
				return err
			}
			signal.Ignore(syscall.SIGPIPE) // so that the record which could not be printed is released
			return r.stream(cmd, func(ctx context.Context, c *client.Client) error {
				if err := records.Take(ctx, c, cmd.OutOrStdout(), o); !errors.Is(err, syscall.EPIPE) {
					return err
				}
				return nil
			})
		},
	}
	cmd.Flags().IntVarP(&o.Count, "count", "n", 0,
		"stop after this `number` of records (default: wait for more until interrupted)")
	cmd.Flags().StringVar(&answer, "ack", "accept", "the `answer` for each record: accept, release or reject")
	completeFlag(cmd, "ack", oneOf("accept", "release", "reject"))
	return cmd
}
