package acl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxPerSpec limits the entries that one Spec stands for.
const maxPerSpec = 10_000

// A Spec is ACLs as people write them, in a file or on a command line.
// It stands for an entry for each of its principals, hosts, targets and operations.
type Spec struct {
	Principals  []string // "User:" may be left out
	Hosts       []string // none for every host
	Allow, Deny []Operation
	Targets     []Target
}

// A Target is the resources that an entry is about.
type Target struct {
	Resource Resource
	Pattern  Pattern
	Name     string
}

// TheCluster is the only target of its type.
var TheCluster = Target{Cluster, Literal, ClusterName}

// TargetKinds are the targets that take a name.
var TargetKinds = []Target{
	{Resource: Topic, Pattern: Literal}, {Resource: Topic, Pattern: Prefixed},
	{Resource: Group, Pattern: Literal}, {Resource: Group, Pattern: Prefixed},
	{Resource: TransactionalID, Pattern: Literal}, {Resource: TransactionalID, Pattern: Prefixed},
}

// Kind is the word for a target's type and pattern, such as topic-prefix.
func (t Target) Kind() string {
	if t.Pattern == Prefixed {
		return t.Resource.String() + "-prefix"
	}
	return t.Resource.String()
}

// ParsePrincipal gives a user's bare name its type.
func ParsePrincipal(text string) (string, error) {
	name, typed := strings.CutPrefix(strings.TrimSpace(text), "User:")
	switch {
	case name == "":
		return "", errors.New(`a principal is empty; write "User:alice", or "User:*" for everyone`)
	case name != strings.TrimSpace(name):
		return "", fmt.Errorf("the principal %q has a space before the name", text)
	case !typed && strings.Contains(name, ":"):
		return "", fmt.Errorf(`the principal %q must begin with "User:"`, text)
	case strings.Contains(strings.ReplaceAll(name, " ", ""), ",User:"):
		return "", fmt.Errorf("%q has several principals; give each on its own", text)
	}
	return "User:" + name, nil
}

// ParseOperations reads operations with commas between them.
func ParseOperations(text string) (ops []Operation, err error) {
	for word := range strings.SplitSeq(text, ",") {
		var op Operation
		if err := op.UnmarshalText([]byte(word)); err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}

// Expand returns the entries. Each target gets those of the operations that mean something for it.
// It is stricter than Check: an entry that could never apply is a mistake, and a dangerous one in a deny.
func (s Spec) Expand() (entries []ACL, err error) {
	if len(s.Hosts) == 0 {
		s.Hosts = []string{Wildcard}
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	for _, text := range s.Principals {
		principal, err := ParsePrincipal(text)
		if err != nil {
			return nil, err
		}
		for _, host := range s.Hosts {
			for _, t := range s.Targets {
				entries = appendOperations(entries,
					ACL{t.Resource, t.Pattern, t.Name, principal, host, 0, Allow}, s.Allow)
				entries = appendOperations(entries,
					ACL{t.Resource, t.Pattern, t.Name, principal, host, 0, Deny}, s.Deny)
			}
		}
	}
	for _, entry := range entries {
		if err := entry.Check(); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, Compare)
	return slices.Compact(entries), nil
}

func appendOperations(entries []ACL, entry ACL, ops []Operation) []ACL {
	for _, entry.Operation = range ops {
		if entry.Resource.takes(entry.Operation) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (r Resource) takes(op Operation) bool { return op == All || slices.Contains(r.Operations(), op) }

func (s Spec) check() error {
	ops := slices.Concat(s.Allow, s.Deny)
	switch {
	case len(s.Principals) == 0:
		return errors.New("name a principal")
	case len(ops) == 0:
		return errors.New("name the operations to allow or deny, such as read, write or all")
	case len(s.Targets) == 0:
		return errors.New("name a topic, a group, a transactional id or the cluster")
	case float64(len(s.Principals))*float64(len(s.Hosts))*float64(len(s.Targets))*float64(len(ops)) > maxPerSpec:
		return fmt.Errorf("this stands for more than %d ACLs; use prefixes or ranges", maxPerSpec)
	}
	for _, host := range s.Hosts {
		if host != Wildcard && !parseHosts(host).IsValid() {
			return fmt.Errorf(
				`the host %q is not an IP address, a range such as 10.0.0.0/24, or "*"; names are not looked up`, host)
		}
	}
	for _, op := range ops {
		if !slices.ContainsFunc(s.Targets, func(t Target) bool { return t.Resource.takes(op) }) {
			return s.Targets[0].inapplicable(op)
		}
	}
	for _, t := range s.Targets {
		if !slices.ContainsFunc(ops, t.Resource.takes) {
			return t.inapplicable(ops[0])
		}
		if err := t.checkName(); err != nil {
			return err
		}
	}
	return nil
}

func (t Target) inapplicable(op Operation) error {
	return fmt.Errorf("%s means nothing for a %s, whose operations are %s",
		op, t.Resource, strings.Trim(fmt.Sprint(t.Resource.Operations()), "[]"))
}

func (t Target) checkName() error {
	switch {
	case t.Name == Wildcard && t.Pattern == Literal:
	case strings.HasSuffix(t.Name, Wildcard) || t.Resource == Topic && strings.Contains(t.Name, Wildcard):
		return fmt.Errorf(`in the %s %q, * would stand for itself; give a prefix without it, or the name "*" for all`,
			t.Kind(), t.Name)
	case t.Resource == Topic && strings.ContainsAny(t.Name, ", \t\r\n"):
		return fmt.Errorf("no topic has a comma or a space, as %q does; give each name on its own", t.Name)
	}
	return nil
}
