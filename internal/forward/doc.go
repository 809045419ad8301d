// Package forward copies local topics to another Kafka cluster, exactly once, over a link that comes and goes.
//
// Each [[forward]] section is a route, with one goroutine. A record takes this way:
//
//	route.go      its partition is a source of the route, and is held against retention
//	history.go    ... and has a lineage, which says what run of the broker wrote each record
//	session.go    the route connects, and book.go reads the upstream's positions
//	topics.go     the upstream topic is found or made, with retention.go's settings
//	resume.go     the route goes on from the furthest position that names a run of this box
//	gather.go     the record is read, if it is committed and passes the filter
//	filters.go    ... and the filter that it arrived under
//	send.go       it is produced, and commit.go adds the new position to its transaction
//	hints.go      ... of which the box keeps a copy
//	refused.go    if the upstream will never take it, it is set aside, and resend.go can try again
//	verify.go     on demand, it is read back, and compare.go matches it with its source
//	losses.go     if the upstream loses it, the position is moved back
//	dropped.go    if it is lost for good, at either end, that is counted
//	orphans.go    if its section goes before it does, it is held for a while
//	deleted.go    once its topic is deleted for good, the position is removed
//
// Two live boxes with one name keep separate positions, and twins.go has them notice each other.
//
// Every failure ends the session. The next one starts from the upstream's
// positions, so no state here has to be right about a commit whose answer was lost.
package forward
