package acl

import (
	"net/netip"
	"slices"
)

// A Right is an operation on a type of resource.
type Right struct {
	Operation Operation
	Resource  Resource
}

// A Subject is who asks, and from where.
type Subject struct {
	Principal string
	Addr      netip.Addr
}

// Options are Kafka's super.users and allow.everyone.if.no.acl.found.
type Options struct {
	SuperUsers   []string
	AllowIfNoACL bool
}

// A Policy decides as Kafka's StandardAuthorizer does. It never changes, and its decisions allocate nothing.
type Policy struct {
	options  Options
	entries  map[scope][]entry
	prefixes []int // the lengths of the prefixed names, ascending
}

type scope struct {
	resource Resource
	pattern  Pattern
	name     string
}

type entry struct {
	*ACL
	hosts netip.Prefix
}

// NewPolicy returns the policy for some ACLs. It keeps acls and options, so the caller must not change them.
func NewPolicy(acls []ACL, options Options) *Policy {
	p := &Policy{options: options, entries: map[scope][]entry{}}
	for i, a := range acls {
		s := scope{a.Resource, a.Pattern, a.Name}
		p.entries[s] = append(p.entries[s], entry{&acls[i], parseHosts(a.Host)})
		if a.Pattern == Prefixed {
			p.prefixes = append(p.prefixes, len(a.Name))
		}
	}
	slices.Sort(p.prefixes)
	p.prefixes = slices.Compact(p.prefixes)
	return p
}

// Allows reports whether a subject has a right to the resource of that name.
func (p *Policy) Allows(who Subject, right Right, name string) bool {
	if slices.Contains(p.options.SuperUsers, who.Principal) {
		return true
	}
	var v verdict
	v.add(p.entries[scope{right.Resource, Literal, name}], who, right.Operation)
	v.add(p.entries[scope{right.Resource, Literal, Wildcard}], who, right.Operation)
	for _, length := range p.prefixes {
		if length > len(name) {
			break
		}
		v.add(p.entries[scope{right.Resource, Prefixed, name[:length]}], who, right.Operation)
	}
	return !v.denied && (v.allowed || !v.covered && p.options.AllowIfNoACL)
}

// A verdict sums up the entries for one resource. It is covered if there are any, whoever they are for.
type verdict struct{ covered, allowed, denied bool }

func (v *verdict) add(entries []entry, who Subject, op Operation) {
	for _, e := range entries {
		v.covered = true
		if e.applies(who, op) {
			v.allowed, v.denied = v.allowed || e.Permission == Allow, v.denied || e.Permission == Deny
		}
	}
}

func (e entry) applies(who Subject, op Operation) bool {
	return (e.Principal == who.Principal || e.Principal == Everyone) &&
		(e.Host == Wildcard || e.hosts.Contains(who.Addr)) && e.coversOperation(op)
}

func implies(allowed, op Operation) bool {
	if op == Describe {
		return allowed == Read || allowed == Write || allowed == Delete || allowed == Alter
	}
	return op == DescribeConfigs && allowed == AlterConfigs
}

// AllowsSome reports whether a subject has a right to any resource of its type, existing or not.
func (p *Policy) AllowsSome(who Subject, right Right) bool {
	return p.anyName(right.Resource, func(name string) bool { return p.Allows(who, right, name) })
}
