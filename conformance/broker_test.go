//go:build conformance

package conformance

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"skerry/internal/testkit/launch"
)

var againstKafka = flag.Bool("kafka", false, "run against Apache Kafka, to check the tests' own expectations")

func skipOnKafka(t *testing.T) {
	t.Helper()
	if *againstKafka {
		t.Skip("this test is about Skerry alone")
	}
}

var buildSkerry = sync.OnceValues(func() (string, error) { return launch.BuildSkerry(context.Background()) })

func skerryBinary(t *testing.T) string {
	t.Helper()
	binary, err := buildSkerry()
	check(t, err)
	return binary
}

func skerryCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	binary := skerryBinary(t) // a first build is not a step of the test
	return launch.Command(stepContext(t), binary, args...)
}

// launchSkerry starts a broker that is killed when the test ends. Its directory is a new one by default.
func launchSkerry(t *testing.T, o launch.SkerryOptions) *launch.Broker {
	t.Helper()
	o.Binary = skerryBinary(t)
	if o.Dir == "" {
		o.Dir = t.TempDir()
	}
	b, err := launch.Skerry(t.Context(), o)
	check(t, err)
	t.Cleanup(func() {
		b.Kill()
		if t.Failed() {
			t.Logf("the broker's log:\n%s", lastPart([]byte(b.LogText())))
		}
	})
	return b
}

// launchKafka is launchSkerry for Apache Kafka.
func launchKafka(t *testing.T, o launch.KafkaOptions) *launch.Broker {
	t.Helper()
	o.Dir = t.TempDir()
	b, err := launch.Kafka(t.Context(), o)
	check(t, err)
	t.Cleanup(b.Kill)
	return b
}

// startBroker starts Skerry, or Kafka under -kafka, with settings under their
// Kafka names, each as "name=value". Groups form without a delay by default.
func startBroker(t *testing.T, settings ...string) *launch.Broker {
	t.Helper()
	properties := map[string]string{"group.initial.rebalance.delay.ms": "0"}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		properties[name] = value
	}
	if *againstKafka {
		return launchKafka(t, launch.KafkaOptions{Properties: properties})
	}
	return startSkerry(t, launch.KafkaSection(properties))
}

// startSkerry starts a broker that must shut down cleanly when the test ends.
func startSkerry(t *testing.T, config string, listeners ...launch.Listener) *launch.Broker {
	t.Helper()
	skipOnKafka(t)
	b := launchSkerry(t, launch.SkerryOptions{Config: config, Listeners: listeners})
	t.Cleanup(func() {
		if err := b.Stop(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// startSkerryIn starts a broker with its default settings on a given data directory.
func startSkerryIn(t *testing.T, dataDir string) *launch.Broker {
	t.Helper()
	return launchSkerry(t,
		launch.SkerryOptions{Args: []string{"--data-dir", dataDir}, Config: "[probes]\nenabled = false\n"})
}

func adminPage(t *testing.T, b *launch.Broker, path string) []byte {
	t.Helper()
	response, err := http.Get("http://" + b.AdminAddr + path)
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(t, err)
	return page
}

// awaitLogged waits until the broker has logged a text so many times.
func awaitLogged(t *testing.T, b *launch.Broker, text string, times int) {
	t.Helper()
	eventually(t, func() error {
		if count := strings.Count(b.LogText(), text); count < times {
			return fmt.Errorf("the log has %q %d times, want %d", text, count, times)
		}
		return nil
	})
}
