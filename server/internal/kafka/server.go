// Package kafka answers Kafka's requests, with a file for each family of them.
package kafka

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"skerry/internal/broker"
	"skerry/internal/catalog/settings"
)

// Broker is what the handlers work on.
type Broker struct {
	*broker.State
	// Facts returns Kafka's settings for the rest of the configuration, given the host that a client is told.
	Facts func(host string) settings.Values

	fetchSessions fetchSessions
	answerTurns   answerTurns
	connections   atomic.Uint64
	traffic       trafficMeters
}

// settings returns the configuration file's settings, which a reload replaces.
func (b *Broker) settings() *settings.Broker { return b.Settings() }

// Anonymous is the principal of a client that has not authenticated.
const Anonymous = broker.Anonymous

// Client is who sent a request.
type Client struct {
	broker.Caller
	// BrokerHost and BrokerPort are where it is told to find this broker.
	BrokerHost string
	BrokerPort int32

	// release frees the request's memory, for a handler that is about to wait for long.
	release    func()
	responded  func(kmsg.Response) // counts the errors in a part of an answer
	turn       *semaphore.Weighted // of answerTurns, if the request holds one
	connection uint64              // counts from 1
	// shutdown is set once it may have a share session, and closed when the broker stops.
	shutdown <-chan struct{}

	api kmsg.Key // of the request in hand
}
