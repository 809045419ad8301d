package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"skerry/internal/auth/certs"
	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/internal/config"
)

// maxUnsentBytes keeps the kernel from swallowing a part whole. Sending would
// then seem over, and the wait for the reply would look like a stall.
const maxUnsentBytes = 64 << 10

// A link is the http.RoundTripper of a session. It counts requests, holds them to the bandwidth cap, and ends any that
// stop moving. It sets no limit on a request's total time.
type link struct {
	transport *http.Transport
	stall     time.Duration
	uplink    *uplink.Limiter
	counters  *counters

	refused atomic.Bool  // refused means that the last request failed.
	skew    atomic.Int64 // skew is how far the server's clock was ahead, in seconds.
}

func newLink(settings *config.Tiering, limiter *uplink.Limiter, counters *counters) (*link, error) {
	trusted, err := certs.Files{CA: settings.CAFile}.Load()
	if err != nil {
		return nil, fmt.Errorf("tiering.tls_ca: %w", err)
	}
	security := &tls.Config{RootCAs: trusted.CAs, ClientSessionCache: tls.NewLRUClientSessionCache(4)}
	dialer := &net.Dialer{Timeout: settings.StallTimeout, Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			// The option only makes the stall timeout more exact.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
		})
	}}
	return &link{stall: settings.StallTimeout, uplink: limiter, counters: counters, transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           dialer.DialContext,
		TLSClientConfig:       security,
		TLSHandshakeTimeout:   settings.StallTimeout,
		ExpectContinueTimeout: min(settings.StallTimeout/4, 2*time.Second),
		MaxIdleConnsPerHost:   16,
		IdleConnTimeout:       30 * time.Second, // An idle connection is closed before a NAT forgets it.
		DisableCompression:    true,
	}}, nil
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	t := &transfer{link: l, ctx: ctx, cancel: cancel}
	t.watchdog = time.AfterFunc(l.stall, func() { cancel(fmt.Errorf("nothing moved for %v", l.stall)) })
	request = request.Clone(ctx)
	if request.Body != nil {
		request.Body = requestBody{request.Body, t}
		if l.refused.Load() {
			// Ask before sending the body. It would waste the uplink, and the reset that cuts it off would hide the
			// reason for the refusal.
			request.Header.Set("Expect", "100-continue")
		}
	}
	l.counters.Requests[kindOf(request)].Add(1)
	response, err := l.transport.RoundTrip(request)
	t.answered.Store(true)
	t.watchdog.Stop()
	l.refused.Store(err != nil ||
		response.StatusCode >= http.StatusBadRequest && response.StatusCode != http.StatusPreconditionFailed)
	if err != nil {
		defer cancel(nil)
		return nil, t.cause(err)
	}
	response.Body = responseBody{response.Body, t}
	if err := checkResponse(request, response); err != nil {
		response.Body.Close()
		return nil, fmt.Errorf("status %d: %w", response.StatusCode, err)
	}
	if version := response.Header.Get("X-Amz-Version-Id"); version != "" && version != "null" {
		l.counters.sawVersion.Store(true)
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		l.skew.Store(date.Unix() - time.Now().Unix())
	}
	return response, nil
}

func kindOf(request *http.Request) bucket.Op {
	switch query := request.URL.Query(); {
	case request.Method == http.MethodDelete:
		return bucket.OpDelete
	case request.Method == http.MethodPut || request.Method == http.MethodPost:
		return bucket.OpPut
	case query.Has("list-type") || query.Has("uploads") || query.Has("uploadId"):
		return bucket.OpList
	}
	return bucket.OpGet
}

// A transfer is one request and its response. Its watchdog runs only while it waits for the network.
type transfer struct {
	*link
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	answered atomic.Bool
}

// cause prefers the watchdog's reason to the cancellation that it led to.
func (t *transfer) cause(err error) error {
	if cause := context.Cause(t.ctx); cause != nil {
		return cause
	}
	return err
}

type requestBody struct {
	io.ReadCloser
	*transfer
}

func (b requestBody) Read(p []byte) (int, error) {
	if !b.answered.Load() {
		b.watchdog.Stop()
		defer b.watchdog.Reset(b.stall)
	}
	n, err := b.ReadCloser.Read(p[:min(len(p), b.uplink.ChunkBytes())])
	if n > 0 {
		if err := b.uplink.Wait(b.ctx, n); err != nil {
			return 0, err
		}
		b.counters.Sent.Add(int64(n))
	}
	return n, err
}

type responseBody struct {
	io.ReadCloser
	*transfer
}

func (b responseBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.stall)
	n, err := b.ReadCloser.Read(p)
	b.watchdog.Stop()
	b.counters.Received.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.cause(err)
	}
	return n, err
}

func (b responseBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
