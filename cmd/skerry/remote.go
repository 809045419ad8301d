package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
)

// completionTimeout keeps the Tab key from hanging on a broker that is away.
const completionTimeout = 2 * time.Second

// remote holds the flags of every command that talks to a broker.
type remote struct {
	target client.Target
	json   bool
}

// addTo adds the flags of a command that speaks the Kafka protocol.
func (r *remote) addTo(cmd *cobra.Command, jsonUsage string) {
	r.addCommonTo(cmd, jsonUsage)
	cmd.PersistentFlags().StringVarP(&r.target.Broker, "broker", "b", "",
		"the broker's `host:port`, or several with commas (default $SKERRY_BROKER, then the configuration's first "+
			"listener)")
	completeFlag(cmd, "broker", cobra.NoFileCompletions)
}

// addAdminTo adds the flags of a command that talks only to the admin port.
func (r *remote) addAdminTo(cmd *cobra.Command, jsonUsage string) {
	r.addCommonTo(cmd, jsonUsage)
	r.addAdminFlag(cmd)
}

func (r *remote) addAdminFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&r.target.Admin, "admin", "",
		"the admin port's `host:port` (default $SKERRY_ADMIN, then the configuration's)")
	completeFlag(cmd, "admin", cobra.NoFileCompletions)
}

func (r *remote) addCommonTo(cmd *cobra.Command, jsonUsage string) {
	r.target.Timeout = 10 * time.Second
	flags := cmd.PersistentFlags()
	flags.StringVarP(&r.target.ConfigFile, "config", "c", "", configUsage)
	flags.Var((*timeoutValue)(&r.target.Timeout), "timeout", "how long to wait for the broker")
	flags.BoolVar(&r.json, "json", false, jsonUsage)
	addLoginFlags(cmd, &r.target.Login)
	completeFlag(cmd, "timeout", cobra.NoFileCompletions)
}

// stream connects, and runs work for as long as it takes.
func (r *remote) stream(cmd *cobra.Command, work func(context.Context, *client.Client) error) error {
	c, err := client.Dial(cmd.Context(), r.target)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Explain(work(cmd.Context(), c))
}

// ask connects, and runs work within the timeout. It runs it again if the broker asks for that.
func (r *remote) ask(cmd *cobra.Command, work func(context.Context, *client.Client) error) error {
	return r.stream(cmd, func(ctx context.Context, c *client.Client) error {
		return c.Retry(ctx, func(ctx context.Context) error { return work(ctx, c) })
	})
}

// outcome is the result for one of the topics or groups that a command named.
type outcome struct {
	Name   string `json:"name"`
	Result string `json:"result"`
	text   string
}

// askEach acts on every name, even after the broker refuses one, and prints the outcomes.
func (r *remote) askEach(
	cmd *cobra.Command, names []string, act func(context.Context, *client.Client, string) (outcome, error),
) error {
	return r.stream(cmd, func(ctx context.Context, c *client.Client) error {
		done := []outcome{}
		var failures []error
		for _, name := range names {
			ctx, cancel := context.WithTimeout(ctx, c.Timeout)
			var o outcome
			err := c.Retry(ctx, func(ctx context.Context) (err error) {
				o, err = act(ctx, c, name)
				return err
			})
			gaveUp := ctx.Err() != nil
			cancel()
			if err == nil {
				done = append(done, o)
				continue
			}
			failures = append(failures, c.Explain(err))
			if gaveUp {
				break
			}
		}
		return errors.Join(append(failures, r.print(cmd, done, func(p *display.Page) {
			for _, o := range done {
				p.Line("%s", o.text)
			}
		}))...)
	})
}

func (r *remote) print(cmd *cobra.Command, value any, describe func(*display.Page)) error {
	return display.Result(cmd.OutOrStdout(), r.json, value, describe)
}

// warn prints a warning, unless it is empty. It goes to standard error, so that it also shows beside JSON.
func warn(cmd *cobra.Command, warning string) {
	if warning != "" {
		cmd.PrintErrln(display.Text(warning))
	}
}

func (r *remote) completeTopics(most int) cobra.CompletionFunc {
	return r.complete(most, (*client.Client).TopicNames)
}

func (r *remote) completeGroups(most int) cobra.CompletionFunc {
	return r.complete(most, (*client.Client).GroupNames)
}

// complete offers names from the broker to the shell, until the command has as many arguments as it takes.
func (r *remote) complete(most int, list func(*client.Client, context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var names []string
		if most == unlimited || len(args) < most {
			r.target.Timeout = min(r.target.Timeout, completionTimeout)
			// Without a broker there is nothing to offer, and nowhere to say why.
			_ = r.ask(cmd, func(ctx context.Context, c *client.Client) (err error) {
				names, err = list(c, ctx)
				return err
			})
		}
		// Any client can choose a group's name, so only names that are safe in a shell are offered.
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, typed) || !display.IsPlainWord(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}
