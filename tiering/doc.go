// Package tiering keeps a store's logs in an S3 bucket. It uploads them, serves reads of records that have left the
// disk, restores a lost box, and mirrors a site for a read-only broker. A Go program gets all of that by starting a
// broker with package server. None of this package's names is stable.
//
// # Terms
//
//	site      one broker's data, under one prefix of the bucket
//	stream    one file of a segment: its batches, its index, or its index of aborted transactions
//	object    an immutable S3 object under objects/, with bytes of one stream or of several
//	extent    a range of a stream, and the place in an object that holds it
//	manifest  a numbered object under manifests/, which lists every log, segment and extent
//	round     one snapshot of the store, and the manifests that bring the bucket up to it
//	fenced    said of a box whose prefix another box has taken, so that it may no longer write
//
// # From a segment to the bucket
//
//  1. A commit makes a record durable in the journal. It can then be uploaded, from the log's tail or from the
//     segment's file. A producer never waits for the bucket.
//  2. In every upload interval, and sooner when the disk waits for an upload to free space, the upload loop
//     (upload.go) has the writer (internal/writer) take a storage.Snapshot of the logs that have changed.
//  3. The writer compares the snapshot with the newest manifest. New bytes of a stream get an object of their own if
//     there is at least 1 MiB of them. Shorter ranges of all streams share one object, to save requests.
//  4. The writer uploads the objects, and then the next manifest with a conditional write. That write is the commit
//     point, and also the lock on the prefix: a box that finds the number taken by another box is fenced.
//  5. The writer confirms the upload to the store. Once local retention wants the space, and a listing shows that the
//     objects are still there, the store deletes its local copy (Tier.evict).
//
// # From the bucket to a consumer
//
//  1. A fetch asks for an offset that has left the disk. The store calls storage.Remote.ReadAt, which [Client.Remote]
//     provides, first for the segment's index and then for its batches.
//  2. The reader (internal/reader) finds the stream's extents in the newest manifest, and asks the cache
//     (internal/cache) for those ranges of objects.
//  3. If the bytes are not in memory, the cache starts ranged requests, and ReadAt returns storage.ErrPending. The
//     fetch waits as it would for new records, and is woken when the bytes arrive.
//  4. The fetch asks again. The store verifies the bytes against its index's checksums, and returns the batches.
//
// # Other work
//
//	restore.go, download.go  claim a site for a new box, and then copy its records back to the disk
//	mirror.go                follows a site's manifests, for a read-only broker
//	scrub.go, faults.go      find what the bucket has lost (internal/audit), and upload it again from the disk
//	unfence.go               takes a prefix back from the box that fenced this one
//
// The formats are in internal/manifest and internal/extent, and the requests in internal/s3, which implements
// the interface of package bucket.
//
// # Lifetimes and locking
//
// A [Client] is opened before the store, which reads through it, and is closed just before the store. [Client.OpenTier]
// attaches the open store and returns a [Tier], which does the background work once it is started. [Tier.Close] ends
// all of that work, and the Client may then open another Tier on the same store. Reads from the bucket fail in between.
//
// The writer and the mirror are not safe for concurrent use, so Tier.siteLock is held across each use, requests
// included. Tier.mu guards only what [Tier.Status] reports, so a status never waits for the network. Reads take neither
// lock, because a published manifest is immutable.
package tiering
