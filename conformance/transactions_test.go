//go:build conformance

package conformance

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

func TestClientTransactions(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for _, client := range []struct {
		name   string
		play   func(*testing.T, scenario) transcript
		kip890 bool
	}{
		{"confluent-kafka", python("requirements.txt", "transactions.py"), false},
		{"java-4.4", playJavaTransactions, true},
	} {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			createTopic(t, b, client.name, 1, nil)
			createTopic(t, b, client.name+"-copy", 1, nil)
			producer := newClient(t, b, kgo.DefaultProduceTopic(client.name))
			for n := range 6 {
				produce(t, producer, kgo.StringRecord(fmt.Sprint("v", n)))
			}
			wantEqual(t, "transcript", client.play(t, scenario{broker: b, name: client.name}), transcript{
				"after commit": {"3"}, "after abort": {"3"}, "after retry": {"6"},
				"group": {"consumer uniform 1"}, "fenced": {"true"},
				// The gaps are markers and aborted records.
				"copy": {"0 v0", "1 v1", "2 v2", "8 v3", "9 v4", "10 v5", "14 successor"},
			})
			copies := readCommitted(t, b, client.name+"-copy")
			wantEqual(t, "each transaction raises the epoch", copies[3].ProducerEpoch == copies[0].ProducerEpoch+2,
				client.kip890)
		})
	}
}

func playJavaTransactions(t *testing.T, s scenario) transcript {
	classPath := javaApps(t) // a first download is not a step of the test
	return parseTranscript(output(t, launch.Java(stepContext(t), classPath, "Transactions", s.broker.Addr, s.name)))
}

// transactionTool finds a transaction that holds up a partition, and aborts it.
func transactionTool(t *testing.T, b *launch.Broker) {
	createTopic(t, b, "held", 1, nil)
	plain := newClient(t, b, kgo.DefaultProduceTopic("held"))
	stuck := newClient(t, b, kgo.DefaultProduceTopic("held"), kgo.TransactionalID("stuck"),
		kgo.TransactionTimeout(15*time.Minute))
	produce(t, plain, kgo.StringRecord("before"))
	check(t, stuck.BeginTransaction())
	produce(t, stuck, kgo.StringRecord("never committed"))
	produce(t, plain, kgo.StringRecord("later"))
	id, epoch, err := stuck.ProducerID(stepContext(t))
	check(t, err)

	tool(t, b, "TransactionsCommand", "@ list", fmt.Sprintf(`^stuck 1 %d Ongoing`, id))
	tool(t, b, "TransactionsCommand", "@ describe --transactional-id stuck",
		fmt.Sprintf(`^1 stuck %d %d Ongoing 900000 \d+ \d+ held-0`, id, epoch))
	tool(t, b, "TransactionsCommand", "@ abort --topic held --partition 0 --start-offset 1")
	wantEqual(t, "committed records", sortedValues(readCommitted(t, b, "held")), []string{"before", "later"})
}
