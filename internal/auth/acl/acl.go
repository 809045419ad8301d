// Package acl is Kafka's model of access control: the entries, the filters that select them, and the [Policy] that
// decides by them. A [Spec] is the short form that people write, which expands to entries.
//
// The package has no I/O and no mutable state. Package authorizer stores the entries, and holds the Policy in force.
package acl

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"
)

const (
	// Wildcard is every name of a Literal pattern, and every host.
	Wildcard = "*"
	// Everyone is every principal.
	Everyone = "User:*"
	// ClusterName is the name of the one Cluster resource.
	ClusterName = "kafka-cluster"

	// maxTextBytes limits an entry's name, principal and host together.
	maxTextBytes = 1024
)

// An ACL allows or denies a principal, from a host, one operation on the resources that fit a pattern.
type ACL struct {
	Resource   Resource   `json:"resource"`
	Pattern    Pattern    `json:"pattern"`
	Name       string     `json:"name"`
	Principal  string     `json:"principal"`
	Host       string     `json:"host"` // Wildcard, an address or a CIDR range
	Operation  Operation  `json:"operation"`
	Permission Permission `json:"permission"`
}

// Check refuses an entry that Kafka would refuse, and one that is too large.
func (a ACL) Check() error {
	switch {
	case !resources.has(a.Resource) || a.Resource == AnyResource:
		return fmt.Errorf("an ACL cannot have the resource type %s", a.Resource)
	case a.Pattern != Literal && a.Pattern != Prefixed:
		return fmt.Errorf("an ACL cannot have the pattern type %s", a.Pattern)
	case !operations.has(a.Operation) || a.Operation == AnyOperation:
		return fmt.Errorf("an ACL cannot have the operation %s", a.Operation)
	case a.Permission != Allow && a.Permission != Deny:
		return fmt.Errorf("an ACL cannot have the permission %s", a.Permission)
	case len(a.Name)+len(a.Principal)+len(a.Host) > maxTextBytes:
		return fmt.Errorf("an ACL's resource name, principal and host may take %d bytes together", maxTextBytes)
	case !utf8.ValidString(a.Name) || !utf8.ValidString(a.Principal) || !utf8.ValidString(a.Host):
		return errors.New("an ACL's texts must be UTF-8") // JSON would change other bytes when the ACL is stored.
	case a.Resource == Cluster && a.Name != ClusterName:
		return fmt.Errorf("the cluster's only name is %s", ClusterName)
	case a.Name == "":
		return errors.New("the resource's name is empty")
	case !strings.Contains(a.Principal, ":"):
		return fmt.Errorf("the principal %q has no type; write it as %q", a.Principal, "User:"+a.Principal)
	case a.Host == "":
		return errors.New(`the host is empty; write "*" for every host`)
	case strings.Contains(a.Host, "/") && !parseHosts(a.Host).IsValid():
		return fmt.Errorf("the host %q is not a range such as 10.0.0.0/24", a.Host)
	}
	return nil
}

// parseHosts returns the addresses that a host stands for. A host name stands for none, as in Kafka.
func parseHosts(host string) netip.Prefix {
	if addr, err := netip.ParseAddr(host); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
	}
	prefix, _ := netip.ParsePrefix(host)
	return prefix
}

// Covers reports whether the entry's pattern takes in a resource's name.
func (a ACL) Covers(name string) bool {
	if a.Pattern == Prefixed {
		return strings.HasPrefix(name, a.Name)
	}
	return a.Name == name || a.Name == Wildcard
}

// CoversAll reports whether the entry's pattern takes in every resource that another's does.
func (a ACL) CoversAll(b ACL) bool {
	switch {
	case a.Resource != b.Resource:
		return false
	case a.Pattern == Literal:
		return a.Name == Wildcard || b.Pattern == Literal && a.Name == b.Name
	default:
		return a.Covers(b.Name) && (b.Pattern == Prefixed || b.Name != Wildcard)
	}
}

// Includes reports whether the entry allows or denies all that another does, whatever their principals are.
func (a ACL) Includes(b ACL) bool {
	ours, theirs := parseHosts(a.Host), parseHosts(b.Host)
	return a.Permission == b.Permission && a.CoversAll(b) && a.coversOperation(b.Operation) &&
		(a.Host == Wildcard || a.Host == b.Host || ours.Contains(theirs.Addr()) && ours.Bits() <= theirs.Bits())
}

func (a ACL) coversOperation(op Operation) bool {
	return a.Operation == op || a.Operation == All || a.Permission == Allow && implies(a.Operation, op)
}

func (a ACL) String() string {
	return fmt.Sprintf("%s %q from %q to %s %s %s %q",
		a.Permission, a.Principal, a.Host, a.Operation, a.Pattern, a.Resource, a.Name)
}

// Compare orders entries by resource, then by principal.
func Compare(a, b ACL) int {
	return cmp.Or(
		cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
		cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Permission, b.Permission),
		cmp.Compare(a.Operation, b.Operation),
	)
}

// A Filter selects entries. A nil text selects any.
type Filter struct {
	Resource              Resource
	Pattern               Pattern
	Name, Principal, Host *string
	Operation             Operation
	Permission            Permission
}

// Check refuses a filter with a code that Kafka does not define.
func (f Filter) Check() error {
	if !resources.has(f.Resource) || !patterns.has(f.Pattern) || !operations.has(f.Operation) ||
		!permissions.has(f.Permission) {
		return errors.New("the filter has an unknown resource type, pattern type, operation or permission")
	}
	return nil
}

// Matches reports whether the filter selects an entry. It compares wildcards and operations as they are written, not
// by what they imply. Only the pattern Match looks at which names an entry covers.
func (f Filter) Matches(a ACL) bool {
	equal := func(wanted *string, text string) bool { return wanted == nil || *wanted == text }
	named := equal(f.Name, a.Name)
	if f.Pattern == Match && f.Name != nil {
		named = a.Covers(*f.Name)
	}
	return named && equal(f.Principal, a.Principal) && equal(f.Host, a.Host) &&
		(f.Resource == AnyResource || f.Resource == a.Resource) &&
		(f.Pattern == AnyPattern || f.Pattern == Match || f.Pattern == a.Pattern) &&
		(f.Operation == AnyOperation || f.Operation == a.Operation) &&
		(f.Permission == AnyPermission || f.Permission == a.Permission)
}
