//go:build conformance

package conformance

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"skerry/internal/testkit/launch"
)

// A scenario is what every client does, each in a program of its own under
// clients/. The program prints what it sees as lines of "step: value".
type scenario struct {
	broker *launch.Broker
	name   string // of both the topic and the group
	start  int64  // the first record's timestamp
}

// A transcript holds each step's values in the order they were printed.
type transcript map[string][]string

func (tr transcript) add(step string, value any) { tr[step] = append(tr[step], fmt.Sprint(value)) }

// expectedTranscript is what a client sees on Apache Kafka.
func expectedTranscript() transcript {
	want := transcript{
		"brokers": {"1"}, "exists": {"true"}, "partitions": {"3"}, "config": {"retention.ms=172800000"},
		"group": {"stable 1"}, "group listed": {"true"},
		"committed 0": {"100"}, "committed 1": {"100"}, "committed 2": {"100"},
		"at time 0": {"51 k153 v153 +153 n=153"},
		"trimmed":   {"10"}, "end": {"101"},
		"log dir partitions": {"3"}, "election needed": {"false"}, "reassignments": {"0"},
		"reset 0": {"20"}, "reset 1": {"100"}, "reset 2": {"100"},
		"kept 1": {"100"}, "kept 2": {"100"},
	}
	for n := range 303 {
		step := "record"
		if n >= 300 {
			step = "resumed"
		}
		want.add(fmt.Sprint("acked ", n%3), n/3)
		want.add(fmt.Sprint(step, " ", n%3), fmt.Sprintf("%d k%d v%[2]d +%[2]d n=%[2]d", n/3, n))
	}
	return want
}

var clients = []struct {
	name  string
	play  func(*testing.T, scenario) transcript
	lacks []string // the steps for which the client has no call
}{
	{"franz-go", playFranz, nil},
	{"sarama-default", sarama("default"), nil},
	{"sarama-newest", sarama("newest"), nil},
	{"java-4.4", java(newestJava), nil},
	{"java-2.8", java("pom-2.8.2.xml"), nil},
	{"confluent-kafka", python("requirements.txt", "with_confluent.py"), []string{"log dir", "reassignments", "kept"}},
	{"kafka-python-3", python("requirements.txt", "with_kafka_python.py"), nil},
	{
		"kafka-python-2", python("requirements-old.txt", "with_kafka_python.py"),
		[]string{"trimmed", "log dir", "election", "reassignments", "reset", "kept"},
	},
	{"kafkajs", playKafkaJS, []string{"log dir", "election", "kept"}},
}

func TestClients(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for _, client := range clients {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			want := expectedTranscript()
			for _, lacking := range client.lacks {
				maps.DeleteFunc(want, func(step string, _ []string) bool { return strings.HasPrefix(step, lacking) })
			}
			s := scenario{b, client.name, time.Now().Add(-time.Hour).UnixMilli()}
			wantEqual(t, "transcript", client.play(t, s), want)
			wantDeleted(t, b, s.name)
		})
	}
}

// wantDeleted checks that no topic or group has that name.
func wantDeleted(t *testing.T, b *launch.Broker, name string) {
	t.Helper()
	groups, err := newAdmin(t, b).ListGroups(stepContext(t))
	check(t, err)
	topics, err := newAdmin(t, b).ListTopics(stepContext(t))
	check(t, err)
	if slices.Contains(groups.Groups(), name) || topics.Has(name) {
		t.Errorf("%s is still among the groups %v or the topics %v", name, groups.Groups(), topics.Names())
	}
}

func (s scenario) args() []string {
	return []string{s.broker.Addr, s.name, strconv.FormatInt(s.start, 10)}
}

func parseTranscript(text string) transcript {
	tr := transcript{}
	for line := range strings.Lines(text) {
		step, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		tr.add(step, value)
	}
	return tr
}

func clientFile(t *testing.T, path ...string) []byte {
	text, err := os.ReadFile(filepath.Join("clients", filepath.Join(path...)))
	check(t, err)
	return text
}

func sarama(version string) func(*testing.T, scenario) transcript {
	return func(t *testing.T, s scenario) transcript {
		program := filepath.Join(t.TempDir(), "sarama")
		check(t, launch.Run(t.Context(), "clients/sarama", "go", "build", "-o", program))
		return parseTranscript(output(t,
			launch.Command(stepContext(t), program, append([]string{version}, s.args()...)...)))
	}
}

func java(pom string) func(*testing.T, scenario) transcript {
	return func(t *testing.T, s scenario) transcript {
		return parseTranscript(output(t, javaProgram(t, pom, "Scenario", s.args()...)))
	}
}

func python(requirements, script string) func(*testing.T, scenario) transcript {
	return func(t *testing.T, s scenario) transcript {
		return parseTranscript(output(t, pythonScript(t, requirements, script, s.args()...)))
	}
}

func pythonScript(t *testing.T, requirements, script string, args ...string) *exec.Cmd {
	venv, err := launch.Install(t.Context(), "python-clients", clientFile(t, "python", requirements),
		func(dir string) error {
			if err := launch.Run(t.Context(), ".", "python3", "-m", "venv", dir); err != nil {
				return err
			}
			return launch.Run(t.Context(), "clients/python", filepath.Join(dir, "bin", "pip"), "install", "-r",
				requirements)
		})
	check(t, err)
	args = append([]string{"-B", filepath.Join("clients", "python", script)}, args...)
	return launch.Command(stepContext(t), filepath.Join(venv, "bin", "python"), args...)
}

func playKafkaJS(t *testing.T, s scenario) transcript {
	dir, err := launch.Install(t.Context(), "kafkajs", clientFile(t, "node", "package-lock.json"),
		func(dir string) error {
			if err := os.CopyFS(dir, os.DirFS("clients/node")); err != nil {
				return err
			}
			return launch.Run(t.Context(), dir, "npm", "ci", "--omit=dev", "--ignore-scripts", "--no-audit")
		})
	check(t, err)
	cmd := launch.Command(stepContext(t), "node", append([]string{"clients/node/scenario.js"}, s.args()...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(dir, "node_modules"))
	return parseTranscript(output(t, cmd))
}
