package users

import (
	"context"
	"sync"
)

// presences holds a context for each user that has logged in, which ends when the user is deleted.
type presences struct {
	mu     sync.Mutex
	byName map[string]presence
}

type presence struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// UntilDeleted returns a context that ends when a user is deleted. For a user that does not exist it has ended.
// A new password does not end it, so that programs keep running while their passwords are changed.
func (r *Registry) UntilDeleted(name string) context.Context {
	all := &r.presences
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
		all.byName = map[string]presence{}
	}
	all.byName[name] = presence{ctx, cancel}
	return ctx
}

// endDeleted ends the contexts of the users that have gone between two snapshots.
// A declared user has gone even if it hid a stored one, since that has another password.
func (all *presences) endDeleted(before, after *snapshot) {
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
