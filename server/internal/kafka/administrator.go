package kafka

import (
	"slices"

	"skerry/internal/auth/acl"
)

// IsAdministrator reports whether a subject may alter the cluster.
// Without ACLs that is the super users, or everybody where there are none.
func (b *Broker) IsAdministrator(who acl.Subject) bool {
	if b.Authorizer != nil {
		return b.Authorizer.Policy().Allows(who, alterCluster, theCluster)
	}
	superUsers := b.settings().Access.SuperUsers
	return len(superUsers) == 0 || slices.Contains(superUsers, who.Principal)
}
