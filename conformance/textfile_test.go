//go:build conformance

package conformance

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

// codecs is indexed by the codec's number in a batch's attributes.
var codecs = []struct {
	name  string
	franz kgo.CompressionCodec
}{
	{"none", kgo.NoCompression()},
	{"gzip", kgo.GzipCompression()},
	{"snappy", kgo.SnappyCompression()},
	{"lz4", kgo.Lz4Compression()},
	{"zstd", kgo.ZstdCompression()},
}

// goSources returns about size bytes of the Go toolchain's own source. It
// leaves out the lines that kcat does not send: empty ones, and any near 1 MB.
func goSources(t *testing.T, size int) []byte {
	root := strings.TrimSpace(output(t, launch.Command(t.Context(), "go", "env", "GOROOT")))
	sources := os.DirFS(filepath.Join(root, "src"))
	var text []byte
	for len(text) < size {
		check(t, fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || filepath.Ext(path) != ".go" {
				return err
			}
			file, err := fs.ReadFile(sources, path)
			for line := range bytes.SplitSeq(file, []byte("\n")) {
				if len(line) > 0 && len(line) < 900_000 {
					text = append(append(text, line...), '\n')
				}
				if len(text) >= size {
					return fs.SkipAll
				}
			}
			return err
		}))
	}
	return text
}

func TestTextFileComesBackByteForByte(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	text := goSources(t, sized(4_000_000, 100_000_000))
	file := filepath.Join(t.TempDir(), "sources.txt")
	check(t, os.WriteFile(file, text, 0o600))

	for number, codec := range codecs {
		t.Run("kcat/"+codec.name, func(t *testing.T) {
			topic := "kcat-" + codec.name
			output(t, kcat(t, b, "-P", "-t", topic, "-z", codec.name, "-l", file))
			// Without this, librdkafka pauses for a second whenever its queue fills.
			const roomyQueue = "queued.min.messages=10000000"
			wantText(t, "read directly", output(t, kcat(t, b, "-C", "-t", topic, "-e", "-X", roomyQueue)), text)
			wantText(t, "read in a group", output(t,
				kcat(t, b, "-G", topic, "-X", "auto.offset.reset=earliest", "-e", "-X", roomyQueue, topic)), text)
			wantCodec(t, b, topic, number)
		})
		t.Run("franz-go/"+codec.name, func(t *testing.T) {
			topic := "franz-" + codec.name
			producer := newClient(t, b, kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(codec.franz))
			acks := kgo.AbortingFirstErrPromise(producer)
			ctx := stepContext(t)
			for line := range bytes.Lines(text) {
				producer.Produce(ctx, &kgo.Record{Topic: topic, Value: line}, acks.Promise())
			}
			check(t, acks.Err())
			lines := bytes.Count(text, []byte("\n"))
			wantText(t, "read directly", joinValues(t, newClient(t, b, kgo.ConsumeTopics(topic)), lines), text)
			wantText(t, "read in a group",
				joinValues(t, newClient(t, b, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic)), lines), text)
			wantCodec(t, b, topic, number)
		})
	}
}

func joinValues(t *testing.T, client *kgo.Client, count int) string {
	var text strings.Builder
	for _, r := range poll(t, client, count) {
		text.Write(r.Value)
	}
	return text.String()
}

func wantText(t *testing.T, what, got string, want []byte) {
	t.Helper()
	if got != string(want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		t.Errorf("%s: got %d bytes, want %d; they differ from byte %d", what, len(got), len(want), same)
	}
}

// wantCodec checks that batches are stored as sent. librdkafka quietly sends
// plain ones to a broker whose advertised versions it dislikes.
func wantCodec(t *testing.T, b *launch.Broker, topic string, codec int) {
	t.Helper()
	records := poll(t, newClient(t, b, kgo.ConsumeTopics(topic)), 10000)
	if !slices.ContainsFunc(records, func(r *kgo.Record) bool { return int(r.Attrs.CompressionType()) == codec }) {
		t.Errorf("no batch is stored with codec %s", codecs[codec].name)
	}
}
