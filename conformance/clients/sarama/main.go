// Command sarama plays the scenario of docs/internals/testing.md with IBM's sarama.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

type scenario struct {
	name   string // of both the topic and the group
	start  int64  // the first record's timestamp
	client sarama.Client
	admin  sarama.ClusterAdmin
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: sarama default|newest ADDRESS NAME START_MILLIS")
	}
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	if os.Args[1] == "newest" {
		config.Version = sarama.MaxVersion
		config.Producer.Idempotent, config.Net.MaxOpenRequests = true, 1
	}
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Compression = sarama.CompressionSnappy
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false

	s := scenario{name: os.Args[3], start: must(strconv.ParseInt(os.Args[4], 10, 64))}
	s.client = must(sarama.NewClient([]string{os.Args[2]}, config))
	s.admin = must(sarama.NewClusterAdminFromClient(s.client))

	s.createTopic()
	s.produce(0, 300)
	s.consume("record", 300, func(session sarama.ConsumerGroupSession) {
		session.Commit()
		s.describeGroup()
	})
	s.produce(300, 303)
	s.consume("resumed", 3, func(sarama.ConsumerGroupSession) {})
	s.seekByTime()
	s.describeTopic()
	s.editOffsets()
	check(s.admin.DeleteConsumerGroup(s.name))
	check(s.admin.DeleteTopic(s.name))
	check(s.admin.Close())
}

func (s *scenario) createTopic() {
	brokers, _, err := s.admin.DescribeCluster()
	check(err)
	fmt.Println("brokers:", len(brokers))
	topic := &sarama.TopicDetail{
		NumPartitions: 2, ReplicationFactor: 1,
		ConfigEntries: map[string]*string{"retention.ms": new("86400000")},
	}
	check(s.admin.CreateTopic(s.name, topic, false))
	fmt.Println("exists:", errors.Is(s.admin.CreateTopic(s.name, topic, false), sarama.ErrTopicAlreadyExists))
	check(s.admin.CreatePartitions(s.name, 3, nil, false))
	check(s.admin.IncrementalAlterConfig(sarama.TopicResource, s.name, map[string]sarama.IncrementalAlterConfigsEntry{
		"retention.ms": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("172800000")},
	}, false))
}

func (s *scenario) produce(from, to int) {
	producer := must(sarama.NewSyncProducerFromClient(s.client))
	var messages []*sarama.ProducerMessage
	for i := from; i < to; i++ {
		n := strconv.Itoa(i)
		messages = append(messages, &sarama.ProducerMessage{
			Topic: s.name, Partition: int32(i % 3), Timestamp: time.UnixMilli(s.start + int64(i)),
			Key: sarama.StringEncoder("k" + n), Value: sarama.StringEncoder("v" + n),
			Headers: []sarama.RecordHeader{{Key: []byte("n"), Value: []byte(n)}},
		})
	}
	check(producer.SendMessages(messages))
	for _, m := range messages {
		fmt.Printf("acked %d: %d\n", m.Partition, m.Offset)
	}
	check(producer.Close())
}

// A member reads a number of records in the group, then calls finish and leaves.
type member struct {
	print  func(*sarama.ConsumerMessage)
	left   atomic.Int32
	finish func(sarama.ConsumerGroupSession)
}

func (*member) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*member) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m *member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		m.print(message)
		session.MarkMessage(message, "")
		if m.left.Add(-1) == 0 {
			m.finish(session)
			break // one claim's end ends the session
		}
	}
	return nil
}

func (s *scenario) consume(step string, count int32, finish func(sarama.ConsumerGroupSession)) {
	group := must(sarama.NewConsumerGroupFromClient(s.name, s.client))
	m := &member{finish: finish, print: func(message *sarama.ConsumerMessage) { s.print(step, message) }}
	m.left.Store(count)
	check(group.Consume(context.Background(), []string{s.name}, m))
	check(group.Close())
}

func (s *scenario) print(step string, m *sarama.ConsumerMessage) {
	fmt.Printf("%s %d: %d %s %s +%d %s=%s\n", step, m.Partition, m.Offset, m.Key, m.Value,
		m.Timestamp.UnixMilli()-s.start, m.Headers[0].Key, m.Headers[0].Value)
}

func (s *scenario) describeGroup() {
	group := must(s.admin.DescribeConsumerGroups([]string{s.name}))[0]
	fmt.Println("group:", strings.ToLower(group.State), len(group.Members))
	_, listed := must(s.admin.ListConsumerGroups())[s.name]
	fmt.Println("group listed:", listed)
	s.printOffsets("committed")
}

func (s *scenario) printOffsets(step string) {
	for partition, block := range must(s.admin.ListConsumerGroupOffsets(s.name, nil)).Blocks[s.name] {
		fmt.Printf("%s %d: %d\n", step, partition, block.Offset)
	}
}

func (s *scenario) seekByTime() {
	consumer := must(sarama.NewConsumerFromClient(s.client))
	partition := must(consumer.ConsumePartition(s.name, 0, must(s.client.GetOffset(s.name, 0, s.start+151))))
	s.print("at time", <-partition.Messages())
	check(partition.Close())
	check(consumer.Close())
}

func (s *scenario) describeTopic() {
	fmt.Println("partitions:", len(must(s.admin.DescribeTopics([]string{s.name}))[0].Partitions))
	resources := []*sarama.ConfigResource{{Type: sarama.TopicResource, Name: s.name}}
	for _, entry := range must(s.admin.DescribeConfigs(resources, sarama.DescribeConfigsOptions{}))[0].Configs {
		if entry.Source == sarama.SourceTopic {
			fmt.Printf("config: %s=%s\n", entry.Name, entry.Value)
		}
	}
	check(s.admin.DeleteRecords(s.name, map[int32]int64{0: 10}))
	fmt.Println("trimmed:", must(s.client.GetOffset(s.name, 0, sarama.OffsetOldest)))
	fmt.Println("end:", must(s.client.GetOffset(s.name, 0, sarama.OffsetNewest)))

	node := must(s.client.Leader(s.name, 0)).ID()
	for _, topic := range must(s.admin.DescribeLogDirs([]int32{node}))[node][0].Topics {
		if topic.Topic == s.name {
			fmt.Println("log dir partitions:", len(topic.Partitions))
		}
	}
	election := must(s.admin.ElectLeaders(sarama.PreferredElection, map[string][]int32{s.name: {0}}))
	fmt.Println("election needed:", election[s.name][0].ErrorCode != sarama.ErrElectionNotNeeded)
	fmt.Println("reassignments:", len(must(s.admin.ListPartitionReassignments(s.name, []int32{0}))[s.name]))
}

func (s *scenario) editOffsets() {
	must(s.admin.AlterConsumerGroupOffsets(s.name,
		map[string]map[int32]sarama.OffsetAndMetadata{s.name: {0: {Offset: 20}}}, nil))
	s.printOffsets("reset")
	check(s.admin.DeleteConsumerGroupOffset(s.name, s.name, 0))
	s.printOffsets("kept")
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
