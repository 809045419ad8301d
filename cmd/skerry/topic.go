package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/internal/catalog/settings"
	"skerry/internal/health"
)

const setUsage = "a topic setting, as `name=value`; times and sizes may be 7d or 1GiB (repeatable)"

func topicCommand() *cobra.Command {
	r := new(remote)
	cmd := parentCommand("topic", "List, create, describe, alter and delete topics",
		topicList(r), topicCreate(r), topicDescribe(r), topicAlter(r), topicDelete(r))
	cmd.Aliases = []string{"topics"}
	r.addTo(cmd, "print JSON")
	return cmd
}

func topicList(r *remote) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List the topics",
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				topics, err := c.Topics(ctx, all)
				if err != nil {
					return err
				}
				return r.print(cmd, topics, func(p *display.Page) {
					p.Row("TOPIC", "PARTITIONS", "SIZE")
					for _, t := range topics {
						p.Row(t.Name, t.Partitions, size(t.SizeBytes))
					}
				})
			})
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include internal topics")
	return cmd
}

func topicCreate(r *remote) *cobra.Command {
	var (
		partitions  int32
		pairs       []string
		ifNotExists bool
	)
	cmd := &cobra.Command{
		Use:               "create TOPIC...",
		Short:             "Create topics",
		SuggestFor:        []string{"add", "new"},
		Example:           "  skerry topic create events --partitions 3 --set retention.ms=30d",
		Args:              argCount(1, unlimited),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, names []string) error {
			set, err := client.ParseSettings(pairs)
			if err := errors.Join(err, atLeast(cmd, "partitions", partitions, 1)); err != nil {
				return err
			}
			doubtUnits(cmd, pairs)
			return r.askEach(cmd, names, func(ctx context.Context, c *client.Client, name string) (outcome, error) {
				made, err := c.CreateTopic(ctx, name, partitions, set)
				if ifNotExists && errors.Is(err, client.ErrTopicExists) {
					return outcome{name, "exists", fmt.Sprintf("Topic %s exists, and is left as it is.", name)}, nil
				}
				return outcome{
					name, "created", fmt.Sprintf("Created topic %s with %s.", name, display.Count(made, "partition")),
				}, err
			})
		},
	}
	cmd.Flags().Int32VarP(&partitions, "partitions", "p", 0,
		"the `number` of partitions (default: the broker's num.partitions)")
	cmd.Flags().StringArrayVarP(&pairs, "set", "s", nil, setUsage)
	cmd.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "succeed if the topic exists")
	return cmd
}

func doubtUnits(cmd *cobra.Command, pairs []string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if doubt := settings.DoubtUnit(strings.TrimSpace(name), value); doubt != "" {
			warn(cmd, "Warning: "+doubt)
		}
	}
}

func topicDescribe(r *remote) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:               "describe TOPIC",
		Short:             "Show a topic's partitions and settings",
		Args:              argCount(1, 1),
		ValidArgsFunction: r.completeTopics(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				topic, err := c.DescribeTopic(ctx, args[0])
				if err != nil {
					return err
				}
				return r.print(cmd, topic, func(p *display.Page) { showTopic(p, topic, all) })
			})
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include the settings that have their default, as --json does")
	return cmd
}

func showTopic(p *display.Page, t *client.Topic, all bool) {
	p.Line("Topic %s: %s, %s",
		t.Name, display.Count(len(t.Partitions), "partition"), cmp.Or(size(t.SizeBytes), "size unknown"))
	p.Line("")
	p.Row("PARTITION", "START", "END", "SIZE")
	for _, part := range t.Partitions {
		p.Row(part.Partition, part.Start, part.End, size(part.SizeBytes))
	}
	p.Line("")
	showSettings(p, t.Settings, all)
}

func showSettings(p *display.Page, shown []client.Setting, all bool) {
	if !all {
		shown = slices.DeleteFunc(slices.Clone(shown), client.Setting.IsDefault)
	}
	if len(shown) == 0 {
		p.Line("Every setting has its default; --all shows them.")
		return
	}
	p.Row("SETTING", "VALUE", "SOURCE")
	for _, s := range shown {
		p.Row(s.Name, s.Readable(), s.Source)
	}
}

func topicAlter(r *remote) *cobra.Command {
	var (
		change client.TopicChange
		pairs  []string
	)
	cmd := &cobra.Command{
		Use:               "alter TOPIC...",
		Short:             "Change topics' settings, or add partitions",
		Example:           "  skerry topic alter events --set retention.bytes=1GiB --unset retention.ms",
		Args:              argCount(1, unlimited),
		ValidArgsFunction: r.completeTopics(unlimited),
		RunE: func(cmd *cobra.Command, names []string) (err error) {
			change.Set, err = client.ParseSettings(pairs)
			if err := errors.Join(err, atLeast(cmd, "partitions", change.Partitions, 1)); err != nil {
				return err
			}
			if change.Partitions == 0 && len(change.Set)+len(change.Unset) == 0 {
				return errors.New("say what to change, with --set, --unset or --partitions")
			}
			doubtUnits(cmd, pairs)
			return r.askEach(cmd, names, func(ctx context.Context, c *client.Client, name string) (outcome, error) {
				return outcome{name, "altered", fmt.Sprintf("Altered topic %s.", name)}, c.AlterTopic(ctx, name, change)
			})
		},
	}
	cmd.Flags().Int32VarP(&change.Partitions, "partitions", "p", 0,
		"grow to this `number` of partitions, which changes where keys go")
	cmd.Flags().StringArrayVarP(&pairs, "set", "s", nil, setUsage)
	cmd.Flags().StringSliceVar(&change.Unset, "unset", nil,
		"return the setting of this `name` to its default (repeatable)")
	return cmd
}

func topicDelete(r *remote) *cobra.Command {
	var ifExists bool
	cmd := &cobra.Command{
		Use:               "delete TOPIC...",
		Short:             "Delete topics and all their records",
		SuggestFor:        deleteSynonyms,
		Args:              argCount(1, unlimited),
		ValidArgsFunction: r.completeTopics(unlimited),
		RunE: func(cmd *cobra.Command, names []string) error {
			return r.askEach(cmd, names, func(ctx context.Context, c *client.Client, name string) (outcome, error) {
				err := c.DeleteTopic(ctx, name)
				if ifExists && errors.Is(err, client.ErrNoTopic) {
					return outcome{name, "absent", fmt.Sprintf("There is no topic %s.", name)}, nil
				}
				return outcome{name, "deleted", fmt.Sprintf("Deleted topic %s.", name)}, err
			})
		},
	}
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such topic")
	return cmd
}

// size formats a size, and returns "" if it is not known.
func size(bytes *int64) string {
	if bytes == nil {
		return ""
	}
	return health.Bytes(*bytes)
}
