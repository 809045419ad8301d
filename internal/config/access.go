package config

import (
	"errors"
	"fmt"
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

var accessKeys = newAccessKeys()

// Each key of [[acl]] is read once for each item of a list.
func newAccessKeys() keyTable {
	keys := keyTable{
		"security.acls": into(parseSwitch, func(c *Config) *bool { return &c.Access.On }),
		"acl.principal": onto(onePrincipal, func(s *acl.Spec) *[]string { return &s.Principals }),
		"acl.host":      onto(asIs, func(s *acl.Spec) *[]string { return &s.Hosts }),
		"acl.allow":     onto(acl.ParseOperations, func(s *acl.Spec) *[]acl.Operation { return &s.Allow }),
		"acl.deny":      onto(acl.ParseOperations, func(s *acl.Spec) *[]acl.Operation { return &s.Deny }),
		"acl.cluster":   onto(parseCluster, targets),
	}
	for _, kind := range acl.TargetKinds {
		keys["acl."+targetKey(kind)] = onto(func(name string) ([]acl.Target, error) {
			return []acl.Target{{Resource: kind.Resource, Pattern: kind.Pattern, Name: name}}, nil
		}, targets)
	}
	return keys
}

func onto[T any](parse func(string) ([]T, error), field func(*acl.Spec) *[]T) func(*Config, string) error {
	return func(c *Config, text string) error {
		items, err := parse(text)
		list := field(&c.Access.Specs[len(c.Access.Specs)-1])
		*list = append(*list, items...)
		return err
	}
}

func asIs(text string) ([]string, error) { return []string{text}, nil }

// onePrincipal refuses what is more likely two names than one. A certificate's subject has commas too.
func onePrincipal(text string) ([]string, error) {
	if strings.Contains(text, ",") && !strings.Contains(text, "=") && (!strings.HasPrefix(text, "User:") || strings.Count(text, "User:") > 1) {
		return nil, fmt.Errorf(`%q would be one user; write a list, as in ["a", "b"], or put User: before a name that has a comma`, text)
	}
	return asIs(text)
}

func targets(s *acl.Spec) *[]acl.Target { return &s.Targets }

func targetKey(t acl.Target) string { return strings.ReplaceAll(t.Kind(), "-", "_") }

func parseCluster(text string) ([]acl.Target, error) {
	if on, err := parseSwitch(text); !on {
		return nil, err
	}
	return []acl.Target{acl.TheCluster}, nil
}

func (c *Config) readACLs(d *document, n node) {
	if !d.root.has([]string{"security", "acls"}) {
		d.refuse(n, errors.New("ACLs are off, so these would allow and deny nothing; set acls = true under [security]"))
	}
	for table := range d.tables(n, `principal = "User:alice"`) {
		c.readACL(d, table)
	}
}

func (c *Config) readACL(d *document, table node) {
	c.Access.Specs = append(c.Access.Specs, acl.Spec{})
	before := len(d.problems)
	for _, entry := range table.children() {
		items, isList := entry.value.([]any)
		switch {
		case !isList || keys[entry.name] == nil:
			c.readKey(d, entry)
		case len(items) == 0: // an empty list of hosts must not mean all of them
			d.refuse(entry, errors.New("the list is empty; fill it, or remove the key"))
		default:
			for _, item := range entry.children() {
				c.readKey(d, item)
			}
		}
	}
	if len(d.problems) > before {
		return
	}
	entries, err := c.Access.Specs[len(c.Access.Specs)-1].Expand()
	if err == nil && len(c.Access.Declared)+len(entries) > maxDeclaredACLs {
		err = fmt.Errorf("with this the file declares more than %d ACLs; use prefixes or ranges", maxDeclaredACLs)
	}
	if err != nil {
		d.refuse(table, err)
		return
	}
	c.Access.Declared = append(c.Access.Declared, entries...)
}

// tables returns the [[acl]] tables as WriteTOML writes them.
func (a Access) tables() (tables []map[string]any) {
	for _, s := range a.Specs {
		lists := map[string][]string{"principal": s.Principals, "host": s.Hosts}
		for key, ops := range map[string][]acl.Operation{"allow": s.Allow, "deny": s.Deny} {
			for _, op := range ops {
				lists[key] = append(lists[key], op.String())
			}
		}
		table := map[string]any{}
		for _, t := range s.Targets {
			if t == acl.TheCluster {
				table["cluster"] = true
			} else {
				lists[targetKey(t)] = append(lists[targetKey(t)], t.Name)
			}
		}
		for key, list := range lists {
			if len(list) > 0 {
				table[key] = list
			}
		}
		tables = append(tables, table)
	}
	return tables
}
