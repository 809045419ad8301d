//go:build conformance

package conformance

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

func kcat(t *testing.T, b *launch.Broker, args ...string) *exec.Cmd {
	return launch.Command(stepContext(t), "kcat",
		append([]string{"-b", b.Addr, "-m", "60", "-X", "fetch.wait.max.ms=100"}, args...)...)
}

func TestKcatListsMetadata(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	createTopic(t, b, "events", 2, nil)
	type (
		node struct {
			ID   int
			Name string
		}
		partition struct {
			Partition, Leader int
			Replicas, ISRs    []node
		}
		topic struct {
			Topic      string
			Partitions []partition
		}
		metadata struct {
			ControllerID int
			Brokers      []node
			Topics       []topic
		}
	)
	var got metadata
	check(t, json.Unmarshal([]byte(output(t, kcat(t, b, "-L", "-J"))), &got))
	self := []node{{ID: 1}}
	wantEqual(t, "metadata", got, metadata{
		ControllerID: 1,
		Brokers:      []node{{1, b.Addr}},
		Topics:       []topic{{"events", []partition{{0, 1, self, self}, {1, 1, self, self}}}},
	})
}

// kcat has no admin calls and cannot set a timestamp, so it gets a shorter
// scenario than the other clients.
func TestKcatCommitsAndSeeksByTime(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	send := func(lines string) {
		cmd := kcat(t, b, "-P", "-t", "created-on-use", "-K:", "-H", "from=kcat", "-X", "enable.idempotence=true")
		cmd.Stdin = strings.NewReader(lines)
		output(t, cmd)
	}
	const format = `%o %k %s %h\n`
	readInGroup := func() string {
		return output(t, kcat(t, b, "-G", "readers", "-X", "auto.offset.reset=earliest", "-e", "-f", format,
			"created-on-use"))
	}
	send("a:1\nb:2\n")
	wantEqual(t, "first read", readInGroup(), "0 a 1 from=kcat\n1 b 2 from=kcat\n")
	send("c:3\n")
	wantEqual(t, "read after the commit", readInGroup(), "2 c 3 from=kcat\n")

	records := poll(t, newClient(t, b, kgo.ConsumeTopics("created-on-use")), 3)
	between := strconv.FormatInt(records[1].Timestamp.UnixMilli()+1, 10)
	wantEqual(t, "read from a time", output(t,
		kcat(t, b, "-C", "-t", "created-on-use", "-o", "s@"+between, "-e", "-f", format)), "2 c 3 from=kcat\n")
	wantEqual(t, "offset of a time", output(t, kcat(t, b, "-Q", "-t", fmt.Sprint("created-on-use:0:", between))),
		"created-on-use [0] offset 2\n")
}
