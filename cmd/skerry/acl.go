package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/internal/auth/acl"
)

func aclCommand() *cobra.Command {
	r := new(remote)
	cmd := parentCommand("acl", "List, add and delete the rules of who may do what", aclList(r), aclAdd(r),
		aclDelete(r))
	cmd.Aliases = []string{"acls"}
	r.addTo(cmd, "print JSON")
	return cmd
}

func aclList(r *remote) *cobra.Command {
	var flags aclFlags
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the ACLs, stored and declared",
		Long: "List the ACLs, stored and declared. " +
			"The flags select the ACLs that apply to a principal or a resource, by prefix and wildcard too.",
		Example: "  skerry acl list --principal pump-4 --topic readings",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			spec, err := flags.spec()
			if err != nil {
				return err
			}
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				entries, err := c.ACLs(ctx)
				if err != nil {
					return err
				}
				return r.printACLs(cmd, "",
					slices.DeleteFunc(entries, func(a acl.ACL) bool { return !appliesTo(a, spec) }))
			})
		},
	}
	flags.addSubjects(cmd, r, acl.Literal)
	return cmd
}

func appliesTo(a acl.ACL, spec acl.Spec) bool {
	covers := func(t acl.Target) bool { return a.Resource == t.Resource && a.Covers(t.Name) }
	return (spec.Principals == nil || a.Principal == acl.Everyone || slices.Contains(spec.Principals, a.Principal)) &&
		(spec.Targets == nil || slices.ContainsFunc(spec.Targets, covers))
}

func aclAdd(r *remote) *cobra.Command {
	var flags aclFlags
	cmd := &cobra.Command{
		Use:     "add --principal USER (--allow|--deny) OPERATIONS RESOURCE-FLAGS...",
		Aliases: []string{"create"},
		Short:   "Allow or deny operations",
		Long: "Allow or deny operations. Each resource gets only the operations that apply to its type. " +
			"A deny wins over any allow.",
		Example: "  skerry acl add --principal pump-4 --allow write --topic-prefix readings.\n" +
			"  skerry acl add --principal dashboard --allow read --topic '*' --group dashboard --host 10.0.0.0/24",
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			entries, err := flags.entries()
			if err != nil {
				return err
			}
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				added, err := c.AddACLs(ctx, entries)
				if len(added) == 0 {
					return err
				}
				return errors.Join(err, r.printACLs(cmd, "In force:", added))
			})
		},
	}
	flags.addAll(cmd, r)
	return cmd
}

func aclDelete(r *remote) *cobra.Command {
	var flags aclFlags
	var all, ifExists bool
	cmd := &cobra.Command{
		Use:        "delete --principal USER (--all | FLAGS OF add)",
		SuggestFor: append([]string{"revoke"}, deleteSynonyms...),
		Short:      "Delete the ACLs that the same flags would add, or all of a principal's",
		Example: "  skerry acl delete --principal pump-4 --allow write --topic-prefix readings.\n" +
			"  skerry acl delete --principal pump-4 --all",
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			choose, err := flags.toDelete(all)
			if err != nil {
				return err
			}
			return r.ask(cmd, func(ctx context.Context, c *client.Client) error {
				entries, err := choose(ctx, c)
				if err != nil {
					return err
				}
				removed, err := c.RemoveACLs(ctx, entries)
				if err == nil && !ifExists {
					err = missingACLs(entries, removed)
				}
				if err != nil && len(removed) == 0 {
					return err
				}
				return errors.Join(err, r.printACLs(cmd, "Deleted:", removed))
			})
		},
	}
	flags.addAll(cmd, r)
	cmd.Flags().BoolVar(&all, "all", false, "delete every ACL that names the principal")
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such ACL")
	return cmd
}

// missingACLs detects ACLs that do not exist, so that a mistyped delete does not look as if it had revoked a right.
func missingACLs(wanted, removed []acl.ACL) (err error) {
	if len(wanted) == 0 {
		return errors.New("no ACL names that principal; see `skerry acl list`")
	}
	for _, entry := range wanted {
		if !slices.Contains(removed, entry) {
			err = errors.Join(err, fmt.Errorf("there is no ACL to %s; see `skerry acl list`", entry))
		}
	}
	return err
}

func (r *remote) printACLs(cmd *cobra.Command, heading string, entries []acl.ACL) error {
	return r.print(cmd, append([]acl.ACL{}, entries...), func(p *display.Page) {
		if heading != "" {
			p.Line("%s", heading)
		}
		p.Row("PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "NAME")
		for _, a := range entries {
			p.Row(a.Principal, a.Host, a.Permission, a.Operation,
				acl.Target{Resource: a.Resource, Pattern: a.Pattern}.Kind(), a.Name)
		}
	})
}
