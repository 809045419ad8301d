package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"skerry/storage/internal/identity"
	"slices"
)

var errOnlyChecking = errors.New("the store is only being checked")

// Checker is a stopped broker's data directory, opened to be checked or repaired.
// Its Store does no work in the background.
type Checker struct {
	*Store
	// Earlier are the losses that the directory knew of, and that nobody has accepted.
	Earlier []Damage
}

// OpenChecker opens a data directory, and never sets one up. Unless repair is set,
// the directory's data is not written, and recovery happens in memory.
func OpenChecker(options Options, repair bool) (*Checker, error) {
	readOnly := errOnlyChecking
	if repair {
		readOnly = nil
	}
	s, err := openParts(options, readExisting, readOnly)
	if err != nil {
		return nil, err
	}
	if repair && s.Err() != nil {
		return nil, s.Close()
	}
	s.writer.Damage.Collect()
	s.repairer.Offline = true
	found := s.writer.Damage.Found()
	earlier := slices.DeleteFunc(slices.Clone(s.Ledger().Incidents), func(d Damage) bool {
		isNew := slices.ContainsFunc(found, func(f Damage) bool { return f.File == d.File && f.Time.Equal(d.Time) })
		return d.Repaired || isNew
	})
	return &Checker{s, earlier}, nil
}

func readExisting(o Options) (identity.Identity, error) {
	id, err := identity.Read(o.FS)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("it has no %s, so it is not a broker's", identity.File)
	}
	return id, err
}

// Close makes repairs durable.
func (c *Checker) Close() error {
	if err := c.Store.Close(); !errors.Is(err, errOnlyChecking) {
		return err
	}
	return nil
}

// Check reads every local segment and side file. It returns the damage that is dealt with,
// by recovery included, and the damage that is left. A checker that does not write leaves all.
func (c *Checker) Check(ctx context.Context, progress func(done, total int64)) (dealt, left []Damage, err error) {
	writable := c.Err() == nil
	if left, err = c.repairer.Check(ctx, progress); err != nil {
		return nil, nil, err
	}
	found := c.writer.Damage.Found()
	if !writable {
		return nil, slices.Concat(found, left), ctx.Err()
	}
	return found, left, ctx.Err()
}
