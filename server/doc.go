// Package server runs a Skerry broker inside a Go program, as `skerry serve` does.
// A test can start one of its own:
//
//	broker, err := server.Start(server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off"})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer broker.Close()
//	// Point a Kafka client at broker.Addr().
//
// A long-running program also acts on [Broker.Failed], and may call [Broker.Reload] and [Broker.Alive].
//
// The package only wires the parts together: start.go has the order of start-up and shutdown, and term.go has the
// parts that can be closed and opened again while the ports stay open. The rules are in internal/broker.
package server
