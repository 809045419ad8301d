// Package api is what the packages of Kafka's request handlers share: the Route that declares an API, and the Client
// that a handler serves.
//
// A Route is the only place that states an API's versions, rights and limits. [Serve] makes one from a handler, and the
// methods of its Builder add the limits. [Client.Answer] enforces the limits before it calls the handler. The handler
// checks rights itself, since only it knows which resources a request names, but the Client refuses any right that the
// route does not declare.
//
// A response is normally a kmsg.Response. One that can be as large as the broker's state is a [List], which is kept
// compressed, or is bounded by a [Budget].
//
// A Client belongs to its connection's goroutine. Routes and Meters are shared by all connections.
package api
