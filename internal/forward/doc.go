// Package forward copies local topics to another Kafka cluster, exactly once, over a link that comes and goes.
//
// Each [[forward]] section is a route, with one goroutine. A record takes this way:
//
//	route.go      its partition is a source of the route, and is held against retention
//	session.go    the route connects, and learns from the upstream how far it had got
//	topics.go     the upstream topic is found or made
//	gather.go     the record is read, if it is committed and passes the filter
//	send.go       it is produced, in one transaction with the new position
//	positions.go  ... which the next session reads
//	refused.go    if the upstream will never take it, it is set aside instead
//	deleted.go    once its topic is deleted for good, the position is removed
//
// Every failure ends the session. The next one starts from the upstream's
// positions, so no state here has to be right about a commit whose answer was lost.
package forward
