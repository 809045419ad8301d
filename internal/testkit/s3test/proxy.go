package s3test

import (
	"bytes"
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// A Fault is what the proxy does to a request.
type Fault int

const (
	Pass        Fault = iota
	Hang              // it gets no answer until the client gives up
	Unavailable       // 503
	Reset             // the connection closes before the server sees it
	LoseReply         // the server acts on it, and then the connection closes
	CutShort          // the connection closes half way through the reply's body
	Freeze            // half of the reply's body comes, and then nothing
	Corrupt           // a bit flips in the middle of the request's body, or if it has none, the reply's
	Portal            // a web page answers with 200, as on a guest network
)

// Counts is the traffic that has reached a proxy.
type Counts struct {
	Requests, Writes   int64 // a write is any request but GET and HEAD
	Faults             int64
	BytesUp, BytesDown int64 // of bodies
}

// A Proxy listens on loopback in front of an S3 server, and corrupts, fails or delays the requests that it is told to.
type Proxy struct {
	// Endpoint is the proxy's own URL.
	Endpoint string

	server  *httptest.Server
	forward *httputil.ReverseProxy
	closing chan struct{}
	choose  atomic.Pointer[func(*http.Request) Fault]
	delay   atomic.Int64

	requests, writes, faults, up, down atomic.Int64
}

// NewProxy starts a proxy for the server at a URL.
func NewProxy(endpoint string) (*Proxy, error) {
	target, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	p := &Proxy{closing: make(chan struct{}), forward: &httputil.ReverseProxy{
		// The Host header stays as it is, since it is signed.
		Rewrite:    func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true},
		BufferPool: &buffers{},
		ErrorLog:   log.New(io.Discard, "", 0),
	}}
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	p.Endpoint = p.server.URL
	return p, nil
}

// Inject has choose pick the Fault for each later request. choose may block, and may edit the request. With nil, all
// requests pass.
func (p *Proxy) Inject(choose func(*http.Request) Fault) { p.choose.Store(&choose) }

// Delay adds a pause before each request.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Counts returns the traffic so far.
func (p *Proxy) Counts() Counts {
	return Counts{p.requests.Load(), p.writes.Load(), p.faults.Load(), p.up.Load(), p.down.Load()}
}

// Close ends all requests.
func (p *Proxy) Close() {
	close(p.closing)
	p.server.CloseClientConnections()
	p.server.Close()
	p.forward.Transport.(*http.Transport).CloseIdleConnections()
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.requests.Add(1)
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		p.writes.Add(1)
	}
	r.Body = countedBody{r.Body, &p.up}
	w = countedWriter{w, &p.down}
	time.Sleep(time.Duration(p.delay.Load()))
	fault := Pass
	if choose := p.choose.Load(); choose != nil && *choose != nil {
		fault = (*choose)(r)
	}
	if fault == Pass {
		p.forward.ServeHTTP(w, r)
		return
	}
	p.faults.Add(1)
	switch fault {
	case Hang:
		_, _ = io.Copy(io.Discard, r.Body) // until then, net/http does not notice the client leave
		p.hang(r.Context())
	case Unavailable:
		http.Error(w, "<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>",
			http.StatusServiceUnavailable)
	case Reset:
		panic(http.ErrAbortHandler)
	case Portal:
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "<html><body>Accept the terms to go online.</body></html>")
	default:
		p.corrupt(w, r, fault)
	}
}

func (p *Proxy) hang(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-p.closing:
	}
	panic(http.ErrAbortHandler)
}

// corrupt lets the server answer, and damages what passes.
func (p *Proxy) corrupt(w http.ResponseWriter, r *http.Request, fault Fault) {
	if fault == Corrupt && r.ContentLength > 0 {
		body, _ := io.ReadAll(r.Body) // a short one fails at the server
		r.Body = io.NopCloser(bytes.NewReader(flip(body)))
		p.forward.ServeHTTP(w, r)
		return
	}
	reply := httptest.NewRecorder()
	p.forward.ServeHTTP(reply, r.WithContext(context.WithoutCancel(r.Context()))) // even if the client has died
	body := reply.Body.Bytes()
	if fault == LoseReply || len(body) == 0 && fault != Corrupt {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	if fault == Corrupt {
		_, _ = w.Write(flip(body))
		return
	}
	_, _ = w.Write(body[:len(body)/2])
	_ = http.NewResponseController(w).Flush()
	if fault == Freeze {
		p.hang(r.Context())
	}
	panic(http.ErrAbortHandler)
}

func flip(body []byte) []byte {
	if len(body) > 0 {
		body[len(body)/2] ^= 1
	}
	return body
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}

type countedWriter struct {
	http.ResponseWriter
	count *atomic.Int64
}

func (w countedWriter) Write(p []byte) (int, error) {
	w.count.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (w countedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// buffers are larger than the default, so that the proxy is not what a benchmark measures.
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 256<<10)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }
