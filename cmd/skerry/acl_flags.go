package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/internal/auth/acl"
)

// aclFlags are the keys of an [[acl]] table. Names are not split at commas, because a certificate's subject contains
// them.
type aclFlags struct {
	principals, hosts []string
	allow, deny       []string
	names             map[acl.Target]*[]string // by kind
	cluster           bool
}

var shorthands = map[string]string{"topic": "t", "group": "g"}

func (f *aclFlags) addSubjects(cmd *cobra.Command, r *remote, patterns ...acl.Pattern) {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.StringArrayVar(&f.principals, "principal", nil,
		"a user's `name`, User:CN=... for a certificate, or '*' for everyone (repeatable)")
	completeFlag(cmd, "principal", r.complete(unlimited, userNames))
	f.names = map[acl.Target]*[]string{}
	for _, kind := range acl.TargetKinds {
		if !slices.Contains(patterns, kind.Pattern) {
			continue
		}
		noun := strings.ReplaceAll(kind.Resource.String(), "-", " ")
		usage, complete := fmt.Sprintf("a %s's `name`, or '*' for all (repeatable)", noun), cobra.NoFileCompletions
		switch {
		case kind.Pattern == acl.Prefixed:
			usage = fmt.Sprintf("every %s that begins with this `text` (repeatable)", noun)
		case kind.Resource == acl.Topic:
			complete = r.completeTopics(unlimited)
		case kind.Resource == acl.Group:
			complete = r.completeGroups(unlimited)
		}
		f.names[kind] = flags.StringArrayP(kind.Kind(), shorthands[kind.Kind()], nil, usage)
		completeFlag(cmd, kind.Kind(), complete)
	}
	flags.BoolVar(&f.cluster, "cluster", false, "the broker itself: its settings, users, ACLs and quotas")
}

func (f *aclFlags) addAll(cmd *cobra.Command, r *remote) {
	f.addSubjects(cmd, r, acl.Literal, acl.Prefixed)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.hosts, "host", nil, "only from this IP `address` or range (repeatable)")
	completeFlag(cmd, "host", cobra.NoFileCompletions)
	flags.StringArrayVar(&f.allow, "allow", nil, "the `operations` to allow, with commas: "+
		"read, write, create, delete, alter, describe, describe-configs, alter-configs or all")
	flags.StringArrayVar(&f.deny, "deny", nil, "the `operations` to deny, likewise")
	choices := []string{acl.All.String()}
	for _, op := range acl.Topic.Operations() {
		choices = append(choices, op.String())
	}
	completeFlag(cmd, "allow", oneOf(choices...))
	completeFlag(cmd, "deny", oneOf(choices...))
}

func (f *aclFlags) spec() (s acl.Spec, err error) {
	s.Hosts = f.hosts
	for _, text := range f.principals {
		principal, err := acl.ParsePrincipal(text)
		if err != nil {
			return s, err
		}
		s.Principals = append(s.Principals, principal)
	}
	if s.Allow, err = operationsIn("--allow", f.allow); err != nil {
		return s, err
	}
	if s.Deny, err = operationsIn("--deny", f.deny); err != nil {
		return s, err
	}
	for _, target := range acl.TargetKinds {
		if names := f.names[target]; names != nil {
			for _, target.Name = range *names {
				s.Targets = append(s.Targets, target)
			}
		}
	}
	if f.cluster {
		s.Targets = append(s.Targets, acl.TheCluster)
	}
	return s, nil
}

func operationsIn(flag string, texts []string) ([]acl.Operation, error) {
	if texts == nil {
		return nil, nil
	}
	ops, err := acl.ParseOperations(strings.Join(texts, ","))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return ops, nil
}

func (f *aclFlags) entries() ([]acl.ACL, error) {
	spec, err := f.spec()
	if err != nil {
		return nil, err
	}
	return spec.Expand()
}

// toDelete checks the flags, and returns how to find the entries once there is a broker to ask.
func (f *aclFlags) toDelete(all bool) (func(context.Context, *client.Client) ([]acl.ACL, error), error) {
	if !all {
		entries, err := f.entries()
		return func(context.Context, *client.Client) ([]acl.ACL, error) { return entries, nil }, err
	}
	spec, err := f.spec()
	if err == nil && (spec.Principals == nil || len(spec.Hosts)+len(spec.Allow)+len(spec.Deny)+len(spec.Targets) > 0) {
		err = errors.New("--all takes --principal, and nothing else")
	}
	return func(ctx context.Context, c *client.Client) ([]acl.ACL, error) {
		entries, err := c.ACLs(ctx)
		return slices.DeleteFunc(entries, func(a acl.ACL) bool {
			return !slices.Contains(spec.Principals, a.Principal)
		}), err
	}, err
}
