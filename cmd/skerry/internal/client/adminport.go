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

	"skerry/internal/clientauth"
	"skerry/internal/config"
)

// ErrNotThere is for an admin port that answers, but not with what was asked for.
var ErrNotThere = errors.New("it does not have what was asked for")

// An AdminRefusedError is a failure of TLS or of the login, in words that say what to do.
type AdminRefusedError struct{ Address, Why string }

func (e *AdminRefusedError) Error() string {
	return fmt.Sprintf("cannot use the admin port at %s: %s", e.Address, e.Why)
}

// CheckAdminAddress allows http:// or https:// in front, for an admin port that differs in TLS from the listener.
func CheckAdminAddress(address string) error {
	_, address = splitScheme(address)
	return config.CheckAddress(address)
}

func splitScheme(address string) (scheme, rest string) {
	if scheme, rest, _ := strings.Cut(address, "://"); scheme == "http" || scheme == "https" {
		return scheme, strings.TrimSuffix(rest, "/")
	}
	return "", address
}

// AskAdmin decodes the JSON at a path of an admin port. It gives the password only to a port that asks for it.
func (t Target) AskAdmin(ctx context.Context, address, path string, into any) error {
	scheme, address := splitScheme(address)
	options, p, err := t.adminOptions(scheme, address)
	if err != nil {
		return &AdminRefusedError{address, err.Error()}
	}
	anonymous := options
	anonymous.User, anonymous.Mechanism, anonymous.PasswordFile = "", "", ""
	status, err := get(ctx, address, path, anonymous, p, into)
	if status == http.StatusUnauthorized && options.User != "" {
		status, err = get(ctx, address, path, options, p, into)
	}
	switch {
	case status == http.StatusUnauthorized && options.User == "":
		return &AdminRefusedError{address, "it needs a login; pass --user"}
	case status == http.StatusUnauthorized:
		return &AdminRefusedError{address, fmt.Sprintf("it refused user %q; check the password, and login under [admin]", options.User)}
	case status == http.StatusForbidden:
		return &AdminRefusedError{address, "it has no login, so it answers only as localhost or 127.0.0.1"}
	case status == http.StatusBadRequest:
		return &AdminRefusedError{address, "it speaks TLS; write https:// before its address, or pass --tls"}
	}
	return err
}

// adminOptions takes whether to use TLS from the address, then the configuration, then the flags.
func (t Target) adminOptions(scheme, address string) (o clientauth.Options, p port, err error) {
	if o, err = t.Login.options(); err != nil {
		return o, p, err
	}
	if c, err := config.Load(cmp.Or(t.ConfigFile, config.Find()), config.Overrides{}); err == nil && c.Source != "" && c.LocalAdminAddress() == address {
		if p.cert = c.AdminTLS.Cert; p.cert == "" {
			scheme = cmp.Or(scheme, "http")
		}
	}
	if o.TLS = o.TLS || scheme == "https"; scheme == "http" {
		return o.WithoutTLS(), port{}, nil
	}
	return o, p, nil
}

func get(ctx context.Context, address, path string, options clientauth.Options, p port, into any) (status int, err error) {
	credentials, err := load(options, p)
	if err != nil {
		return 0, &AdminRefusedError{address, err.Error()}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, http.NoBody)
	if err != nil {
		return 0, err
	}
	if credentials.User != "" {
		request.SetBasicAuth(credentials.User, credentials.Password())
	}
	// No proxy and no redirect, as for the broker itself. The dialer adds any TLS.
	direct := http.Transport{DisableKeepAlives: true, DialContext: credentials.Secure(new(net.Dialer).DialContext)}
	response, err := direct.RoundTrip(request)
	if why := whyRefused(err, credentials); why != "" {
		return 0, &AdminRefusedError{address, why}
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, maxReportBytes)).Decode(into) != nil {
		return response.StatusCode, ErrNotThere
	}
	return response.StatusCode, nil
}
