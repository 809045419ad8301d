package server

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"skerry/internal/config"
)

// reloader holds what Reload needs.
type reloader struct {
	sync.Mutex                // held through a reload
	current    *config.Config // as last put into effect
	prepares   []func(next *config.Config) (apply func(), err error)
	keys       []string // the keys that the prepares take care of
	closed     bool
	// pending is the changed keys that wait for a restart. A report reads it without waiting for a reload.
	pending atomic.Pointer[[]string]
}

// onReload registers a part of the process that can change while it runs. Its prepare
// does all that can fail and changes nothing. Its apply, which may be nil, runs only if
// every prepare has passed. Both run at each reload, since a file that a key names may have changed.
//
// keys are the keys or whole sections that it takes care of, such as
// "admin.login". A change to any other is logged as needing a restart.
func (b *Broker) onReload(prepare func(next *config.Config) (apply func(), err error), keys ...string) {
	b.reload.prepares = append(b.reload.prepares, prepare)
	b.reload.keys = append(b.reload.keys, keys...)
}

// Reload reads the configuration again, with the files that it names, and puts into effect
// whatever can change while the broker runs. Other changes are logged as needing a restart.
//
// If it returns an error, nothing has changed.
func (b *Broker) Reload() error {
	r := &b.reload
	r.Lock()
	defer r.Unlock()
	if r.closed {
		return errors.New("the broker is closed")
	}
	next, err := b.options.origin().Load()
	if err != nil {
		return err
	}
	if err := next.CheckNotEmpty(); err != nil {
		return err
	}
	changed := b.cfg.Changes(next)
	commit, stateErr := b.term.state.PrepareReload(next)
	applies, err := r.prepare(next)
	if err = errors.Join(stateErr, err); err == nil {
		err = commit()
	}
	if err != nil {
		return err
	}
	r.current = next
	for _, apply := range applies {
		apply()
	}
	b.reconfigure(next)
	keys := slices.Concat(r.keys, b.term.state.ReloadableKeys(next), []string{"listener.advertise"})
	pending := slices.DeleteFunc(changed, func(key string) bool { return covers(keys, key) })
	r.pending.Store(&pending)
	if len(pending) > 0 {
		b.log.Warn("some changes need a restart", "keys", strings.Join(pending, ","))
	}
	b.log.Info("configuration reloaded", "file", next.Source)
	return nil
}

// reconfigure applies the changes that need no check.
func (b *Broker) reconfigure(next *config.Config) {
	b.ports.readvertise(next)
	b.term.monitor.Load().Configure(next)
	b.descriptors.connections = b.connectionLimit(next)
	if b.descriptors.connections < next.Kafka.MaxConnections {
		b.log.Warn("the limit on open files holds max.connections down", "connections", b.descriptors.connections)
	}
	b.term.conns.SetLimits(b.descriptors.connections, next.Kafka.ConnectionMaxIdle)
}

func (r *reloader) prepare(next *config.Config) (applies []func(), failures error) {
	for _, prepare := range r.prepares {
		apply, err := prepare(next)
		failures = errors.Join(failures, err)
		if apply != nil {
			applies = append(applies, apply)
		}
	}
	return applies, failures
}

// covers reports whether a key is in the list, or in a section that is.
func covers(keys []string, key string) bool {
	return slices.ContainsFunc(keys, func(ours string) bool {
		return key == ours || strings.HasPrefix(key, ours+".")
	})
}

// close waits for a reload in progress, and refuses later ones.
func (r *reloader) close() {
	r.Lock()
	defer r.Unlock()
	r.closed = true
}
