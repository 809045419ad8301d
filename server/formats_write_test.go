package server_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"skerry/internal/testkit/formattest"
	"skerry/internal/testkit/s3test"
	"skerry/server"
)

// writeFixture has this version write a fixture into a new folder. The site runs three times, and the
// power is cut under the last two, so what the second stores is in a checkpoint and the third in the journal.
func writeFixture(t *testing.T, dir string) formattest.Fixture {
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatalf("%v: a fixture is never replaced, so give the new one a folder of its own", err)
	}
	s3, upstream := s3test.Start(t), startWith(t, upstreamOptions(t.TempDir()))
	s := &story{
		operator: startWith(t, siteOptions(t.TempDir(), s3, forwardingTo(upstream)+"report_status = true\n")), s3: s3,
		upstream: upstream,
	}
	s.prepare()
	s.stop()

	s.startWithoutCheckpoints("damaged-1")
	s.changeLogs("1")
	s.setUpAccess()
	s.transact()
	s.formGroups()
	s.queue()
	s.awaitUploads()
	s.options.DataDir = s.cutPower().Unpack(t)

	s.startWithoutCheckpoints("damaged-2")
	s.changeLogs("2")
	s.stepClock()
	s.awaitUploads()
	upstream.stop()
	s.send("alarms", record("neither forwarded nor uploaded"))
	before := s.list(wholeSite...)
	formattest.Save(t, dir, formattest.Site, s.cutPower())
	formattest.Save(t, dir, formattest.Bucket, s.objects)
	formattest.Save(t, dir, formattest.Upstream, upstream.snapshot())

	f := formattest.At(dir)
	after := startWith(t, siteOptions(f.Unpack(t, formattest.Site), bucketFrom(t, f, formattest.Bucket), "")).
		list(wholeSite...)
	epochs := regexp.MustCompile(`.*leader epoch.*\n`) // the cut raises that of an async topic
	s.expectEqual("the site after the cut", epochs.ReplaceAllString(after, ""), epochs.ReplaceAllString(before, ""))
	formattest.SaveListing(t, dir, formattest.Site, after)
	formattest.SaveListing(t, dir, formattest.Upstream, startWith(t, upstream.options).list((*listing).topics))
	writeOffice(t, f, dir)
	writeRestored(t, f, dir)
	return f
}

func (o *operator) snapshot() formattest.Files {
	files, err := formattest.Snapshot(o.options.DataDir)
	o.must(err)
	return files
}

// startWithoutCheckpoints damages a topic, and starts the broker on a disk that never finishes a checkpoint. One
// that follows a change to the catalog opens the catalog's copy, and a lease has that wait, by default for 45 s.
func (s *story) startWithoutCheckpoints(damaged string) {
	s.harm("logs/*/*.log", "rots in "+damaged, "truncate")
	s.s3.Inject(nil)
	s.start()
	copies, err := filepath.Glob(filepath.Join(s.options.DataDir, "logs/1/*.copy"))
	s.must(err)
	s.lease, err = os.Open(copies[0])
	s.must(err)
	s.t.Cleanup(func() { s.lease.Close() })
	_, err = unix.FcntlInt(s.lease.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	s.must(err)
}

// awaitUploads leaves the bucket and the upstream with everything, and lets the bucket change no more.
func (s *story) awaitUploads() {
	s.send("alarms", record("forwarded and uploaded"))
	s.awaitForwarding()
	s.awaitUpload("alarms")
	s.s3.Inject(func(r *http.Request) s3test.Fault {
		if r.Method != http.MethodGet {
			return s3test.Unavailable
		}
		return s3test.Pass
	})
}

// cutPower returns the directory as it is, and only then stops the broker.
func (s *story) cutPower() formattest.Files {
	files := s.snapshot()
	s.objects = objectsOf(s.t, s.s3)
	s.must(s.lease.Close())
	s.stop()
	return files
}

func writeOffice(t *testing.T, f formattest.Fixture, dir string) {
	o := startWith(t, officeOptions(t.TempDir(), bucketFrom(t, f, formattest.Bucket)))
	o.followSite()
	formattest.Save(t, dir, formattest.Office, o.snapshot())
	formattest.SaveListing(t, dir, formattest.Office, o.list(wholeOffice...))
}

// writeRestored keeps the directory as of the restore's last request. A restore leaves it so if the disk has no room
// for a checkpoint.
func writeRestored(t *testing.T, f formattest.Fixture, dir string) {
	s3 := bucketFrom(t, f, formattest.Bucket)
	options := siteOptions(t.TempDir(), s3, "")
	var last atomic.Pointer[formattest.Files]
	s3.Inject(func(r *http.Request) s3test.Fault {
		if r.URL.Query().Has("prefix") {
			files, _ := formattest.Snapshot(options.DataDir) // an empty archive fails its check
			last.Store(&files)
		}
		return s3test.Pass
	})
	if _, err := server.Restore(t.Context(), options, nil); err != nil {
		t.Fatal(err)
	}
	s3.Inject(nil)
	files := *last.Load()
	delete(files, "restoring")
	formattest.Save(t, dir, formattest.Restored, files)
	formattest.Save(t, dir, formattest.RestoredBucket, objectsOf(t, s3))
	formattest.SaveListing(t, dir, formattest.Bucket, startWith(t, options).list(wholeSite...))
	formattest.SaveListing(t, dir, formattest.Restored, startWith(t, restoredOptions(t, f)).list(wholeSite...))
}
