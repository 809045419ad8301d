// Package conformance drives the built broker from outside, with the clients
// and tools that people use with Apache Kafka. Its tests need the build tag
// "conformance"; `make conformance` runs them. See docs/internals/testing.md.
package conformance
