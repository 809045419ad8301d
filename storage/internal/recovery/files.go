package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/segment"
	"slices"
	"strconv"
	"strings"
)

// noteFlawedFiles reports the damage that has cost nothing.
func (a *attempt) noteFlawedFiles(checkpointed bool) {
	const copied = "The file was damaged or missing. Its second copy is sound."
	// A crash may have come before the identity's copy was first made.
	if name := a.Writer.Identity.Flawed; name == identity.File || name != "" && a.journal.Head().Seq > 0 {
		a.damage.NoteQuietly(damage.Incident{File: name, What: copied, Repaired: true, Kept: a.keepFile(name)})
	}
	for _, name := range a.FlawedCheckpoints() {
		kept := a.keepFile(name)
		if checkpointed {
			a.damage.NoteQuietly(damage.Incident{File: name, What: copied, Repaired: true, Kept: kept})
		}
	}
	if names := a.journal.Wiped(); len(names) > 0 && !a.salvaged {
		const wiped = "The file was missing, cut short, wiped or another directory's. " +
			"It held nothing that is still needed."
		a.damage.NoteQuietly(damage.Incident{File: names[0], What: wiped, Repaired: true})
	}
}

// keep sets damaged bytes aside if it can, and returns where. Recovery must go on in any case.
func (a *attempt) keep(name string, position int64, data []byte) string {
	if !a.Writable() {
		return ""
	}
	kept, err := a.damage.Keep(name, position, data)
	if err != nil {
		a.dir.Logger.Warn("cannot keep a copy of damaged bytes", "file", name, "error", err)
		return ""
	}
	return kept
}

func (a *attempt) keepFile(name string) string {
	data, _ := vfs.ReadFile(a.dir.FS, name) // Whatever part can be read is worth keeping.
	return a.keep(name, 0, data)
}

// setStraysAside moves the segments that no log has after a salvage, as they may hold lost records.
func (a *attempt) setStraysAside() error {
	known := map[string]bool{}
	for _, l := range a.logs.All() {
		for _, seg := range l.Segments {
			known[seg.Name] = true
		}
	}
	for _, d := range a.Writer.Deletions.All() {
		known[segment.DataName(d.Log, d.Base, d.Generation)] = true
		if d.Base == capture.WholeLog {
			known[d.Log.Dir()] = true
		}
	}
	ids, err := a.logDirs()
	for _, id := range ids {
		for _, f := range a.listSegments(id) {
			if !known[f.name] && !known[id.Dir()] {
				err = errors.Join(err, a.damage.MoveAside(f.name, a.Writer.IDs.New()), a.dir.FS.Sync(id.Dir()))
			}
		}
	}
	return err
}

// logDirs lists the logs that have a directory.
func (a *attempt) logDirs() (ids []segment.LogID, err error) {
	if a.Writable() {
		if err := a.dir.FS.Mkdir(segment.LogsDir); err != nil {
			return nil, refusedWriteError{err}
		}
	}
	names, err := a.dir.FS.List(segment.LogsDir)
	for _, name := range names {
		if id, err := strconv.ParseInt(name, 16, 64); err == nil {
			ids = append(ids, segment.LogID(id))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return ids, err
}

type segmentFile struct {
	name             string
	base, generation int64
}

// listSegments returns the files of batches in a log's directory, in order.
func (a *attempt) listSegments(id segment.LogID) (files []segmentFile) {
	names, _ := a.dir.FS.List(id.Dir()) // A log has no directory until it has a file.
	for _, name := range names {
		f := segmentFile{name: path.Join(id.Dir(), name)}
		_, err := fmt.Sscanf(name, "%d.%d", &f.base, &f.generation)
		if err == nil && strings.HasSuffix(name, segment.DataSuffix) {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b segmentFile) int {
		return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(a.generation, b.generation))
	})
	return files
}
