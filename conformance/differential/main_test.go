//go:build conformance

package differential

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/launch"
)

// settings are given to both brokers.
var settings = map[string]string{
	"group.initial.rebalance.delay.ms":         "0",
	"group.consumer.assignment.interval.ms":    "0",
	"group.min.session.timeout.ms":             "500",
	"errors.deadletterqueue.topic.name.prefix": "run",
	"group.share.assignment.interval.ms":       "0",
	"log.cleaner.backoff.ms":                   "500",
	"log.retention.check.interval.ms":          "1000",
}

var skerry, kafka broker

type broker struct {
	addr, loginAddr, dataDir string
	versions                 map[kmsg.Key]versionRange
	// lags is true of Kafka, which answers an administrative change before it takes effect.
	lags bool
	// guarded is true of a broker with SASL and ACLs.
	guarded bool
	// crash kills the broker and starts it again. It is nil for Kafka.
	crash func() error
}

type versionRange struct{ min, max int16 }

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "skerry-differential")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	ours, err := startSkerry(ctx, filepath.Join(dir, "skerry"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ours.Stop()) }()
	theirs, err := startKafka(ctx, filepath.Join(dir, "kafka"))
	if err != nil {
		return err
	}
	defer theirs.Kill()

	skerry = broker{addr: ours.Addr, loginAddr: ours.Addrs[loginListener.Name], dataDir: ours.DataDir}
	skerry.crash = func() error {
		ours.Kill()
		return ours.Restart(ctx)
	}
	kafka = broker{addr: theirs.Addr, loginAddr: theirs.Addrs[loginListener.Name], dataDir: theirs.DataDir, lags: true}
	if err := errors.Join(skerry.prepare(), kafka.prepare()); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("the differential test failed")
	}
	if flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String()+
		flag.Lookup("test.list").Value.String() != "" {
		return nil
	}
	return errors.Join(uncomparedVersions(), staleDifferences())
}

func startSkerry(ctx context.Context, dir string) (*launch.Broker, error) {
	binary, err := launch.BuildSkerry(ctx)
	if err != nil {
		return nil, err
	}
	return launch.Skerry(ctx, launch.SkerryOptions{
		Binary: binary, Dir: dir, Config: launch.KafkaSection(settings), Listeners: []launch.Listener{loginListener},
	})
}

func startKafka(ctx context.Context, dir string) (*launch.Broker, error) {
	return launch.Kafka(ctx,
		launch.KafkaOptions{Dir: dir, Properties: kafkaProperties(), Listeners: []launch.Listener{loginListener}})
}

func kafkaProperties() map[string]string {
	properties := maps.Clone(settings)
	properties["offsets.topic.num.partitions"] = "1"
	properties["transaction.state.log.num.partitions"] = "1"
	// or a heartbeat races with the assignment that it causes
	properties["group.consumer.assignor.offload.enable"] = "false"
	properties["share.coordinator.state.topic.num.partitions"] = "1"
	properties["broker.session.timeout.ms"] = "300000" // or a busy machine has the controller fence its own broker
	properties["log.initial.task.delay.ms"] = "0"
	properties["controller.quorum.append.linger.ms"] = "0" // only makes each change of metadata quicker
	return properties
}

// prepare learns the broker's versions, and waits out what Kafka sets up on first use.
func (b *broker) prepare() error {
	_, err := play(b, nil, func(c *client) {
		b.versions = map[kmsg.Key]versionRange{}
		c.use(kmsg.ApiVersions, 0)
		for _, api := range c.quietly(new(kmsg.ApiVersionsRequest)).(*kmsg.ApiVersionsResponse).ApiKeys {
			b.versions[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
		}
		c.use(kmsg.FindCoordinator, 1)
		c.use(kmsg.OffsetFetch, 2)
		c.use(kmsg.InitProducerID, 0)
		c.use(kmsg.DescribeTransactions, 0)
		c.until("the transaction coordinator is ready", func() bool {
			c.quietly(&kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: "x"})
			described := c.quietly(&kmsg.DescribeTransactionsRequest{
				TransactionalIDs: []string{"x"},
			}).(*kmsg.DescribeTransactionsResponse)
			return described.TransactionStates[0].ErrorCode == kerr.TransactionalIDNotFound.Code
		})
		c.until("the share coordinator is ready", func() bool {
			request := &kmsg.FindCoordinatorRequest{
				CoordinatorType: 2, CoordinatorKeys: []string{"g:AAAAAAAAAAAAAAAAAAAAAQ:0"},
			}
			defer c.use(kmsg.FindCoordinator, 1)
			c.use(kmsg.FindCoordinator, 6)
			return c.quietly(request).(*kmsg.FindCoordinatorResponse).Coordinators[0].ErrorCode == 0
		})
		c.until("the group coordinator and producer ids are ready", func() bool {
			return c.quietly(&kmsg.FindCoordinatorRequest{
				CoordinatorKey: "g",
			}).(*kmsg.FindCoordinatorResponse).ErrorCode == 0 &&
				c.quietly(&kmsg.OffsetFetchRequest{Group: "g"}).(*kmsg.OffsetFetchResponse).ErrorCode == 0 &&
				c.quietly(kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse).ErrorCode == 0
		})
	})
	return err
}

// shared returns the versions of an API that both brokers serve.
func shared(key kmsg.Key) versionRange {
	ours, theirs := skerry.versions[key], kafka.versions[key]
	both := versionRange{max(ours.min, theirs.min), min(ours.max, theirs.max)}
	if key == kmsg.Produce {
		both.min = 3 // the older ones are advertised, but refused
	}
	return both
}

func advertisedKeys() []kmsg.Key { return slices.Sorted(maps.Keys(skerry.versions)) }

func uncomparedVersions() (err error) {
	for _, key := range advertisedKeys() {
		for version := skerry.versions[key].min; version <= skerry.versions[key].max; version++ {
			if !compared[api{key, version}] {
				err = errors.Join(err, fmt.Errorf("%s is advertised, but no scenario compares it", api{key, version}))
			}
		}
	}
	return err
}
