package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/internal/auth/sasl"
)

const newPasswordHelp = "\n\nThe new password is asked for in a terminal, and is otherwise read from standard input."

func userCommand() *cobra.Command {
	r := new(remote)
	cmd := parentCommand("user", "List, add and delete the users who log in with SASL", userList(r), userAdd(r),
		userPasswd(r), userDelete(r), userHash(r))
	cmd.Aliases = []string{"users"}
	r.addTo(cmd, "print JSON")
	return cmd
}

func userList(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List the users, stored and declared",
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				users, err := c.Users(ctx)
				if err != nil {
					return err
				}
				return r.print(cmd, users, func(p *display.Page) {
					p.Row("USER", "CREDENTIALS")
					for _, user := range users {
						p.Row(user.Name, strings.Trim(fmt.Sprint(user.Mechanisms), "[]"))
					}
				})
			})
		},
	}
}

func userAdd(r *remote) *cobra.Command {
	var ifNotExists bool
	cmd := &cobra.Command{
		Use:               "add USER",
		Aliases:           []string{"create"},
		Short:             "Add a user",
		Long:              "Add a user, who can log in by PLAIN and by both kinds of SCRAM." + newPasswordHelp,
		Example:           "  skerry user add pump-4 < pump-4.password",
		Args:              oneUser,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withNewPassword(func(cmd *cobra.Command, name, password string) error {
			return r.askEach(cmd, []string{name},
				func(ctx context.Context, c *client.Client, name string) (outcome, error) {
					err := c.AddUser(ctx, name, password)
					if ifNotExists && errors.Is(err, client.ErrUserExists) {
						return outcome{name, "exists", fmt.Sprintf("User %s exists, and is left as it is.", name)}, nil
					}
					return outcome{name, "created", fmt.Sprintf("Added user %s.", name)}, err
				})
		}),
	}
	cmd.Flags().BoolVar(&ifNotExists, "if-not-exists", false,
		"succeed if there is such a user, and leave its password as it is")
	return cmd
}

func userPasswd(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "passwd USER",
		Short: "Change a user's password",
		Long: "Change a user's password. Its open connections stay until they have to log in again." +
			newPasswordHelp,
		SuggestFor:        []string{"password", "alter", "update"},
		Args:              oneUser,
		ValidArgsFunction: r.complete(1, userNames),
		RunE: withNewPassword(func(cmd *cobra.Command, name, password string) error {
			return r.askEach(cmd, []string{name},
				func(ctx context.Context, c *client.Client, name string) (outcome, error) {
					return outcome{
						name, "altered", fmt.Sprintf("Changed the password of %s.", name),
					}, c.SetPassword(ctx, name, password)
				})
		}),
	}
}

func userDelete(r *remote) *cobra.Command {
	var ifExists bool
	cmd := &cobra.Command{
		Use:               "delete USER...",
		Short:             "Delete users. Their ACLs and quotas stay",
		SuggestFor:        deleteSynonyms,
		Args:              argCount(1, unlimited),
		ValidArgsFunction: r.complete(unlimited, userNames),
		RunE: func(cmd *cobra.Command, names []string) error {
			return r.askEach(cmd, names, func(ctx context.Context, c *client.Client, name string) (outcome, error) {
				err := c.DeleteUser(ctx, name)
				if ifExists && errors.Is(err, client.ErrNoUser) {
					return outcome{name, "absent", fmt.Sprintf("There is no user %s.", name)}, nil
				}
				return outcome{name, "deleted", fmt.Sprintf("Deleted user %s.", name)}, err
			})
		},
	}
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such user")
	return cmd
}

func userHash(r *remote) *cobra.Command {
	type declared struct {
		Name        string            `json:"name" toml:"name"`
		Credentials []sasl.Credential `json:"credentials" toml:"credentials"`
	}
	return &cobra.Command{
		Use:   "hash USER",
		Short: "Print a [[user]] section with salted credentials, for broker.toml",
		Long: "Print a [[user]] section with salted credentials, for broker.toml. It needs no broker." +
			newPasswordHelp,
		Example:           "  skerry user hash admin >> broker.toml",
		Args:              oneUser,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withNewPassword(func(cmd *cobra.Command, name, password string) error {
			user := declared{Name: name}
			for _, m := range sasl.Salted {
				credential, err := sasl.Derive(m, password, sasl.NewSalt(), sasl.MinIterations)
				if err != nil {
					return err
				}
				user.Credentials = append(user.Credentials, credential)
			}
			if r.json {
				return display.JSON(cmd.OutOrStdout(), user)
			}
			fmt.Fprintln(cmd.OutOrStdout()) // the file that it is added to may not end its last line
			encoder := toml.NewEncoder(cmd.OutOrStdout())
			encoder.Indent = ""
			return encoder.Encode(map[string][]declared{"user": {user}})
		}),
	}
}

// oneUser does not quote a second argument, which is likely to be a password.
func oneUser(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return errors.New("name one user, and give the password on standard input, where others cannot read it")
	}
	if err := argCount(1, 1)(cmd, args); err != nil {
		return err
	}
	if name, isPrincipal := strings.CutPrefix(args[0], "User:"); isPrincipal {
		return fmt.Errorf("that is a principal, as ACLs name one; the user is %q", name)
	}
	return sasl.CheckUser(args[0])
}

func withNewPassword(run func(cmd *cobra.Command, name, password string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		password, err := newPassword(cmd, args[0])
		if err != nil {
			return err
		}
		return run(cmd, args[0], password)
	}
}

func newPassword(cmd *cobra.Command, name string) (string, error) {
	if !isTerminal() {
		password, err := sasl.ReadPassword(cmd.InOrStdin())
		if err != nil {
			return "", fmt.Errorf("standard input: %w", err)
		}
		return password, nil
	}
	password, err := askPassword(cmd, fmt.Sprintf("New password for %s: ", display.Text(name)))
	if err != nil {
		return "", err
	}
	again, err := askPassword(cmd, "Again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ")
	}
	return password, err
}

func userNames(c *client.Client, ctx context.Context) (names []string, err error) {
	users, err := c.Users(ctx)
	for _, user := range users {
		names = append(names, user.Name)
	}
	return names, err
}
