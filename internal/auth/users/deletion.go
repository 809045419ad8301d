package users

import (
	"context"
	"sync"
)

// userContexts holds a context for each user that has logged in, which ends when the user is deleted.
type userContexts struct {
	mu     sync.Mutex
	byName map[string]userContext
}

type userContext struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// UntilDeleted returns a context that ends when a user is deleted. For a user that does not exist it has ended.
// A new password does not end it, so that programs keep running while their passwords are changed.
func (r *Registry) UntilDeleted(name string) context.Context {
	all := &r.userContexts
	all.mu.Lock()
	defer all.mu.Unlock()
	if p, ok := all.byName[name]; ok {
		return p.ctx
	}
	ctx, cancel := context.WithCancel(context.Background())
	if len(r.Credentials(name)) == 0 {
		cancel()
		return ctx
	}
	if all.byName == nil {
		all.byName = map[string]userContext{}
	}
	all.byName[name] = userContext{ctx, cancel}
	return ctx
}

// endDeleted ends the contexts of the users that have gone between two snapshots.
// A declared user has gone even if it hid a stored one, since that has another password.
func (all *userContexts) endDeleted(before, after *snapshot) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for name, p := range all.byName {
		_, wasDeclared := before.declared[name]
		_, isDeclared := after.declared[name]
		if len(after.users[name]) == 0 || wasDeclared && !isDeclared {
			p.cancel()
			delete(all.byName, name)
		}
	}
}
