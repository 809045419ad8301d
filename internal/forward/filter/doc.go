// Package filter decides by a header which records are forwarded.
//
// Changing a [Filter] must not send records that were withheld earlier, so a [Partition] remembers which filter each
// range of offsets arrived under. [Matches] and [Withheld] count the signs of a mistaken filter for the status report.
//
// Both counters are safe for concurrent use, but only one goroutine may note the records of a Partition.
// [Partition.Passes] may be called from any goroutine once [Partition.Inherit] has returned.
package filter
