//go:build conformance

package conformance

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Each client shows in its own way that it has exceeded max.poll.interval.ms,
// and differently under each protocol and as a static member.
func TestDescribeNamesAConsumerThatPollsTooSeldom(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, `[kafka]
group.initial.rebalance.delay.ms = 0
group.min.session.timeout.ms = 1000
group.consumer.min.heartbeat.interval.ms = 200
group.consumer.heartbeat.interval.ms = 200`)
	createTopic(t, b, "work", 1, nil)
	produce(t, newClient(t, b), &kgo.Record{Topic: "work", Value: []byte("slow")})

	var groups []string
	consumers := func(client string) []string {
		args := []string{b.Addr, "work"}
		for _, kind := range []string{"classic", "consumer", "classic:static", "consumer:static"} {
			group := client + "-" + strings.ReplaceAll(kind, ":", "-")
			groups, args = append(groups, group), append(args, group+":"+kind)
		}
		return args
	}
	for _, cmd := range []*exec.Cmd{
		javaProgram(t, newestJava, "SlowConsumer", consumers("java")...),
		pythonScript(t, "requirements.txt", "slow_consumer.py", consumers("librdkafka")...),
	} {
		check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // it is killed when the test's context ends
	}

	warning := regexp.MustCompile(
		`(?m)^Warning: consumer \S+ on 127.0.0.1 (probably )?exceeded max.poll.interval.ms \(2s\) \d+ times`)
	for _, group := range groups {
		eventually(t, func() error {
			described, _ := skerryCommand(t, "group", "describe", group, "--broker", b.Addr, "--admin", b.AdminAddr).
				CombinedOutput()
			found := warning.FindSubmatch(described)
			if found == nil || (found[1] == nil) != (group == "java-classic") {
				time.Sleep(500 * time.Millisecond) // each look starts a process
				return fmt.Errorf("%s has no fitting warning:\n%s", group, described)
			}
			return nil
		})
	}
}
