package server

import (
	"context"
	"slices"

	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/auth/audit"
	"skerry/internal/auth/quota"
	"skerry/internal/auth/sasl"
	"skerry/internal/auth/users"
	"skerry/internal/config"
)

func (b *Broker) openQuotas() (err error) {
	b.handlers.Quotas, err = quota.Open(b.catalog, b.log)
	return err
}

// openACLs gives the handlers an authorizer only if ACLs are on.
func (b *Broker) openACLs() (err error) {
	if b.acls, err = authorizer.Open(b.catalog, accessIn(b.cfg), b.log); err != nil {
		return err
	}
	status := b.acls.Status()
	acls := status.Stored + status.Declared
	if !b.cfg.Access.On {
		if acls+status.SuperUsers > 0 {
			b.log.Warn("there are ACLs or super users, but every client may read and write everything: set acls = true under [security]",
				"acls", acls, "super_users", status.SuperUsers)
		}
		return nil
	}
	if b.store.Ledger().CatalogInDoubt {
		b.acls.LockDown(true)
		b.log.Error("only super users are served, because ACLs may have been lost to damage: check them, stop the broker and run `skerry fsck --accept`")
	}
	if acls+status.SuperUsers == 0 && !b.cfg.Kafka.Access.AllowIfNoACL {
		b.log.Warn(`ACLs are on and there are none, so no client may do anything: set "super.users" under [kafka], or add an [[acl]]`)
	}
	b.handlers.Authorizer = b.acls
	b.onReload(func(next *config.Config) (func(), error) {
		if !next.Access.On {
			return nil, nil // that takes a restart, and until then clients keep the rights that they have
		}
		return func() { b.acls.Configure(accessIn(next)) }, nil
	}, "acl")
	return nil
}

func accessIn(cfg *config.Config) authorizer.Config {
	return authorizer.Config{Options: cfg.Kafka.Access.Options, Declared: cfg.Access.Declared}
}

// openUsers gives the handlers the users, and the means to log them in.
func (b *Broker) openUsers() error {
	registry, err := users.Open(b.catalog)
	if err != nil {
		return b.dir.Blame(err)
	}
	declare, err := registry.Declare(b.cfg.Users)
	if err != nil {
		return err
	}
	declare()
	b.onReload(func(next *config.Config) (func(), error) { return registry.Declare(next.Users) }, "user")

	b.handlers.Users, b.handlers.Verifier = registry, sasl.NewVerifier(registry.Lookup)
	b.handlers.Logins = audit.NewLogins(b.log, loginMethods(b.cfg))
	if !slices.ContainsFunc(b.cfg.Listeners, func(l config.Listener) bool { return len(l.SASL) > 0 }) {
		return nil
	}
	// A broker that cannot write still lets its users in.
	if err := registry.KeepSecret(context.Background()); err != nil {
		b.log.Debug("the salts shown for unknown users will change at the next start", "error", err)
	}
	if len(registry.Names()) == 0 {
		b.log.Warn("a listener needs SASL, and there are no users yet; declare one under [[user]], or run `skerry user add` on another listener")
	}
	return nil
}

func loginMethods(cfg *config.Config) (methods []string) {
	for _, l := range cfg.Listeners {
		for _, m := range l.SASL {
			methods = append(methods, string(m))
		}
		if l.TLS.Cert != "" {
			methods = append(methods, audit.TLS)
		}
	}
	if len(cfg.AdminLogin) > 0 {
		methods = append(methods, audit.Admin)
	}
	return methods
}
