// Package upstream is forwarding's client of another Kafka cluster.
//
// A [Client] wraps a franz-go client with the section's login and the uplink's bandwidth cap. It finds and creates
// topics, reads their settings and offsets, produces batches, and rewords failures for the operator. A [Reader] reads a
// partition back. A Client is safe for concurrent use, and is meant to be replaced after any failure.
//
// What is learnt about a cluster must outlive a Client, so the caller keeps it: the [Clock], the [FlowControl] and each
// topic's [TimestampLimits]. Of these, only the Clock is safe for concurrent use.
package upstream
