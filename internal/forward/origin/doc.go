// Package origin writes and reads the headers that say where a forwarded record came from.
//
// The last four headers of each forwarded record name its site, topic, partition and offset. A record whose timestamp
// had to be replaced has the original in one more header, just before those. The package has no state.
package origin
