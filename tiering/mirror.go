package tiering

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/retry"
	"skerry/storage"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
	"skerry/tiering/internal/writer"
)

const maxFollowInterval = 10 * time.Second

// mirror is the state of a read-only broker, which follows a site's manifests and never writes to the bucket.
type mirror struct {
	site       string
	note       writer.Note
	showTopics func(context.Context, *storage.Log) error
	head       *manifest.Manifest
	shown      int64 // shown is the number of the manifest that clients see.
	// stored is the manifest whose logs the store has. It is nil after a start or a failure.
	stored *manifest.Manifest
}

// openMirror prepares the tier to show a site's logs in its store.
func (t *Tier) openMirror(site string, showTopics func(context.Context, *storage.Log) error) error {
	note, err := writer.ReadNote(t.store)
	if err != nil {
		return err
	}
	if site = cmp.Or(site, note.Site); note.Site != "" && site != note.Site {
		return fmt.Errorf("it holds the group offsets of a read-only broker for the site %s: "+
			"choose another directory for %s", note.Site, site)
	}
	t.last.site = site
	t.mirror = &mirror{site: site, note: note, showTopics: showTopics, head: &manifest.Manifest{}}
	return nil
}

func (t *Tier) runMirror(ctx context.Context) {
	for ctx.Err() == nil {
		_ = t.syncAt(ctx, time.Now()) // The error has been logged.
		_ = retry.Sleep(ctx, min(t.client.uploadInterval(), maxFollowInterval))
	}
}

func (t *Tier) follow(ctx context.Context, now time.Time) error {
	m := t.mirror
	err := t.loadNewest(ctx)
	if err != nil {
		t.reader.Fail(err)
	} else if m.shown != m.head.Number {
		if err = m.show(ctx, t.store); err != nil {
			m.stored = nil
		}
	}
	var reaches time.Time
	if m.shown != 0 {
		reaches = time.UnixMilli(m.head.Reaches)
	}
	t.report(ctx, now, m.shown, reaches, err)
	return err
}

func (t *Tier) loadNewest(ctx context.Context) (err error) {
	m := t.mirror
	if m.site, err = t.client.chooseSite(ctx, m.site); err != nil {
		return err
	}
	t.mu.Lock()
	t.last.site = m.site
	t.mu.Unlock()
	prefix := t.client.settings.PrefixFor(m.site)
	site := bucket.Within(t.client.bucket, prefix)
	numbers, err := manifest.List(ctx, site, m.head.Number)
	if err != nil {
		return err
	}
	if len(numbers) == 0 {
		m.head = &manifest.Manifest{}
		return fmt.Errorf("there is no manifest under the prefix %q; "+
			"`skerry restore --list` shows the sites in the bucket", prefix)
	}
	if newest := slices.Max(numbers); newest != m.head.Number {
		head, err := manifest.Load(ctx, site, newest, m.head)
		if err != nil {
			return err
		}
		m.head, m.shown = head, min(m.shown, newest-1)
		t.reader.SetManifest(prefix, head)
	}
	return nil
}

// show advances all logs together, then the topics, and only then deletes the logs that are gone, so that no topic is
// ever without its logs.
func (m *mirror) show(ctx context.Context, store *storage.Store) error {
	if !m.head.Restorable {
		return nil // The site's first upload is not complete yet.
	}
	if m.note.Site == "" {
		if err := (writer.Note{Site: m.site}).Write(ctx, store); err != nil {
			return err
		}
		m.note.Site = m.site
	}
	changed := m.changedLogs()
	if err := store.Tier().Mirror(ctx, changed); err != nil {
		return err
	}
	if slices.ContainsFunc(changed, func(image storage.LogImage) bool { return image.ID == reader.SiteCatalog }) {
		if err := m.showTopics(ctx, store.Log(reader.SiteCatalog)); err != nil {
			return err
		}
	}
	var gone storage.Change
	for _, l := range store.MirroredLogs() {
		if l.ID() != reader.SiteCatalog && !m.head.HasLog(l.ID()) {
			gone.Delete(l)
		}
	}
	if _, err := store.Apply(&gone); err != nil {
		return err
	}
	m.shown, m.stored = m.head.Number, m.head
	return nil
}

// changedLogs leaves out the site's groups and transactions, as the mirror has its own.
func (m *mirror) changedLogs() (changed []storage.LogImage) {
	stored := cmp.Or(m.stored, &manifest.Manifest{})
	for _, id := range m.head.ChangedLogs(stored) {
		image, found := m.head.Log(id)
		before, _ := stored.Log(id)
		image.Producers, before.Producers = nil, nil
		if !found || reflect.DeepEqual(image, before) {
			continue
		}
		if id == storage.CatalogLog {
			image.ID = reader.SiteCatalog
		} else if image.Internal {
			continue
		}
		changed = append(changed, image)
	}
	return changed
}
