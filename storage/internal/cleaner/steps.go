package cleaner

import (
	"context"
	"skerry/storage/internal/writer"
)

// This file lets tests of a whole store run compaction at a moment of their choosing.

// CompactOnce gives a local log one round, if it is due one. The key map holds maxKeys, or its usual number for 0.
func (cl *Cleaner) CompactOnce(ctx context.Context, l *writer.Log, maxKeys int) (ran bool, err error) {
	cl.findingOld.Do(cl.findKeyFiles)
	r, err := cl.plan(l, localWorker, cl.dir.Clock.Now())
	if r == nil {
		return false, err
	}
	r.maxKeys = maxKeys
	return true, r.run(ctx)
}
