package admin

import (
	"net"
	"net/http"
	"sync"
)

// serve serves until stop is called. Unlike the server's Close, stop waits for
// the handlers, which would otherwise read a store that is being closed.
func serve(web *http.Server, socket net.Listener) (stop func() error) {
	var running sync.WaitGroup
	web.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			running.Add(1)
		case http.StateClosed, http.StateHijacked:
			running.Done()
		case http.StateActive, http.StateIdle:
		}
	}
	running.Go(func() { _ = web.Serve(socket) })
	return func() error {
		defer running.Wait()
		return web.Close()
	}
}
