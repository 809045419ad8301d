package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
)

const positionUsage = `earliest, latest, an age such as "2h ago", or a time such as "2026-03-01 14:30"`

// A groupKind holds what differs between the commands for consumer groups and those for share groups.
type groupKind struct {
	command, noun string
	missing       error // wrapped by the error for a group that does not exist

	names func(*client.Client, context.Context) ([]string, error)
	plan  func(
		c *client.Client, ctx context.Context, group string, to client.Position, topics []string,
	) ([]client.Move, error)
	move   func(c *client.Client, ctx context.Context, group string, moves []client.Move) error
	remove func(c *client.Client, ctx context.Context, group string) error

	// These return a warning of the records that would be lost, or "". They are nil if the group holds no records.
	resetDiscards  func(ctx context.Context, c *client.Client, group string, moves []client.Move) string
	deleteDiscards func(ctx context.Context, c *client.Client, group string) string
}

func groupCommand() *cobra.Command {
	r := new(remote)
	kind := groupKind{
		command: "group", noun: "group", names: (*client.Client).GroupNames, missing: client.ErrNoGroup,
		plan: (*client.Client).PlanReset, move: (*client.Client).Commit, remove: (*client.Client).DeleteGroup,
	}
	cmd := parentCommand("group", "List, describe, alter, reset and delete consumer groups",
		groupList(r), groupDescribe(r), groupAlter(r, kind), groupReset(r, kind), groupDelete(r, kind))
	cmd.Aliases = []string{"groups"}
	r.addTo(cmd, "print JSON")
	return cmd
}

func groupList(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List the groups, with their lag",
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				groups, err := c.Groups(ctx)
				if err != nil {
					return err
				}
				return r.print(cmd, groups, func(p *display.Page) {
					p.Row("GROUP", "STATE", "MEMBERS", "LAG")
					for _, g := range groups {
						p.Row(g.Name, g.State, len(g.Members), g.Lag)
					}
				})
			})
		},
	}
}

func groupReset(r *remote, kind groupKind) *cobra.Command {
	var (
		to     string
		topics []string
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:               "reset GROUP --to POSITION",
		Short:             "Move the offsets of a " + kind.noun + " that has no members",
		Example:           "  skerry " + kind.command + ` reset billing --to "2h ago" --topic events --dry-run`,
		Args:              argCount(1, 1),
		ValidArgsFunction: r.complete(1, kind.names),
		RunE: func(cmd *cobra.Command, args []string) error {
			if to == "" {
				return errors.New("say where to move the group, with --to and " + positionUsage)
			}
			position, err := client.ParsePosition(to, time.Now())
			if err != nil {
				return fmt.Errorf("--to: %w", err)
			}
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				moves, err := kind.plan(c, ctx, args[0], position, topics)
				var warning string
				if err == nil && kind.resetDiscards != nil {
					warning = kind.resetDiscards(ctx, c, args[0], moves)
				}
				if err == nil && !dryRun {
					err = kind.move(c, ctx, args[0], moves)
				}
				if err != nil {
					return err
				}
				warn(cmd, warning)
				return r.print(cmd, moves, func(p *display.Page) { showMoves(p, moves, dryRun) })
			})
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the new `position`: "+positionUsage)
	cmd.Flags().StringSliceVarP(&topics, "topic", "t", nil,
		"move it in this `topic` only (repeatable; default: wherever it has offsets)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the moves without making them")
	completeFlag(cmd, "to", oneOf("earliest", "latest"))
	completeFlag(cmd, "topic", r.completeTopics(unlimited))
	return cmd
}

func showMoves(p *display.Page, moves []client.Move, dryRun bool) {
	p.Row("TOPIC", "PARTITION", "OLD", "NEW")
	for _, m := range moves {
		p.Row(m.Topic, m.Partition, m.From, m.To)
	}
	if dryRun {
		p.Line("")
		p.Line("This was a dry run, so nothing has moved.")
	}
}

func groupAlter(r *remote, kind groupKind) *cobra.Command {
	var pairs, unset []string
	cmd := &cobra.Command{
		Use:               "alter GROUP...",
		Short:             "Change " + kind.noun + "s' settings, even before they exist",
		Args:              argCount(1, unlimited),
		ValidArgsFunction: r.complete(unlimited, kind.names),
		RunE: func(cmd *cobra.Command, names []string) error {
			set, err := client.ParseSettings(pairs)
			if err != nil {
				return err
			}
			if len(set)+len(unset) == 0 {
				return errors.New("say what to change, with --set or --unset")
			}
			return r.askEach(cmd, names, func(ctx context.Context, c *client.Client, name string) (outcome, error) {
				return outcome{
					name, "altered", fmt.Sprintf("Altered %s %s.", kind.noun, name),
				}, c.AlterGroup(ctx, name, set, unset)
			})
		},
	}
	cmd.Flags().StringArrayVarP(&pairs, "set", "s", nil,
		"a group setting, as `name=value`; a time may be 30s (repeatable)")
	cmd.Flags().StringSliceVar(&unset, "unset", nil, "return the setting of this `name` to its default (repeatable)")
	return cmd
}

func groupDelete(r *remote, kind groupKind) *cobra.Command {
	var ifExists bool
	cmd := &cobra.Command{
		Use:               "delete GROUP...",
		Short:             "Delete " + kind.noun + "s that have no members, and their offsets",
		SuggestFor:        deleteSynonyms,
		Args:              argCount(1, unlimited),
		ValidArgsFunction: r.complete(unlimited, kind.names),
		RunE: func(cmd *cobra.Command, names []string) error {
			return r.askEach(cmd, names, func(ctx context.Context, c *client.Client, name string) (outcome, error) {
				var warning string
				if kind.deleteDiscards != nil {
					warning = kind.deleteDiscards(ctx, c, name)
				}
				err := kind.remove(c, ctx, name)
				if err == nil {
					warn(cmd, warning)
				}
				if ifExists && errors.Is(err, kind.missing) {
					return outcome{name, "absent", fmt.Sprintf("There is no %s %s.", kind.noun, name)}, nil
				}
				return outcome{name, "deleted", fmt.Sprintf("Deleted %s %s.", kind.noun, name)}, err
			})
		},
	}
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such group")
	return cmd
}
