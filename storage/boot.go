package storage

import (
	"errors"
	"fmt"
)

// firstCheckpoint publishes this run's boot generation. Nothing is committed before it, so whatever has to
// precede all writes goes here. On a full disk it is tried again until it fits. It does I/O.
func (s *Store) firstCheckpoint(clean bool) error {
	if err := s.upgradeFormat(); err != nil {
		return fmt.Errorf("upgrade %s: %w", identityFile, err)
	}
	if err := s.writeCheckpoint(clean); err != nil {
		return err
	}
	err := s.reserve.Guard(true, s.replaceFlawedFiles)
	s.booted = err == nil
	return err
}

// upgradeFormat keeps earlier releases, which would misread what this one writes, out of the directory.
// They refuse it if either file names a newer format, and each file is replaced atomically.
func (s *Store) upgradeFormat() error {
	for _, name := range s.identity.outdated {
		if err := s.reserve.Guard(true, func() error { return s.identity.publish(s.fs, name) }); err != nil {
			return err
		}
	}
	if len(s.identity.outdated) > 0 {
		s.log.Info("upgraded the data directory; earlier releases can no longer open it", "format", formatVersion)
		s.identity.outdated = nil
	}
	return nil
}

func (s *Store) replaceFlawedFiles() (err error) {
	if name := s.identity.flawed; name != "" {
		err = s.identity.publish(s.fs, name)
	}
	return errors.Join(err, s.journal.Label())
}

// Writable reports whether the store can commit: no write has failed, and this run's first checkpoint is durable.
func (s *Store) Writable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure == nil && !s.space.unborn
}
