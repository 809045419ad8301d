package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"skerry/internal/auth/acl"
)

// maxDeclaredACLs limits the entries that all [[acl]] tables stand for.
const maxDeclaredACLs = 10_000

// Access is [security] and the [[acl]] tables.
type Access struct {
	On       bool
	Specs    []acl.Spec // as written
	Declared []acl.ACL  // what they stand for
}

var securitySection = tableOf[Config]{
	name: "security",
	keys: []key[Config]{
		plainKey("acls", parseSwitch, func(c *Config) *bool { return &c.Access.On }, printZero),
	},
}.section()

func aclSection() *section {
	keys := []key[acl.Spec]{
		aclKey("principal", onePrincipal, slices.Clone, func(s *acl.Spec) *[]string { return &s.Principals }),
		aclKey("host", asIs, slices.Clone, func(s *acl.Spec) *[]string { return &s.Hosts }),
		aclKey("allow", acl.ParseOperations, operationNames, func(s *acl.Spec) *[]acl.Operation { return &s.Allow }),
		aclKey("deny", acl.ParseOperations, operationNames, func(s *acl.Spec) *[]acl.Operation { return &s.Deny }),
		aclKey("cluster", parseCluster, func(all []acl.Target) bool {
			return slices.Contains(all, acl.TheCluster)
		}, targets),
	}
	for _, kind := range acl.TargetKinds {
		keys = append(keys, targetKey(kind))
	}
	s := tableOf[acl.Spec]{
		name:    "acl",
		example: `principal = "User:alice"`,
		keys:    keys,
		open:    func(c *Config) *acl.Spec { return appendTo(&c.Access.Specs, acl.Spec{}) },
		all:     func(c *Config) []acl.Spec { return c.Access.Specs },
		check:   expandACL,
	}.section()
	readTables := s.read
	s.read = func(c *Config, d *document, n node) {
		if !d.root.has([]string{"security", "acls"}) {
			d.refuse(n,
				errors.New("ACLs are off, so these would allow and deny nothing; set acls = true under [security]"))
		}
		readTables(c, d, n)
	}
	return s
}

// aclKey declares a key that takes one item or a list. Commas do not separate items, since a name may have them.
func aclKey[T, P any](
	name string, parse func(string) ([]T, error), format func([]T) P, field func(*acl.Spec) *[]T,
) key[acl.Spec] {
	read := func(d *document, n node, s *acl.Spec) {
		items := []node{n}
		if _, ok := n.value.([]any); ok {
			items = n.children()
		}
		if len(items) == 0 { // An empty list of hosts must not mean all of them.
			d.refuse(n, errors.New("the list is empty; fill it, or remove the key"))
		}
		for _, item := range items {
			var values []T
			text, err := item.text()
			if err == nil {
				values, err = parse(text)
			}
			if err != nil {
				d.refuse(item, err)
			}
			*field(s) = append(*field(s), values...)
		}
	}
	return key[acl.Spec]{name: name, read: read, print: func(s *acl.Spec) any { return format(*field(s)) }}
}

// targetKey declares the key for one kind of target, such as topic_prefix.
func targetKey(kind acl.Target) key[acl.Spec] {
	parse := func(name string) ([]acl.Target, error) {
		return []acl.Target{{Resource: kind.Resource, Pattern: kind.Pattern, Name: name}}, nil
	}
	format := func(all []acl.Target) (names []string) {
		for _, t := range all {
			if t.Resource == kind.Resource && t.Pattern == kind.Pattern {
				names = append(names, t.Name)
			}
		}
		return names
	}
	return aclKey(strings.ReplaceAll(kind.Kind(), "-", "_"), parse, format, targets)
}

func operationNames(ops []acl.Operation) (names []string) {
	for _, op := range ops {
		names = append(names, op.String())
	}
	return names
}

func asIs(text string) ([]string, error) { return []string{text}, nil }

// onePrincipal refuses what is more likely two names than one. A certificate's subject has commas too.
func onePrincipal(text string) ([]string, error) {
	if strings.Contains(text, ",") && !strings.Contains(text, "=") &&
		(!strings.HasPrefix(text, "User:") || strings.Count(text, "User:") > 1) {
		return nil, fmt.Errorf(
			`%q would be one user; write a list, as in ["a", "b"], or put User: before a name that has a comma`, text)
	}
	return asIs(text)
}

func targets(s *acl.Spec) *[]acl.Target { return &s.Targets }

func parseCluster(text string) ([]acl.Target, error) {
	if on, err := parseSwitch(text); !on {
		return nil, err
	}
	return []acl.Target{acl.TheCluster}, nil
}

// expandACL adds the ACLs that a table stands for to Declared.
func expandACL(c *Config, d *document, table node, spec *acl.Spec, good bool) {
	if !good {
		return
	}
	entries, err := spec.Expand()
	if err == nil && len(c.Access.Declared)+len(entries) > maxDeclaredACLs {
		err = fmt.Errorf("with this the file declares more than %d ACLs; use prefixes or ranges", maxDeclaredACLs)
	}
	if err != nil {
		d.refuse(table, err)
		return
	}
	c.Access.Declared = append(c.Access.Declared, entries...)
}
