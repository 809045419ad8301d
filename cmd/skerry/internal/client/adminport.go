package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"skerry/internal/auth/clientauth"
	"skerry/internal/config"
	"skerry/internal/health"
)

const (
	answerBytesMax = 4 << 20
	reasonBytesMax = 1 << 10
)

// NoLocalBrokerError says that nothing listens at an admin port on this box.
type NoLocalBrokerError struct{ Address, Advice string }

func (e *NoLocalBrokerError) Error() string {
	return fmt.Sprintf("no broker answers at %s; %s, or pass --admin HOST:PORT", e.Address, e.Advice)
}

// adminRefusedError is a TLS or login failure, with a message that says what to do.
type adminRefusedError string

func (e adminRefusedError) Error() string { return string(e) }

// errUnexpectedResponse is for a port that answers HTTP, but not with what was asked for.
var errUnexpectedResponse = errors.New("it does not have what was asked for")

// brokerError is an error message from the broker, unchanged.
type brokerError string

func (e brokerError) Error() string { return string(e) }

// An adminCall is one request to the admin port.
type adminCall struct {
	method, path string
	// read takes the body of a 200. Each call of alive starts the timeout again.
	read func(body io.Reader, alive func()) error
	// missing is the error to return if the broker does not have what was asked for. It is nil for a path that every
	// broker serves.
	missing error
}

// askAdmin decodes the JSON at a path of the admin port.
func (t Target) askAdmin(ctx context.Context, path string, into any, missing error) error {
	return t.callAdmin(ctx, adminCall{
		method: http.MethodGet, path: path, missing: missing,
		read: func(body io.Reader, _ func()) error {
			if json.NewDecoder(io.LimitReader(body, answerBytesMax)).Decode(into) != nil {
				return errUnexpectedResponse
			}
			return nil
		},
	})
}

// callAdmin makes a call, and turns each failure into a message for the user.
func (t Target) callAdmin(ctx context.Context, call adminCall) error {
	p, err := t.adminPort()
	if err != nil {
		return err
	}
	asking, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(t.Timeout, func() { cancel(context.DeadlineExceeded) })
	defer silence.Stop()
	err = t.sendLoggedIn(asking, p, call, func() { silence.Reset(t.Timeout) })
	if err != nil && asking.Err() != nil {
		err = context.Cause(asking)
	}

	_, address := splitScheme(p.address)
	host, _, _ := net.SplitHostPort(address)
	network, isNetwork := errors.AsType[*net.OpError](err)
	_, refused := errors.AsType[adminRefusedError](err)
	_, worded := errors.AsType[brokerError](err)
	switch {
	case err == nil, worded:
		return err
	case refused:
		return fmt.Errorf("cannot use the admin port at %s: %w", address, err)
	case errors.Is(err, syscall.ECONNREFUSED) && config.IsLoopbackHost(host):
		return &NoLocalBrokerError{address, p.adviceIfAbsent()}
	case isTimeout(err):
		return fmt.Errorf("nothing came from %s within %v; "+
			"the broker may be starting, paused or stuck, and its log may say which", address, t.Timeout)
	case isNetwork && network.Op == "dial":
		return fmt.Errorf("no broker answers at %s: %s", address, network.Err.Error())
	case errors.Is(err, errUnexpectedResponse) && call.missing != nil:
		return call.missing
	}
	return cmp.Or(ctx.Err(),
		fmt.Errorf("what listens at %s is not a broker's admin port; use the address under [admin]", address))
}

// sendLoggedIn gives the password only to a port that asks for it. Whether to
// use TLS comes from the address, then the configuration, then the flags.
func (t Target) sendLoggedIn(ctx context.Context, p port, call adminCall, alive func()) error {
	options, err := t.Login.options()
	if err != nil {
		return adminRefusedError(err.Error())
	}
	scheme, address := splitScheme(p.address)
	p.address, options.TLS = address, options.TLS || scheme == "https"
	if scheme == "http" || scheme == "" && p.source != "" && p.cert == "" {
		options, p.cert = options.WithoutTLS(), ""
	}
	anonymous := options
	anonymous.User, anonymous.Mechanism, anonymous.PasswordFile = "", "", ""
	status, err := call.send(ctx, p, anonymous, alive)
	if status == http.StatusUnauthorized && options.User != "" {
		status, err = call.send(ctx, p, options, alive)
	}
	switch {
	case status == http.StatusUnauthorized && options.User == "":
		return adminRefusedError("it needs a login; pass --user")
	case status == http.StatusUnauthorized:
		return adminRefusedError(fmt.Sprintf("it refused user %q; check the password, and login under [admin]",
			options.User))
	case status == http.StatusForbidden && call.method == http.MethodGet:
		return adminRefusedError("it has no login, so it answers only as localhost or 127.0.0.1")
	case status == http.StatusBadRequest:
		return adminRefusedError("it speaks TLS; write https:// before its address, or pass --tls")
	}
	return err
}

func (c adminCall) send(ctx context.Context, p port, options clientauth.Options, alive func()) (status int, err error) {
	credentials, err := load(options, p)
	if err != nil {
		return 0, adminRefusedError(err.Error())
	}
	request, err := http.NewRequestWithContext(ctx, c.method, "http://"+p.address+c.path, http.NoBody)
	if err != nil {
		return 0, err
	}
	if credentials.User != "" {
		request.SetBasicAuth(credentials.User, credentials.Password())
	}
	// Like a Kafka connection, the request goes through no proxy and follows no redirect. The dialer adds any TLS.
	direct := http.Transport{DisableKeepAlives: true, DialContext: credentials.Secure(new(net.Dialer).DialContext)}
	response, err := direct.RoundTrip(request)
	if why := whyRefused(err, credentials); why != "" {
		return 0, adminRefusedError(why)
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	switch status = response.StatusCode; {
	case status == http.StatusOK:
		return status, c.read(response.Body, alive)
	case status != http.StatusNotFound && response.Header.Get("Server") == health.ServerName:
		reason, _ := io.ReadAll(io.LimitReader(response.Body, reasonBytesMax))
		return status, brokerError("the broker answered: " + strings.TrimSpace(string(reason)))
	}
	return status, errUnexpectedResponse
}
