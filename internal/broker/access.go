package broker

import (
	"context"
	"slices"

	"skerry/internal/auth/acl"
	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/auth/quota"
	"skerry/internal/auth/sasl"
	"skerry/internal/auth/users"
	"skerry/internal/config"
)

func (s *State) openQuotas() (err error) {
	s.Quotas, err = quota.Open(s.Catalog, s.Log)
	return err
}

func (s *State) openACLs() (err error) {
	if s.ACLs, err = authorizer.Open(s.Catalog, s.node.aclsFor(s.options.Config), s.Log); err != nil {
		return err
	}
	status := s.ACLs.Status()
	acls := status.Stored + status.Declared
	if !s.node.Config.Access.On {
		if acls+status.SuperUsers > 0 {
			s.Log.Warn("there are ACLs or super users, but every client may read and write everything: "+
				"set acls = true under [security]", "acls", acls, "super_users", status.SuperUsers)
		}
		return nil
	}
	if s.Store.Ledger().CatalogInDoubt {
		s.ACLs.LockDown(true)
		s.Log.Error("only super users are served, because ACLs may have been lost to damage: " +
			"check them, stop the broker and run `skerry fsck --accept`")
	}
	if acls+status.SuperUsers == 0 && !s.Settings().Access.AllowIfNoACL {
		s.Log.Warn("ACLs are on and there are none, so no client may do anything: " +
			`set "super.users" under [kafka], or add an [[acl]]`)
	}
	s.Authorizer = s.ACLs
	return nil
}

// aclsFor returns the ACLs that are in effect under a configuration. Turning ACLs off takes a restart, so until then
// clients keep the rights of the last configuration that had ACLs on, in this State and in any later one.
func (n *Node) aclsFor(cfg *config.Config) authorizer.Config {
	if cfg.Access.On {
		n.access = cfg
	}
	return authorizer.Config{Options: n.access.Kafka.Access.Options, Declared: n.access.Access.Declared}
}

func (s *State) openUsers() (err error) {
	if s.Users, err = users.Open(s.Catalog); err != nil {
		return s.node.dir.WrapError(err)
	}
	declare, err := s.Users.Declare(s.options.Config.Users)
	if err != nil {
		return err
	}
	declare()
	s.Verifier = sasl.NewVerifier(s.Users.Lookup)
	if !slices.ContainsFunc(s.node.Config.Listeners, func(l config.Listener) bool { return len(l.SASL) > 0 }) {
		return nil
	}
	// A broker that cannot write still lets its users log in.
	if err := s.Users.KeepSecret(context.Background()); err != nil {
		s.Log.Debug("the salts shown for unknown users will change at the next start", "error", err)
	}
	if len(s.Users.Names()) == 0 {
		s.Log.Warn("a listener needs SASL, and there are no users yet; " +
			"declare one under [[user]], or run `skerry user add` on another listener")
	}
	return nil
}

// IsAdministrator reports whether a subject may alter the cluster.
// With ACLs off, the administrators are the super users, or everybody if there are no super users.
func (s *State) IsAdministrator(who acl.Subject) bool {
	if s.Authorizer != nil {
		return s.Authorizer.Policy().Allows(who, alterCluster, acl.ClusterName)
	}
	superUsers := s.Settings().Access.SuperUsers
	return len(superUsers) == 0 || slices.Contains(superUsers, who.Principal)
}
