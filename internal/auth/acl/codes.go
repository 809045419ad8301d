package acl

import (
	"fmt"
	"slices"
	"strings"
)

// These types have Kafka's codes. Those that begin with Any, and Match, are only for filters.
type (
	// Resource is a type of resource.
	Resource int8
	// Pattern is how an entry's name selects resources.
	Pattern int8
	// Operation is what is done to a resource.
	Operation int8
	// Permission is what an entry says.
	Permission int8
)

// The types of resource. Entries for the last two are kept, though no request here acts on them.
const (
	AnyResource Resource = iota + 1
	Topic
	Group
	Cluster
	TransactionalID
	DelegationToken
	User
)

// The patterns. Match selects every entry that applies to a name.
const (
	AnyPattern Pattern = iota + 1
	Match
	Literal
	Prefixed
)

// The operations.
const (
	AnyOperation Operation = iota + 1
	All
	Read
	Write
	Create
	Delete
	Alter
	Describe
	ClusterAction
	DescribeConfigs
	AlterConfigs
	IdempotentWrite
	CreateTokens
	DescribeTokens
	TwoPhaseCommit
)

// The permissions.
const (
	AnyPermission Permission = iota + 1
	Deny
	Allow
)

// names holds a type's names in the order of their codes, which start at 1.
type names[T ~int8] []string

var (
	resources   = names[Resource]{"any", "topic", "group", "cluster", "transactional-id", "delegation-token", "user"}
	patterns    = names[Pattern]{"any", "match", "literal", "prefixed"}
	permissions = names[Permission]{"any", "deny", "allow"}
	operations  = names[Operation]{
		"any", "all", "read", "write", "create", "delete", "alter", "describe", "cluster-action",
		"describe-configs", "alter-configs", "idempotent-write", "create-tokens", "describe-tokens", "two-phase-commit",
	}
)

func (n names[T]) has(code T) bool { return code >= 1 && int(code) <= len(n) }

func (n names[T]) of(code T) string {
	if !n.has(code) {
		return "unknown"
	}
	return n[code-1]
}

// parse also takes Kafka's spellings, such as DescribeConfigs and DESCRIBE_CONFIGS.
func (n names[T]) parse(text []byte, code *T) error {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	i := slices.IndexFunc(n, func(name string) bool { return strings.EqualFold(bare(name), bare(string(text))) })
	if i < 0 {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(n[1:], ", "))
	}
	*code = T(i + 1)
	return nil
}

func (r Resource) String() string   { return resources.of(r) }
func (p Pattern) String() string    { return patterns.of(p) }
func (o Operation) String() string  { return operations.of(o) }
func (p Permission) String() string { return permissions.of(p) }

// MarshalText gives the name.
func (r Resource) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// MarshalText gives the name.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// MarshalText gives the name.
func (o Operation) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// MarshalText gives the name.
func (p Permission) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a name.
func (r *Resource) UnmarshalText(text []byte) error { return resources.parse(text, r) }

// UnmarshalText reads a name.
func (p *Pattern) UnmarshalText(text []byte) error { return patterns.parse(text, p) }

// UnmarshalText reads a name.
func (o *Operation) UnmarshalText(text []byte) error { return operations.parse(text, o) }

// UnmarshalText reads a name.
func (p *Permission) UnmarshalText(text []byte) error { return permissions.parse(text, p) }

// Operations returns those that mean something for a type of resource. The slice is shared.
func (r Resource) Operations() []Operation { return applicable[r] }

var applicable = map[Resource][]Operation{
	Topic:           {Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs},
	Group:           {Read, Delete, Describe, DescribeConfigs, AlterConfigs},
	Cluster:         {Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite},
	TransactionalID: {Write, Describe, TwoPhaseCommit},
	DelegationToken: {Describe},
	User:            {CreateTokens, DescribeTokens},
}
