// Package differential sends the same requests to Skerry and to Apache Kafka,
// and compares the responses field by field. Run it with `make conformance`.
//
// A scenario is a function of a client. It is played against each broker on its
// own, once for every version of the APIs that it is about, and what the two
// clients saw must match. Versions that Kafka no longer serves are compared
// with Skerry's answer at the oldest version that it does.
//
// Only ids, ports, paths and times are normalised, and lists whose order means
// nothing are matched by key. Any other mismatch fails, unless
// differences_test.go lists it and docs/reference/compatibility.md gives its reason.
package differential
