// Package position records how far each partition has been forwarded, and decides which of those positions to trust.
//
// A [Position] is a record in a compacted topic of the upstream. A [Table] is one goroutine's copy of that topic.
//
// An offset alone is not enough to resume from. A data directory can be copied or restored, and the same offsets then
// hold different records. So each start of the broker is an [Incarnation] with a random id, and a position names the
// incarnation that wrote the record before it. The [History], which is saved on the box, has for each partition a
// [Lineage] of the incarnations that wrote it. [Furthest] trusts a position only as far as the lineage does. When in
// doubt, records are sent twice and never skipped.
//
// A History is safe for concurrent use, and its mutex guards every Lineage.
package position
