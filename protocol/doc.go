// Package protocol reads and writes Kafka's wire format. It does no I/O of its own.
//
// All input is taken to be hostile. Parsers check a length before they spend
// memory on it, and decompression works as a stream within a fixed budget.
//
// # Requests
//
// [ParseRequestHeader] splits a frame. Produce and Fetch are written by hand, so that
// they allocate nothing and their records stay where they are. Every other request is
// franz-go's kmsg: [DecodeCost] bounds its memory, [DecodeRequest] decodes it, and
// [AppendResponse] frames the answer. An [Error] is a refusal with a Kafka code.
//
//	frame.go             headers, bounded decoding and the limits on a request
//	produce_request.go   ProduceParser takes a request a partition at a time
//	produce_response.go  ProduceEncoder writes the response while the request is read
//	fetch_request.go     FetchRequest
//	fetch_response.go    FetchResponse leaves gaps in which the caller sends records
//	errors.go            from a Go error to a code and a message
//
// # Record batches
//
// A [Batch] has one format on the wire, on the disk and in the bucket.
// [Rules.Admit] turns a client's batch into one that may be stored.
//
//	batch.go        the header's fields
//	admit.go        what a topic demands of a produced batch
//	record.go       reading records, which scanner.go does for every codec
//	cursor.go       reading records with pauses between them
//	build.go        the broker's own batches
//	rewrite.go      copies for compaction and recompression
//	transaction.go  the markers that end transactions
//	schedule.go     the headers that delay or expire a record in a queue
package protocol
