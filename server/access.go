package server

import (
	"skerry/internal/acl/authorizer"
	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/internal/quota"
	"skerry/server/internal/api"
)

// openAccess gives the handlers their quotas and, if ACLs are on, their authorizer.
func (b *Broker) openAccess(cfg *config.Config, topics *catalog.Catalog, handlers *api.Broker) (err error) {
	if handlers.Quotas, err = quota.Open(topics, b.log); err != nil {
		return err
	}
	a, err := authorizer.Open(topics, accessIn(cfg), b.log)
	if err != nil {
		return err
	}
	if cfg.Access.On && b.store.Ledger().Catalog {
		a.LockDown(true)
		b.log.Error("only super users are served, because ACLs may have been lost to damage: check them, stop the broker and run `skerry fsck --accept`")
	}
	b.onReport(func(r *health.Report) { r.Access = accessReport(cfg.Access.On, a.Status(), handlers.Quotas.Status()) })
	switch status := a.Status(); {
	case !cfg.Access.On && status.Stored+status.Declared+status.SuperUsers > 0:
		b.log.Warn("there are ACLs or super users, but every client may do everything: set acls = true under [security]",
			"acls", status.Stored+status.Declared, "super_users", status.SuperUsers)
	case cfg.Access.On && status.Stored+status.Declared+status.SuperUsers == 0 && !cfg.Kafka.Access.AllowIfNoACL:
		b.log.Warn(`ACLs are on and there are none, so no client may do anything: set "super.users" under [kafka], or add an [[acl]]`)
	}
	if !cfg.Access.On {
		return nil
	}
	handlers.Authorizer = a
	b.onReload(func(next *config.Config) (func(), error) {
		if !next.Access.On {
			return nil, nil // that takes a restart, and until then clients keep the rights that they have
		}
		return func() { a.Configure(accessIn(next)) }, nil
	}, "acl")
	return nil
}

func accessIn(cfg *config.Config) authorizer.Config {
	return authorizer.Config{Options: cfg.Kafka.Access.Options, Declared: cfg.Access.Declared}
}

func accessReport(on bool, acls authorizer.Status, quotas quota.Status) *health.Access {
	if !on && acls.Stored+acls.Declared == 0 && quotas == (quota.Status{}) {
		return nil
	}
	report := &health.Access{
		ACLsOn: on, StoredACLs: acls.Stored, DeclaredACLs: acls.Declared, LockedDown: acls.LockedDown, Denials: map[string]int64{},
		Quotas:    quotas.Quotas,
		Throttled: map[string]health.Throttled{"produce": health.Throttled(quotas.Produce), "fetch": health.Throttled(quotas.Fetch)},
	}
	for resource, count := range acls.Denials {
		report.Denials[resource.String()] = count
	}
	if d := acls.LastDenial; d != nil {
		report.LastDenial = &health.Denial{
			Time: d.At, Principal: d.Principal, Host: d.Host, API: d.API, Operation: d.Operation.String(), Resource: d.Resource.String(), Name: d.Name,
		}
	}
	return report
}
