package kafka

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/acl"
	"skerry/internal/catalog"
)

// The rights that requests need. A route names those that its handler asks for.
var (
	readTopic            = acl.Right{Operation: acl.Read, Resource: acl.Topic}
	writeTopic           = acl.Right{Operation: acl.Write, Resource: acl.Topic}
	createTopic          = acl.Right{Operation: acl.Create, Resource: acl.Topic}
	deleteTopic          = acl.Right{Operation: acl.Delete, Resource: acl.Topic}
	alterTopic           = acl.Right{Operation: acl.Alter, Resource: acl.Topic}
	describeTopic        = acl.Right{Operation: acl.Describe, Resource: acl.Topic}
	describeTopicConfigs = acl.Right{Operation: acl.DescribeConfigs, Resource: acl.Topic}
	alterTopicConfigs    = acl.Right{Operation: acl.AlterConfigs, Resource: acl.Topic}

	readGroup            = acl.Right{Operation: acl.Read, Resource: acl.Group}
	deleteGroup          = acl.Right{Operation: acl.Delete, Resource: acl.Group}
	describeGroup        = acl.Right{Operation: acl.Describe, Resource: acl.Group}
	describeGroupConfigs = acl.Right{Operation: acl.DescribeConfigs, Resource: acl.Group}
	alterGroupConfigs    = acl.Right{Operation: acl.AlterConfigs, Resource: acl.Group}

	writeTransaction    = acl.Right{Operation: acl.Write, Resource: acl.TransactionalID}
	describeTransaction = acl.Right{Operation: acl.Describe, Resource: acl.TransactionalID}

	createInCluster        = acl.Right{Operation: acl.Create, Resource: acl.Cluster}
	deleteInCluster        = acl.Right{Operation: acl.Delete, Resource: acl.Cluster}
	alterCluster           = acl.Right{Operation: acl.Alter, Resource: acl.Cluster}
	describeCluster        = acl.Right{Operation: acl.Describe, Resource: acl.Cluster}
	actAsBroker            = acl.Right{Operation: acl.ClusterAction, Resource: acl.Cluster}
	describeClusterConfigs = acl.Right{Operation: acl.DescribeConfigs, Resource: acl.Cluster}
	alterClusterConfigs    = acl.Right{Operation: acl.AlterConfigs, Resource: acl.Cluster}
	writeIdempotently      = acl.Right{Operation: acl.IdempotentWrite, Resource: acl.Cluster}

	// noRight is the rule of an API that any client may use.
	noRight = acl.Right{}
)

const (
	theCluster         = acl.ClusterName
	operationsNotAsked = math.MinInt32
)

func (c *Client) may(right acl.Right, name string) bool { return c.May(right, name) }

func (c *Client) need(right acl.Right, name string) error { return c.Need(right, name) }

// topicFor looks up a topic to which the client needs a right. It also returns the error for a
// partition that the result lacks. Without the right, that is the same whether the topic exists or not.
func (b *Broker) topicFor(c *Client, right acl.Right, name string) (topic *catalog.Topic, missing error) {
	if err := c.need(right, name); err != nil {
		return nil, err
	}
	return b.Catalog.Topic(name), kerr.UnknownTopicOrPartition
}

// topicByIDFor is topicFor by id. As in Kafka, that an id exists is no secret.
func (b *Broker) topicByIDFor(c *Client, right acl.Right, id [16]byte) (topic *catalog.Topic, missing error) {
	if topic = b.Catalog.TopicByID(id); topic == nil {
		return nil, kerr.UnknownTopicID
	}
	if err := c.need(right, topic.Name); err != nil {
		return nil, err
	}
	return topic, kerr.UnknownTopicOrPartition
}

// namedTopicFor is for the APIs that name a topic by its id from some version on.
func (b *Broker) namedTopicFor(c *Client, right acl.Right, name string, id [16]byte, byID bool) (topic *catalog.Topic, missing error) {
	if byID {
		return b.topicByIDFor(c, right, id)
	}
	return b.topicFor(c, right, name)
}

// visibleTopics returns the topics that the client may describe, in order. The slice is shared.
func (b *Broker) visibleTopics(c *Client) []*catalog.Topic {
	if c.Unrestricted() {
		return b.Catalog.Topics()
	}
	return slices.DeleteFunc(slices.Clone(b.Catalog.Topics()), func(t *catalog.Topic) bool { return !c.may(describeTopic, t.Name) })
}

// operations is the bit set of all that the client may do to a resource.
func (c *Client) operations(resource acl.Resource, name string) (set int32) {
	for _, op := range resource.Operations() {
		if c.may(acl.Right{Operation: op, Resource: resource}, name) {
			set |= 1 << op
		}
	}
	return set
}

// clusterOperations is empty for a client that may not describe the cluster.
func (c *Client) clusterOperations() int32 {
	if !c.may(describeCluster, theCluster) {
		return 0
	}
	return c.operations(acl.Cluster, theCluster)
}

// sift returns the items to which the client has a right, and those that are denied it.
func sift[T any](c *Client, right acl.Right, items []T, name func(T) string) (allowed, denied []T) {
	if c.Unrestricted() {
		return items, nil
	}
	for _, item := range items {
		if c.need(right, name(item)) == nil {
			allowed = append(allowed, item)
		} else {
			denied = append(denied, item)
		}
	}
	return allowed, denied
}

func itself(name string) string { return name }
