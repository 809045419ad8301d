//go:build conformance

package conformance

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
	"skerry/protocol"
)

// fillOneByOne gives a topic a batch for each value, and returns the values.
func fillOneByOne(t *testing.T, b *launch.Broker, topic string, count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprintf("%s=%04d;%s", topic, i, strings.Repeat(".", 100)))
	}
	cmd := kcat(t, b, "-P", "-t", topic, "-X", "batch.num.messages=1")
	cmd.Stdin = strings.NewReader(strings.Join(values, "\n"))
	output(t, cmd)
	return values
}

// segmentWith returns the segment that holds a text. Reading it leaves it in the page cache, as a backup would.
func segmentWith(t *testing.T, b *launch.Broker, text string) (name string, data []byte) {
	names, err := filepath.Glob(filepath.Join(b.DataDir, "logs", "*", "*.log"))
	check(t, err)
	for _, name := range names {
		data, err := os.ReadFile(name)
		check(t, err)
		if bytes.Contains(data, []byte(text)) {
			return name, data
		}
	}
	t.Fatalf("no segment holds %q", text)
	return "", nil
}

// flipInBatch flips a bit of a segment, at a position in the batch of a value. It leaves the segment in the page cache.
func flipInBatch(t *testing.T, b *launch.Broker, value string, position int) {
	name, data := segmentWith(t, b, value)
	batch := protocol.Batch(data)
	for !bytes.Contains(batch[:batch.Size()], []byte(value)) {
		batch = batch[batch.Size():]
	}
	batch[position] ^= 2
	check(t, os.WriteFile(name, data, 0o600))
}

func TestDamageThatIsCachedOrMisplacedReachesNoClient(t *testing.T) {
	t.Parallel()
	const count, victim, inOffset, inValue = 1000, 488, 6, 100
	b := startSkerry(t, "")
	values := map[string][]string{}
	for _, topic := range []string{"money", "moved", "other", "shifted", "rotten"} {
		newQueue(t, b, topic)
		values[topic] = fillOneByOne(t, b, topic, count)
	}
	check(t, b.Stop())
	flipInBatch(t, b, values["money"][victim], inValue)
	flipInBatch(t, b, values["rotten"][victim], inValue)
	flipInBatch(t, b, values["shifted"][victim], inOffset)
	moved, _ := segmentWith(t, b, values["moved"][0])
	_, other := segmentWith(t, b, values["other"][0])
	check(t, os.WriteFile(moved, other, 0o600))
	check(t, b.Restart(stepContext(t)))
	values["moved"] = nil
	values["money"] = slices.Delete(values["money"], victim, victim+1)
	values["rotten"] = slices.Delete(values["rotten"], victim, victim+1)

	for _, topic := range []string{"money", "moved", "other"} {
		t.Run("kcat reads "+topic, func(t *testing.T) {
			got := strings.Fields(output(t, kcat(t, b, "-C", "-e", "-t", topic)))
			if !slices.Equal(got, values[topic]) {
				t.Errorf("the %d records differ from the %d that are sound", len(got), len(values[topic]))
			}
		})
	}
	for _, topic := range []string{"shifted", "rotten"} {
		t.Run("a queue delivers "+topic, func(t *testing.T) {
			var got []string
			work(t, b, topic, 1, func(_ int, r *kgo.Record) bool {
				got = append(got, string(r.Value))
				return r.Offset < count-1
			})
			if !slices.Equal(got, values[topic]) {
				t.Errorf("the %d jobs differ from the %d that are sound", len(got), len(values[topic]))
			}
		})
	}
	findings, _ := skerryCommand(t, "doctor", "--admin", b.AdminAddr).CombinedOutput() // it fails for what it finds
	text := strings.Join(strings.Fields(string(findings)), " ")
	for _, pattern := range []string{
		`Offsets gone: 488\.`, `replaced by another.*Offsets gone: 0 to 999`, `rotten. has lost 1 record`,
	} {
		wantMatch(t, text, pattern)
	}
}
