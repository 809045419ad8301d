package admin

import (
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestStoppingWaitsForHandlers(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var finished atomic.Bool
	entered := make(chan struct{})
	stop := serve(&http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		<-r.Context().Done()
		time.Sleep(20 * time.Millisecond) // work that does not heed the end of its request
		finished.Store(true)
	})}, socket)
	client, err := net.Dial("tcp", socket.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Write([]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")); err != nil {
		t.Fatal(err)
	}
	<-entered
	if err := stop(); err != nil || !finished.Load() {
		t.Errorf("stop returned %v, and the handler had finished: %v", err, finished.Load())
	}
}
