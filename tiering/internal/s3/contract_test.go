package s3

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/membucket"
	"skerry/internal/testkit/s3test"
)

const largeBytes = 2*bucket.PartBytes + 1234

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

var large = sync.OnceValue(func() []byte { return noise(1, largeBytes) })

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v; want %v", got, want)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func wantObject(t *testing.T, b bucket.Bucket, key string, want []byte) {
	t.Helper()
	got, err := b.Get(t.Context(), key)
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s: %d bytes that differ from the %d stored, error %v", key, len(got), len(want), err)
	}
}

func readRange(t *testing.T, b bucket.Bucket, key string, offset, size int64) ([]byte, error) {
	body, err := b.GetRange(t.Context(), key, offset, size)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func connect(t *testing.T, server *s3test.Server) *Bucket {
	t.Helper()
	b := New(server.Config(), nil)
	t.Cleanup(b.Close)
	return b
}

func TestContractInMemory(t *testing.T) {
	t.Parallel()
	testContract(t, membucket.New())
}

func TestContractOnAFakeServer(t *testing.T) {
	t.Parallel()
	testContract(t, connect(t, s3test.Start(t)))
}

// testContract is what every bucket must do. Each case has a prefix of its own.
func testContract(t *testing.T, whole bucket.Bucket) {
	for name, test := range map[string]func(*testing.T, bucket.Bucket){
		"objects": testObjects, "ranges": testRanges, "listing": testListing, "conditional": testConditional,
		"uploads": testUploads,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, bucket.Within(whole, "contract/"+name+"/"))
		})
	}
}

func testObjects(t *testing.T, b bucket.Bucket) {
	_, err := b.Get(t.Context(), "a")
	wantErr(t, err, bucket.ErrNotFound)
	for _, data := range [][]byte{{}, []byte("<html>text</html>"), noise(2, 100_000)} {
		check(t, b.Put(t.Context(), "a", data))
		wantObject(t, b, "a", data)
	}
	for range 2 {
		check(t, b.Delete(t.Context(), "a"))
	}
	_, err = b.Get(t.Context(), "a")
	wantErr(t, err, bucket.ErrNotFound)
}

func testRanges(t *testing.T, b bucket.Bucket) {
	data := noise(3, 1000)
	check(t, b.Put(t.Context(), "a", data))
	for _, r := range [][2]int64{{0, 1}, {0, 1000}, {1, 1}, {999, 1}, {300, 400}, {5, 0}} {
		got, err := readRange(t, b, "a", r[0], r[1])
		check(t, err)
		wantEqual(t, got, data[r[0]:][:r[1]])
	}
	for _, r := range [][2]int64{{0, 1001}, {900, 101}, {1000, 1}} {
		_, err := readRange(t, b, "a", r[0], r[1])
		wantErr(t, err, bucket.ErrRange)
	}
	_, err := readRange(t, b, "b", 0, 1)
	wantErr(t, err, bucket.ErrNotFound)
}

func testListing(t *testing.T, b bucket.Bucket) {
	for _, key := range []string{"m/2", "m/10", "m/1", "m-b/x/y", "top"} {
		check(t, b.Put(t.Context(), key, []byte(key)))
	}
	for query, want := range map[[2]string][]string{
		{"m/", ""}: {"m/1", "m/10", "m/2"}, {"m/", "m/1"}: {"m/10", "m/2"}, {"m/", "m/11"}: {"m/2"}, {"m/", "m/2"}: nil,
		{"m/1", ""}: {"m/1", "m/10"}, {"m-b/", ""}: {"m-b/x/y"}, {"none/", ""}: nil,
	} {
		objects, err := b.List(t.Context(), query[0], query[1])
		check(t, err)
		var keys []string
		for _, o := range objects {
			keys = append(keys, o.Key)
			if o.Size != int64(len(o.Key)) || o.Modified.IsZero() {
				t.Errorf("listed %+v", o)
			}
		}
		wantEqual(t, keys, want)
	}
	folders, err := b.Folders(t.Context(), "")
	check(t, err)
	wantEqual(t, folders, []string{"m", "m-b"})
}

func testConditional(t *testing.T, b bucket.Bucket) {
	check(t, bucket.CheckFencing(t.Context(), b, "probe"))
	_, err := b.Get(t.Context(), "probe")
	wantErr(t, err, bucket.ErrNotFound)
	for round := range 2 {
		key := fmt.Sprint("manifest-", round)
		var rivals sync.WaitGroup
		var winners, winner atomic.Int32
		for rival := range int32(4) {
			rivals.Go(func() {
				if err := b.PutIfAbsent(t.Context(), key, fmt.Append(nil, rival)); err == nil {
					winners.Add(1)
					winner.Store(rival)
				} else if !errors.Is(err, bucket.ErrExists) {
					t.Error(err)
				}
			})
		}
		rivals.Wait()
		wantEqual(t, winners.Load(), 1)
		check(t, b.PutIfAbsent(t.Context(), key, fmt.Append(nil, winner.Load())))
		wantObject(t, b, key, fmt.Append(nil, winner.Load()))
	}
}

func testUploads(t *testing.T, b bucket.Bucket) {
	for _, data := range [][]byte{noise(4, 10), large()} {
		key := fmt.Sprint(len(data))
		check(t, b.Upload(t.Context(), key, bytes.NewReader(data), int64(len(data))))
		wantObject(t, b, key, data)
	}
	wantErr(t, b.Upload(t.Context(), "short", bytes.NewReader([]byte("ab")), 3), io.ErrUnexpectedEOF)
	_, err := b.Get(t.Context(), "short")
	wantErr(t, err, bucket.ErrNotFound)
	unfinished, err := b.Unfinished(t.Context(), "")
	check(t, err)
	wantEqual(t, len(unfinished), 0)
}
