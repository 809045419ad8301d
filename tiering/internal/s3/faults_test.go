package s3

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/s3test"
)

func TestFaultsOnAFakeServer(t *testing.T) {
	t.Parallel()
	testFaults(t, s3test.Start)
}

// testFaults is what S3 must survive on every server. Each case has a proxy of its own.
func testFaults(t *testing.T, front func(testing.TB) *s3test.Server) {
	for name, test := range map[string]func(*testing.T, *s3test.Server){
		"once": testEachFaultOnce, "rival": testLostReplyOfALoser, "steps": testLostReplyAtEachStep,
		"resume": testResume, "abandon": testAbandon, "cuts": testReadThroughCuts,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, front(t))
		})
	}
}

// once spoils the next request that matches.
func once(server *s3test.Server, fault s3test.Fault, method string) {
	var done atomic.Bool
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.Method == method && !done.Swap(true) {
			return fault
		}
		return s3test.Pass
	})
}

// stallOnce is once for a fault that lasts for ever. Only the request that meets it has a short deadline:
// its retry must not depend on how busy the server is.
func stallOnce(t *testing.T, server *s3test.Server, b *Bucket, fault s3test.Fault, method string) {
	settings := server.Config()
	relax, err := b.PrepareReload(settings)
	check(t, err)
	settings.StallTimeout = time.Second
	hurry, err := b.PrepareReload(settings)
	check(t, err)
	hurry()
	var done atomic.Bool
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.Method != method || done.Swap(true) {
			return s3test.Pass
		}
		relax()
		return fault
	})
}

func testEachFaultOnce(t *testing.T, server *s3test.Server) {
	data := noise(5, 200_000)
	for i, fault := range []s3test.Fault{
		s3test.Hang, s3test.Unavailable, s3test.Reset, s3test.LoseReply, s3test.Freeze, s3test.Corrupt, s3test.Portal,
	} {
		b := connect(t, server)
		spoil := func(method string) {
			if fault == s3test.Hang || fault == s3test.Freeze {
				stallOnce(t, server, b, fault, method)
			} else {
				once(server, fault, method)
			}
		}
		key, before := "once/"+string(rune('a'+i)), server.Counts().Faults
		spoil(http.MethodPut)
		check(t, b.PutIfAbsent(t.Context(), key, data))
		if fault != s3test.Corrupt { // what is read is the caller's to verify
			spoil(http.MethodGet)
			before++
		}
		wantObject(t, b, key, data)
		wantEqual(t, server.Counts().Faults, before+1)
	}
}

func testLostReplyOfALoser(t *testing.T, server *s3test.Server) {
	b := connect(t, server)
	check(t, b.Put(t.Context(), "rival/1", []byte("theirs")))
	once(server, s3test.LoseReply, http.MethodPut)
	wantErr(t, b.PutIfAbsent(t.Context(), "rival/1", []byte("ours")), bucket.ErrExists)
	wantObject(t, b, "rival/1", []byte("theirs"))
}

func testLostReplyAtEachStep(t *testing.T, server *s3test.Server) {
	b := connect(t, server)
	var writes atomic.Int32
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.Method != http.MethodGet && r.Method != http.MethodHead && writes.Add(1)%2 == 1 {
			return s3test.LoseReply
		}
		return s3test.Pass
	})
	check(t, b.Upload(t.Context(), "steps/1", bytes.NewReader(large()), largeBytes))
	wantEqual(t, server.Counts().Faults, 5) // the start, three parts and the end
	wantObject(t, b, "steps/1", large())
}

// interrupt begins an upload and ends it at its third part.
func interrupt(t *testing.T, server *s3test.Server, b bucket.Bucket, key string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.URL.Query().Get("partNumber") != "3" {
			return s3test.Pass
		}
		cancel()
		return s3test.Reset
	})
	wantErr(t, b.Upload(ctx, key, bytes.NewReader(large()), largeBytes), context.Canceled)
	server.Inject(nil)
}

func testResume(t *testing.T, server *s3test.Server) {
	b := connect(t, server)
	finish := func(b *Bucket, key string, data []byte, mayResend int64) {
		t.Helper()
		before := b.Stats().BytesSent
		check(t, b.Upload(t.Context(), key, bytes.NewReader(data), largeBytes))
		if sent := b.Stats().BytesSent - before; sent > mayResend+4096 {
			t.Errorf("%s: sent %d bytes to finish", key, sent)
		}
		wantObject(t, b, key, data)
	}
	interrupt(t, server, b, "resume/same")
	finish(b, "resume/same", large(), 0)

	// After a restart, and with one part's bytes no longer what was sent.
	interrupt(t, server, b, "resume/restarted")
	changed := bytes.Clone(large())
	changed[bucket.PartBytes]++
	finish(connect(t, server), "resume/restarted", changed, bucket.PartBytes)
}

func testAbandon(t *testing.T, server *s3test.Server) {
	b := connect(t, server)
	interrupt(t, server, b, "abandon/1")
	collector := bucket.Within(connect(t, server), "abandon/")
	unfinished, err := collector.Unfinished(t.Context(), "")
	if err != nil || len(unfinished) != 1 || unfinished[0].Key != "1" {
		t.Fatalf("unfinished: %+v, %v", unfinished, err)
	}
	for range 2 {
		check(t, collector.Abort(t.Context(), unfinished[0]))
	}
	unfinished, err = collector.Unfinished(t.Context(), "")
	check(t, err)
	wantEqual(t, len(unfinished), 0)

	// The uploader finds out, and starts again.
	if err := b.Upload(t.Context(), "abandon/1", bytes.NewReader(large()), largeBytes); !errors.Is(err, errUploadGone) {
		t.Fatalf("resuming an aborted upload: %v", err)
	}
	check(t, b.Upload(t.Context(), "abandon/1", bytes.NewReader(large()), largeBytes))
	wantObject(t, b, "abandon/1", large())
}

func testReadThroughCuts(t *testing.T, server *s3test.Server) {
	b, data := connect(t, server), noise(6, 1<<20)
	check(t, b.Put(t.Context(), "cuts/1", data))
	before := b.Stats().BytesReceived
	server.Inject(func(*http.Request) s3test.Fault {
		if server.Counts().Faults < 2*attempts {
			return s3test.CutShort
		}
		return s3test.Pass
	})
	got, err := readRange(t, b, "cuts/1", 100, 1<<20-200)
	if err != nil || !bytes.Equal(got, data[100:1<<20-100]) {
		t.Fatalf("read %d bytes, error %v", len(got), err)
	}
	wantEqual(t, b.Stats().BytesReceived-before, int64(len(got)))
}
