package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

// parentCommand returns a command that only has subcommands. By default, cobra answers a mistyped subcommand with help
// and exit status 0, which a script would take for success.
func parentCommand(name, summary string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      summary,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if meant := cmd.SuggestionsFor(args[0]); len(meant) > 0 {
				return fmt.Errorf("unknown command %q; did you mean `%s %s`?", args[0], cmd.CommandPath(), meant[0])
			}
			return fmt.Errorf("unknown command %q; see `%s --help`", args[0], cmd.CommandPath())
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(members...)
	return cmd
}

// addCommandGroup adds commands that the help lists under a heading.
func addCommandGroup(parent *cobra.Command, heading string, members ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: heading, Title: heading})
	for _, member := range members {
		member.GroupID = heading
	}
	parent.AddCommand(members...)
}

// deleteSynonyms are not aliases, so that a guess deletes nothing.
var deleteSynonyms = []string{"rm", "remove", "drop"}

const unlimited = -1

// argCount checks the number of arguments, and shows the usage when it is wrong.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; usage: %s", cmd.UseLine())
		case most != unlimited && len(args) > most:
			return fmt.Errorf("unexpected argument %q; usage: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// completeFlag says how the shell completes a flag's value.
func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // the command has no such flag
	}
}

func oneOf(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// atLeast checks the value of a flag, if it was given.
func atLeast[N int | int32 | int64](cmd *cobra.Command, flag string, value, least N) error {
	if cmd.Flags().Changed(flag) && value < least {
		return fmt.Errorf("--%s must be at least %d", flag, least)
	}
	return nil
}

// exclusive refuses more than one of the flags.
func exclusive(cmd *cobra.Command, flags ...string) error {
	given := slices.DeleteFunc(flags, func(flag string) bool { return !cmd.Flags().Changed(flag) })
	if len(given) > 1 {
		return fmt.Errorf("--%s and --%s do not go together", given[0], given[1])
	}
	return nil
}
