package server_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"skerry/internal/testkit/formattest"
	"skerry/server"
)

// inventory gives each path under dir its size, mode and time of last change.
func (o *operator) inventory(dir string) map[string]string {
	found := map[string]string{}
	o.must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			found[path] = fmt.Sprint(info.Size(), info.Mode(), info.ModTime())
		}
		return err
	}))
	return found
}

func TestANewerFormatIsRefusedAndNothingChanges(t *testing.T) {
	for _, c := range []struct {
		name, files, want string
		raise             func([]byte) []byte
	}{
		{"directory", "skerry.json", "the data has format 9", func(b []byte) []byte {
			return bytes.Replace(b, []byte(`"format": `), []byte(`"unheard_of": [], "format": 9`), 1)
		}},
		{"checkpoint", "checkpoints/*", "its format is 99", func(b []byte) []byte { b[3] = 99; return b }},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := newOperator(t, "")
			o.create(topicSpec("events", 1))
			o.expect("produce", o.produce("events", 3), nil)
			o.stop()
			paths, err := filepath.Glob(filepath.Join(o.options.DataDir, c.files))
			o.must(err)
			for _, path := range paths {
				old, err := os.ReadFile(path)
				o.must(err)
				o.must(os.WriteFile(path, c.raise(old), 0o600))
			}

			before := o.inventory(o.options.DataDir)
			o.options.Config = "[[topic]]\nname = 'declared'"
			if _, err := server.Start(o.options); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
			o.expectEqual("the directory", o.inventory(o.options.DataDir), before)
		})
	}
}

func TestANewerBucketIsRefusedAndNothingChanges(t *testing.T) {
	t.Parallel()
	f := formattest.All(t)[0]
	s3 := bucketFrom(t, f, formattest.Bucket)
	objects := objectsOf(t, s3)
	manifests := slices.DeleteFunc(slices.Sorted(maps.Keys(objects)), func(key string) bool {
		return !strings.Contains(key, "/manifests/")
	})
	newest := manifests[len(manifests)-1]
	objects[newest][3] = 99
	putObject(t, bucketClient(t, s3), s3.Bucket, newest, objects[newest])
	writes := s3.Counts().Writes

	const want = "format 99"
	_, err := server.Restore(t.Context(), siteOptions(t.TempDir(), s3, ""), nil)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("a restore got %v, want %q", err, want)
	}
	for _, options := range []server.Options{
		siteOptions(f.Unpack(t, formattest.Site), s3, ""), officeOptions(t.TempDir(), s3),
	} {
		log := new(sharedText)
		options.Logger = slog.New(slog.NewTextHandler(log, nil))
		o := startWith(t, options)
		o.until("the log to name the format", func() bool { return strings.Contains(log.String(), want) })
		o.stop()
	}
	if got := s3.Counts().Writes - writes; got > 0 {
		t.Errorf("%d requests changed the bucket", got)
	}
}
