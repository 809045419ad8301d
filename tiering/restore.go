package tiering

import (
	"context"
	"time"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/writer"
)

// Claim is a site that has been taken from its previous box, ready to be restored.
type Claim struct {
	Site string
	// Origin is for the new data directory.
	Origin storage.Origin
	// Reaches is the time of the state that the restore gets.
	Reaches time.Time

	// UnpublishedBytes belong to a manifest after the newest, which was never published or has been deleted.
	UnpublishedBytes int64

	// Incomplete is set by Restore. It lists the logs that the manifest did not describe in full.
	Incomplete []storage.LogID

	manifest *manifest.Manifest
}

// Claim fences the box that owns a site. With no name, it takes the bucket's only site.
func (c *Client) Claim(ctx context.Context, site string) (*Claim, error) {
	return c.claim(ctx, site, writer.Claim)
}

// ClaimDryRun is like Claim, but writes nothing to the bucket. The store that it restores must never upload.
func (c *Client) ClaimDryRun(ctx context.Context, site string) (*Claim, error) {
	return c.claim(ctx, site, writer.ClaimDryRun)
}

type claimer func(context.Context, writer.Options) (*manifest.Manifest, error)

func (c *Client) claim(ctx context.Context, site string, take claimer) (*Claim, error) {
	site, err := c.chooseSite(ctx, site)
	if err != nil {
		return nil, err
	}
	options := c.writerOptions(site)
	m, err := take(ctx, options)
	if err != nil {
		return nil, err
	}
	c.reader.Load().SetManifest(options.Prefix, m)
	claim := &Claim{Site: site, Origin: storage.Origin{ClusterID: m.ClusterID, Boot: m.Boot}, manifest: m}
	claim.Reaches = time.UnixMilli(m.Reaches)
	// The claim's own manifest has no objects, so any objects from its number on are the old box's.
	later, err := bucket.Within(c.bucket, options.Prefix).
		List(ctx, extent.ObjectsFolder, extent.Object{Manifest: m.Number}.Prefix(0))
	for _, object := range later {
		claim.UnpublishedBytes += object.Size
	}
	return claim, err
}

// Restore gives the site's logs to a new store, which must have the claim's Origin and the Client's Remote. It
// downloads only the broker's internal logs, and reports their bytes to progress.
func (c *Claim) Restore(ctx context.Context, store *storage.Store, progress func(done, total int64)) error {
	note, logs := writer.NoteOf(c.manifest), c.manifest.Logs()
	note.Site = c.Site
	if err := note.Write(ctx, store); err != nil {
		return err
	}
	if err := c.reconstruct(store, logs); err != nil {
		return err
	}
	if err := store.Tier().Adopt(ctx, logs); err != nil {
		return err
	}
	var internal []*storage.Log
	var done, total int64
	for _, image := range logs {
		if image.Internal {
			l := store.Log(image.ID)
			internal, total = append(internal, l), total+l.Size()
		}
	}
	for _, l := range internal {
		if err := l.Download(ctx, func(bytes int64) { done += bytes; progress(done, total) }); err != nil {
			return err
		}
	}
	return nil
}
