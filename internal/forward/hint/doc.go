// Package hint is the box's local copy of forwarding's positions.
//
// The upstream has the true positions. A [Hint] lets a box that starts without its uplink report its backlog and expire
// what it has sent. It may lag behind the positions but is never ahead, so it also reveals an upstream that has lost
// them. There is a hint for each local topic, upstream topic and broker address.
//
// A hint that no section claims is an orphan. The section may have been removed by mistake, so [Orphans] holds the
// unsent records against retention for a week.
package hint
