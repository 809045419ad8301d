package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"skerry/internal/auth/acl"
	"skerry/internal/auth/audit"
	"skerry/internal/auth/certs"
	"skerry/internal/auth/sasl"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/server/internal/admin"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka"
)

// maxAdminConnections keeps strangers from the descriptors that storage needs. More wait to be accepted.
const maxAdminConnections = 64

// adminGuard stands in front of the admin port's routes.
type adminGuard struct {
	routes http.Handler
	broker *kafka.Broker
	// actions says which routes change the broker.
	actions map[string]admin.Action
	// users may log in. If there are none, the port is on loopback and has no login.
	users atomic.Pointer[[]string]
}

// guardAdmin puts the login or the Host check in front of a server's routes, and returns the socket to serve.
func (b *Broker) guardAdmin(web *http.Server) (net.Listener, error) {
	guard := &adminGuard{routes: web.Handler, broker: &b.handlers, actions: b.actions()}
	guard.users.Store(&b.cfg.AdminLogin)
	web.Handler, web.ReadTimeout = guard, conn.LoginLimit
	exposed := !isLoopback(b.ports.admin)
	prepare := func(next *config.Config) (func(), error) {
		if exposed && len(next.AdminLogin) == 0 {
			return nil, fmt.Errorf("the admin port is open to the network at %s, so it needs [admin] login", b.AdminAddr())
		}
		return func() { guard.users.Store(&next.AdminLogin) }, nil
	}
	if _, err := prepare(b.cfg); err != nil {
		return nil, err
	}
	b.onReload(prepare, "admin.login")

	socket := netutil.LimitListener(b.ports.admin, maxAdminConnections)
	secured, err := b.openTLS(b.cfg.AdminTLS, func(next *config.Config) certs.Files { return next.AdminTLS })
	switch {
	case err != nil:
		return nil, fmt.Errorf("the admin port: %w", err)
	case secured != nil:
		return tls.NewListener(socket, secured.Config()), nil
	case exposed:
		b.log.Warn("the admin port takes passwords from the network without TLS; set tls_cert under [admin]", "admin", b.cfg.AdminAddress)
	}
	return socket, nil
}

func (g *adminGuard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Server", health.ServerName)
	users := *g.users.Load()
	switch {
	case len(users) == 0 && !config.IsLoopbackHost((&url.URL{Host: r.Host}).Hostname()):
		// Any web page can point a name of its own at 127.0.0.1, and then read the answers.
		http.Error(w, "without a login, the admin port answers only as localhost; set login under [admin]", http.StatusForbidden)
	case g.actions[r.URL.Path].Changes:
		g.serveChange(w, r, users)
	case len(users) == 0:
		g.routes.ServeHTTP(w, r)
	case r.URL.Path == "/healthz", r.URL.Path == "/readyz":
		w.Header().Set("Connection", "close") // or idle strangers would hold every connection that the port has
		g.routes.ServeHTTP(w, r)
	case g.logIn(r, users):
		g.serveUser(w, r)
	default:
		askForLogin(w, "log in as one of the users under [admin] login")
	}
}

// serveChange lets only an administrator change the broker, as Kafka's port does.
func (g *adminGuard) serveChange(w http.ResponseWriter, r *http.Request, users []string) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	who := acl.Subject{Principal: kafka.Anonymous, Addr: from.Addr().Unmap().WithZone("")}
	serve := g.routes.ServeHTTP
	if len(users) > 0 || !g.broker.IsAdministrator(who) {
		if !g.logIn(r, users) {
			askForLogin(w, "log in as a super user")
			return
		}
		user, _, _ := r.BasicAuth()
		who.Principal, serve = "User:"+user, g.serveUser
	}
	if !g.broker.IsAdministrator(who) {
		http.Error(w, "only a super user, or one who may alter the cluster, can do this", http.StatusForbidden)
		return
	}
	serve(w, r)
}

// serveUser serves a request that has logged in, and ends it if its user is deleted meanwhile.
func (g *adminGuard) serveUser(w http.ResponseWriter, r *http.Request) {
	user, _, _ := r.BasicAuth()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(g.broker.Users.UntilDeleted(user), cancel)()
	g.routes.ServeHTTP(w, r.WithContext(ctx))
}

func askForLogin(w http.ResponseWriter, message string) {
	w.Header().Set("Connection", "close")
	w.Header().Set("WWW-Authenticate", `Basic realm="Skerry", charset="UTF-8"`)
	http.Error(w, message, http.StatusUnauthorized)
}

// logIn accepts any of the broker's users if the list is empty.
func (g *adminGuard) logIn(r *http.Request, users []string) bool {
	user, password, given := r.BasicAuth()
	if !given {
		return false // a browser asks without at first
	}
	ctx, cancel := context.WithTimeout(r.Context(), conn.LoginLimit)
	defer cancel()
	began := time.Now()
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	err := g.broker.Verifier.CheckPassword(ctx, host, user, password)
	if err == nil && len(users) > 0 && !slices.Contains(users, user) {
		err = errors.New("the user is not under [admin] login")
	}
	if err == nil {
		g.broker.Logins.Succeeded(audit.Admin)
		return true
	}
	g.broker.Logins.Failed(audit.Admin, host, user, err)
	sasl.SlowFailure(ctx, began, g.broker.Catalog.Layers().Broker.FailedLoginDelay)
	return false
}
