// Package protocol reads and writes Kafka's wire format: request headers,
// bounded decoding of request bodies, the Produce and Fetch hot paths, and
// record batches. It does no I/O of its own.
//
// All input is taken to be hostile. Parsers check a length before they spend
// memory on it, and decompression works as a stream within a fixed budget.
package protocol
