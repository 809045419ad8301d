// Package users keeps who may log in: the users that clients have stored in the catalog, and the users that the
// configuration declares. A declared user hides a stored one of the same name.
//
// Each change builds a new snapshot of all users under the [Registry]'s mutex. Logins read the current snapshot
// without a lock.
package users

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/sasl"
	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/protocol"
)

const (
	maxStored = 10_000
	// secretName is the name of the catalog record that holds the secret. No user can have this name.
	secretName = ""
)

type record struct {
	Credentials []sasl.Credential `json:"credentials,omitempty"`
	Secret      string            `json:"secret,omitempty"`
}

// Registry is safe for concurrent use.
type Registry struct {
	catalog *catalog.Catalog
	table   *catalog.Table[record]
	// secret makes the salts of decoys, which would give themselves away if a restart changed them.
	secret string

	mu       sync.Mutex // orders the writers of current
	stored   map[string]record
	declared map[string][]sasl.Credential
	current  atomic.Pointer[snapshot]

	userContexts userContexts
}

// Open reads the stored users.
func Open(c *catalog.Catalog) (r *Registry, err error) {
	r = &Registry{catalog: c}
	r.table, err = catalog.OpenTable(c, catalog.Schema[record]{
		Kind: catalog.Users, Plural: "users", Limit: maxStored,
		Published: func(all map[string]record) { r.publish(func() { r.stored = all }) },
	})
	if err != nil {
		return nil, err
	}
	kept, _ := r.table.Get(secretName)
	r.secret = cmp.Or(kept.Secret, rand.Text())
	return r, nil
}

// KeepSecret stores the secret for the salts of decoys, unless it is stored already. Only a broker that takes logins
// needs to call it.
func (r *Registry) KeepSecret(ctx context.Context) error {
	return r.catalog.Edit(ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		return r.table.Put(d, secretName, record{Secret: r.secret})
	})[0]
}

func (r *Registry) publish(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	next := newSnapshot(r.stored, r.declared)
	r.userContexts.endDeleted(r.current.Swap(next), next)
}

// Declare reads the passwords of the configuration's users. It returns a function that puts them in place of the users
// that were declared before.
func (r *Registry) Declare(users []config.User) (apply func(), err error) {
	declared := map[string][]sasl.Credential{}
	for _, user := range users {
		if declared[user.Name], err = r.credentialsOf(user); err != nil {
			return nil, fmt.Errorf("user %q: %w", user.Name, err)
		}
	}
	return func() { r.publish(func() { r.declared = declared }) }, nil
}

func (r *Registry) credentialsOf(user config.User) ([]sasl.Credential, error) {
	if user.PasswordFile == "" {
		return user.Credentials, nil
	}
	password, err := sasl.ReadPasswordFile(user.PasswordFile)
	if err != nil {
		return nil, err
	}
	credentials := make([]sasl.Credential, len(sasl.Salted))
	for i, m := range sasl.Salted {
		// A salt that changed at each start would tell this user from a decoy.
		salt := hmac.New(sha256.New, []byte(r.secret))
		fmt.Fprint(salt, "declared ", m, " ", user.Name)
		credentials[i], err = sasl.Derive(m, password, salt.Sum(nil)[:sasl.SaltBytes], sasl.MinIterations)
		if err != nil {
			return nil, err
		}
	}
	return credentials, nil
}

// Names returns every user's name, sorted.
func (r *Registry) Names() []string { return slices.Sorted(maps.Keys(r.current.Load().users)) }

// Credentials returns a user's credentials, or none. The slice is shared: do not change it.
func (r *Registry) Credentials(name string) []sasl.Credential { return r.current.Load().users[name] }

// Lookup is a sasl.Lookup.
func (r *Registry) Lookup(name string, m sasl.Mechanism) (sasl.Credential, bool) {
	s := r.current.Load()
	decoy := sasl.Decoy(s.models[m], []byte(r.secret), name) // It is made for a known user too, to take as long.
	if c, ok := pick(s.users[name], m); ok {
		return c, true
	}
	return decoy, false
}

// A Change sets one credential of a user, or deletes it if Set is nil.
type Change struct {
	User      string
	Mechanism sasl.Mechanism
	Set       *sasl.Credential
}

// Alter makes changes durable, and returns an error for each. Each change must be for a different user.
func (r *Registry) Alter(ctx context.Context, changes []Change) []error {
	return r.catalog.Edit(ctx, catalog.Commit, len(changes), func(d *catalog.Draft, i int) error {
		change := changes[i]
		if _, declared := r.current.Load().declared[change.User]; declared {
			return protocol.Errorf(kerr.PolicyViolation,
				"The user is declared in the broker's configuration file; change it there.")
		}
		before, _ := r.table.Get(change.User)
		after := slices.DeleteFunc(slices.Clone(before.Credentials), func(c sasl.Credential) bool {
			return c.Mechanism == change.Mechanism
		})
		switch {
		case change.Set != nil:
			// PLAIN is checked against the first credential, which should be that of the latest password.
			after = slices.Insert(after, 0, *change.Set)
		case len(after) == len(before.Credentials):
			return protocol.Errorf(kerr.ResourceNotFound, "Attempt to delete a user credential that does not exist")
		case len(after) == 0:
			r.table.Delete(d, change.User)
			return nil
		}
		return r.table.Put(d, change.User, record{Credentials: after})
	})
}
