// Package verify checks that the upstream has the records that count as forwarded, and sends again those that it lacks.
//
// [Run] reads each upstream partition back, and matches its records with digests of the local ones by their origin
// headers. It works in rounds, to bound its memory, and allows for the upstream's retention and compaction. [Resend]
// produces the records that were set aside or found missing, outside any transaction.
//
// Both use their own clients, so forwarding goes on meanwhile. They see the forwarder only through [Route] and [State],
// and keep no state between calls.
package verify
