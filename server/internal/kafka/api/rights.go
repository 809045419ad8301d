package api

import (
	"errors"
	"math"
	"slices"
	"time"

	"skerry/internal/auth/acl"
	"skerry/internal/base/loglimit"
)

// These are the rights that requests need. A route declares the ones that its handler asks for.
var (
	ReadTopic            = acl.Right{Operation: acl.Read, Resource: acl.Topic}
	WriteTopic           = acl.Right{Operation: acl.Write, Resource: acl.Topic}
	CreateTopic          = acl.Right{Operation: acl.Create, Resource: acl.Topic}
	DeleteTopic          = acl.Right{Operation: acl.Delete, Resource: acl.Topic}
	AlterTopic           = acl.Right{Operation: acl.Alter, Resource: acl.Topic}
	DescribeTopic        = acl.Right{Operation: acl.Describe, Resource: acl.Topic}
	DescribeTopicConfigs = acl.Right{Operation: acl.DescribeConfigs, Resource: acl.Topic}
	AlterTopicConfigs    = acl.Right{Operation: acl.AlterConfigs, Resource: acl.Topic}

	ReadGroup            = acl.Right{Operation: acl.Read, Resource: acl.Group}
	DeleteGroup          = acl.Right{Operation: acl.Delete, Resource: acl.Group}
	DescribeGroup        = acl.Right{Operation: acl.Describe, Resource: acl.Group}
	DescribeGroupConfigs = acl.Right{Operation: acl.DescribeConfigs, Resource: acl.Group}
	AlterGroupConfigs    = acl.Right{Operation: acl.AlterConfigs, Resource: acl.Group}

	WriteTransaction    = acl.Right{Operation: acl.Write, Resource: acl.TransactionalID}
	DescribeTransaction = acl.Right{Operation: acl.Describe, Resource: acl.TransactionalID}

	CreateInCluster        = acl.Right{Operation: acl.Create, Resource: acl.Cluster}
	DeleteInCluster        = acl.Right{Operation: acl.Delete, Resource: acl.Cluster}
	AlterCluster           = acl.Right{Operation: acl.Alter, Resource: acl.Cluster}
	DescribeCluster        = acl.Right{Operation: acl.Describe, Resource: acl.Cluster}
	ActAsBroker            = acl.Right{Operation: acl.ClusterAction, Resource: acl.Cluster}
	DescribeClusterConfigs = acl.Right{Operation: acl.DescribeConfigs, Resource: acl.Cluster}
	AlterClusterConfigs    = acl.Right{Operation: acl.AlterConfigs, Resource: acl.Cluster}
	WriteIdempotently      = acl.Right{Operation: acl.IdempotentWrite, Resource: acl.Cluster}

	// NoRight is what an API declares if any client may use it.
	NoRight = acl.Right{}
)

const (
	// TheCluster is the name of the cluster as a resource.
	TheCluster = acl.ClusterName
	// OperationsNotAsked stands for the authorized operations when a request does not ask for them.
	OperationsNotAsked = math.MinInt32
)

var errUndeclaredRight = errors.New("the request's route does not declare the right")

// declares reports whether the current request's route declares a right. An undeclared right is a bug in the handler,
// and is refused even while ACLs are off, so that any test of the handler finds it.
func (c *Client) declares(right acl.Right) bool {
	if slices.Contains(c.route.Rights, right) {
		return true
	}
	if undeclaredLog.Allow() {
		c.state.Log.Error("refusing a request whose handler asks for a right that its route does not declare",
			"api", c.route.Name, "operation", right.Operation, "resource", right.Resource)
	}
	return false
}

var undeclaredLog = loglimit.Limiter{Interval: time.Minute}

// May is [broker.Caller.May] for a right that the route declares.
func (c *Client) May(right acl.Right, name string) bool {
	return c.declares(right) && c.Caller.May(right, name)
}

// MayAny is [broker.Caller.MayAny] for a right that the route declares.
func (c *Client) MayAny(right acl.Right) bool { return c.declares(right) && c.Caller.MayAny(right) }

// Need is [broker.Caller.Need] for a right that the route declares.
func (c *Client) Need(right acl.Right, name string) error {
	if !c.declares(right) {
		return errUndeclaredRight
	}
	return c.Caller.Need(right, name)
}

// NeedCached is [broker.Caller.NeedCached] for a right that the route declares.
func (c *Client) NeedCached(right acl.Right, name string) error {
	if !c.declares(right) {
		return errUndeclaredRight
	}
	return c.Caller.NeedCached(right, name)
}

// NeedToCreate is [broker.Caller.NeedToCreate] for a route that declares both of the rights that allow it.
func (c *Client) NeedToCreate(topic string) error {
	if !c.declares(CreateTopic) || !c.declares(CreateInCluster) {
		return errUndeclaredRight
	}
	return c.Caller.NeedToCreate(topic)
}

// Operations returns the bit set of everything that the client may do to a resource. It only reports, so the route need
// not declare those rights.
func (c *Client) Operations(resource acl.Resource, name string) (set int32) {
	for _, op := range resource.Operations() {
		if c.Caller.May(acl.Right{Operation: op, Resource: resource}, name) {
			set |= 1 << op
		}
	}
	return set
}

// ClusterOperations is Operations for the cluster. It is empty for a client that may not describe the cluster.
func (c *Client) ClusterOperations() int32 {
	if !c.Caller.May(DescribeCluster, TheCluster) {
		return 0
	}
	return c.Operations(acl.Cluster, TheCluster)
}

// SplitByRight returns the items to which the client has a right, and the items to which it does not.
func SplitByRight[T any](c *Client, right acl.Right, items []T, name func(T) string) (allowed, denied []T) {
	if c.Unrestricted() {
		return items, nil
	}
	for _, item := range items {
		if c.Need(right, name(item)) == nil {
			allowed = append(allowed, item)
		} else {
			denied = append(denied, item)
		}
	}
	return allowed, denied
}

// SplitNames is SplitByRight for a list of names.
func SplitNames(c *Client, right acl.Right, names []string) (allowed, denied []string) {
	return SplitByRight(c, right, names, func(name string) string { return name })
}
