package broker

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"skerry/internal/auth/acl"
	"skerry/internal/config"
	"skerry/tiering"
)

// checkDependencies refuses a change that is only right together with another, which takes a restart.
// The whole reload is refused, since its other changes may rely on that one, as a short retention does on forwarding.
func (s *State) checkDependencies(next *config.Config) (failures error) {
	started, current := s.node.Config, s.declaredConfig()
	startsForwarding := slices.ContainsFunc(next.Forwards, func(f config.Forward) bool {
		return !slices.ContainsFunc(s.forwards, func(old config.Forward) bool { return sendsAlready(old, f) })
	})
	lowersBudget := next.DiskBudget > 0 && (current.DiskBudget == 0 || next.DiskBudget < current.DiskBudget)
	for _, d := range []struct {
		change, needs string
		conflict      bool
	}{
		// Records that were sent under the old name would be sent again under the new one.
		{
			"a [[forward]] with other records, destination or login", "the new site name",
			startsForwarding && !s.keepsSite(next),
		},
		// The disk would be full of records that were meant to be elsewhere.
		{"a lower disk_budget", "the new data_dir", lowersBudget && next.DataDir != started.DataDir},
		{"a lower disk_budget", "the new [tiering]", lowersBudget && next.Tiering != nil && s.Tier == nil},
		// A right that is meant for everyone who has logged in would go to clients that have not.
		{
			"a wider access rule", "the change to a listener that has no login",
			s.widensAccess(next) && closesListener(started, next),
		},
		{"a larger batch size", "the new memory_limit",
			s.checkSizes(next, next.MemoryLimit) == nil && s.checkSizes(next, started.MemoryLimit) != nil},
	} {
		if d.conflict {
			failures = errors.Join(failures, fmt.Errorf(
				"%s depends on %s, which takes a restart; restart the broker to apply both", d.change, d.needs))
		}
	}
	return failures
}

// sendsAlready reports whether a running section sends the same records to the same place as a new one would.
// Another login counts as a change, since the section may have sent nothing for want of the right one.
func sendsAlready(running, next config.Forward) bool {
	next.Name, next.AtLeastOnce = running.Name, running.AtLeastOnce
	next.Linger, next.Priority, next.Compression = running.Linger, running.Priority, running.Compression
	return reflect.DeepEqual(running, next)
}

func (s *State) declaredConfig() *config.Config {
	s.declared.mu.Lock()
	defer s.declared.mu.Unlock()
	return s.declared.cfg
}

// keepsSite reports whether a start with a configuration is sure to give the box the name that it has now.
func (s *State) keepsSite(next *config.Config) bool {
	if next.Site != "" {
		return next.Site == s.Site()
	}
	if next.Tiering != nil {
		// A box without a configured name goes by the one under which it last uploaded.
		if _, uploaded := tiering.LastUpload(s.Store); uploaded || s.Tier != nil && s.node.Config.Site == "" {
			return s.Tier != nil
		}
	}
	return s.Site() == s.Store.ClusterID()
}

// movesBucket reports whether a configuration names another place in a bucket than the one in use, or none.
func (s *State) movesBucket(next *config.Config) bool {
	a, b := s.node.Config.Tiering, next.Tiering
	return a == nil || b == nil || !s.keepsSite(next) ||
		a.Endpoint != b.Endpoint || a.Bucket != b.Bucket || a.Prefix != b.Prefix
}

// closesListener reports whether a listener that is open to anyone would, after a restart, ask for a login or be gone.
func closesListener(started, next *config.Config) bool {
	isOpen := func(l config.Listener) bool { return len(l.SASL) == 0 && l.TLS.CA == "" }
	return slices.ContainsFunc(started.Listeners, func(old config.Listener) bool {
		return isOpen(old) && !slices.ContainsFunc(next.Listeners, func(l config.Listener) bool {
			return isOpen(l) && l.Address == old.Address
		})
	})
}

// widensAccess reports whether a configuration may allow a client without a login more than the ACLs in effect do.
func (s *State) widensAccess(next *config.Config) bool {
	if s.Authorizer == nil || !next.Access.On {
		return false
	}
	before := s.node.access
	if slices.Contains(next.Kafka.Access.SuperUsers, Anonymous) &&
		!slices.Contains(before.Kafka.Access.SuperUsers, Anonymous) {
		return true
	}
	// With this setting, a resource that has no entry is open to all.
	if next.Kafka.Access.AllowIfNoACL && (!before.Kafka.Access.AllowIfNoACL ||
		exceeds(before.Access.Declared, next.Access.Declared, acl.ACL.CoversAll)) {
		return true
	}
	return exceeds(withoutLogin(next, acl.Allow), withoutLogin(before, acl.Allow), acl.ACL.Includes) ||
		exceeds(withoutLogin(before, acl.Deny), withoutLogin(next, acl.Deny), acl.ACL.Includes)
}

// withoutLogin returns the entries with a permission that apply to a client without a login.
func withoutLogin(cfg *config.Config, permission acl.Permission) []acl.ACL {
	return slices.DeleteFunc(slices.Clone(cfg.Access.Declared), func(e acl.ACL) bool {
		return e.Permission != permission || e.Principal != acl.Everyone && e.Principal != Anonymous
	})
}

// exceeds reports whether any of the entries is covered by none of the others.
func exceeds(entries, others []acl.ACL, covers func(other, entry acl.ACL) bool) bool {
	return slices.ContainsFunc(entries, func(e acl.ACL) bool {
		return !slices.ContainsFunc(others, func(other acl.ACL) bool { return covers(other, e) })
	})
}
