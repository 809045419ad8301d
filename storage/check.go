package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"skerry/protocol"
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
	s, err := options.openOver(func(options Options) (*Store, error) { return openToCheck(options, repair) })
	if err != nil {
		return nil, err
	}
	earlier := slices.DeleteFunc(slices.Clone(s.damage.ledger.Incidents), func(d Damage) bool {
		return d.Repaired || slices.ContainsFunc(s.damage.found, func(now Damage) bool { return now.File == d.File && now.Time.Equal(d.Time) })
	})
	return &Checker{s, earlier}, nil
}

func openToCheck(options Options, repair bool) (*Store, error) {
	id, err := readIdentities(options.FS)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("it has no %s, so it is not a broker's", identityFile)
	}
	if err != nil {
		return nil, err
	}
	readOnly := errOnlyChecking
	if repair {
		readOnly = nil
	}
	s, err := recoverStore(options, id, readOnly)
	if err != nil {
		return nil, err
	}
	s.damage.collect, s.stop = true, func() {}
	s.startFlusher()
	if repair && s.Err() != nil {
		return nil, s.Close()
	}
	return s, nil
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
	s := c.Store
	s.mu.Lock()
	var segments []*segment
	for _, id := range slices.Sorted(maps.Keys(s.logs)) {
		segments = append(segments, s.logs[id].segments...)
	}
	segments = slices.DeleteFunc(segments, func(seg *segment) bool { return seg.remote || seg.size() == 0 })
	total, done, repair := totalSize(segments), int64(0), s.failure == nil
	s.mu.Unlock()
	for _, seg := range segments {
		found, err := seg.check(ctx, func(bytes int64) { done += bytes; progress(done, total) })
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", seg.name, err)
		}
		if repair && len(found) > 0 {
			err := seg.mend(ctx, false)
			if err == nil {
				continue
			}
			found[0].What += fmt.Sprintf(" It is not repaired: %v.", err)
		}
		left = append(left, found...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !repair {
		return nil, slices.Concat(s.damage.found, left), ctx.Err()
	}
	return s.damage.found, left, ctx.Err()
}

// check says what is wrong with a segment, and with the side files that it may not rebuild. It does I/O.
func (seg *segment) check(ctx context.Context, progress func(bytes int64)) (found []Damage, err error) {
	in, err := seg.inspect()
	if in == nil {
		return nil, err
	}
	defer in.end()
	spare, err := seg.log.store.openRaw(seg.spareName())
	if err != nil {
		return nil, err
	}
	defer spare.close()
	flawed, bad := map[string]bool{}, []OffsetRange(nil)
	err = in.each(ctx, 0, func(st stretch) error {
		defer progress(st.End.Position - st.Start.Position)
		sound, err := in.sound(in.data, st)
		switch {
		case err != nil:
		case !sound:
			var whole bool
			bad, whole, err = in.badOffsets(bad, st)
			flawed[seg.indexName()] = flawed[seg.indexName()] || st.unindexed
			flawed[seg.name] = flawed[seg.name] || !st.unindexed || !whole
		case st.End.Position > spare.size:
		case in.passive:
			sound, err = in.sound(spare, st)
			flawed[seg.spareName()] = flawed[seg.spareName()] || !sound
		default:
			err = in.mendSpare(st)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if flawed[seg.name] {
		what := "The segment is damaged or missing."
		if in.foreign[ownFile] {
			what = "The segment's file has been replaced by another."
		}
		found = append(found, Damage{File: seg.name, Log: seg.log.id, What: what, Lost: bad})
	}
	_, sound, err := in.abortsSound()
	flawed[seg.abortsName()] = !sound
	for _, name := range []string{seg.indexName(), seg.abortsName(), seg.spareName()} {
		if flawed[name] {
			found = append(found, Damage{File: name, Log: seg.log.id, What: "The file is damaged or missing. It can be rebuilt."})
		}
	}
	return found, err
}

// badOffsets adds those of a damaged stretch that the segment cannot give.
func (in *inspection) badOffsets(bad []OffsetRange, st stretch) (_ []OffsetRange, whole bool, err error) {
	source, exact, err := in.best(st, nil)
	if exact || err != nil {
		return bad, false, err
	}
	sparse, whole, err := in.judge(source, st)
	if err != nil {
		return nil, false, err
	}
	next, end := st.Start.Offset, st.Start.Position
	err = in.sifter(source, st, sparse).Each(func(b protocol.Batch, position int64) error {
		if position > end {
			bad = withRange(bad, next, b.BaseOffset())
		}
		next, end = b.LastOffset()+1, position+int64(len(b))
		return nil
	})
	if end < st.End.Position {
		bad = withRange(bad, next, st.End.Offset)
	}
	return bad, whole, err
}
