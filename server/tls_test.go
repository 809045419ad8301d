package server_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/certs"
	"skerry/internal/testkit/certstest"
	"skerry/protocol"
	"skerry/server"
)

func TestRecordsCrossTLSUnchanged(t *testing.T) {
	b := newLockedBox(t, withTLS)
	o := b.overTLS(certs.Files{})
	o.create(topicSpec("t", 6))
	var batches []protocol.Batch
	for i, size := range []int{1, 16_000, 66_000, 1_000_000, 900_000, 40} { // together, a request that is streamed
		batches = append(batches, batchOf(noise(byte(i), size)))
	}
	for _, stored := range o.store(produceTo("t", -1, batches...)) {
		o.expect("produce", stored.ErrorCode, nil)
	}
	for _, source := range []string{"memory", "files"} {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			o = b.another()
			b.must(o.conn.(*net.TCPConn).SetReadBuffer(70_000)) // so that the broker's socket fills
			config := b.tlsConfig(certs.Files{})
			config.MaxVersion = version
			o.conn = tls.Client(o.conn, config)
			for i, p := range o.fetch(fetchFrom("t", 0, 0, 0, 0, 0, 0)) {
				if len(p.RecordBatches) != len(batches[i]) || !bytes.Equal(p.RecordBatches[16:], batches[i][16:]) {
					t.Errorf("partition %d, from %s: got %d bytes that differ from the %d sent",
						i, source, len(p.RecordBatches), len(batches[i]))
				}
			}
		}
		b.restart()
	}
}

func TestATLSClientThatDoesNotReadHoldsUpNobody(t *testing.T) {
	b := newLockedBox(t, withTLS)
	o, deaf := b.overTLS(certs.Files{}), b.overTLS(certs.Files{})
	o.create(topicSpec("t", 1))
	// Each request stores a record, and its reply has a refusal for thousands of other partitions.
	const requests = 40
	wide := produceTo("t", -1, batchOf(nil))
	for partition := range int32(5000) {
		wide.Topics[0].Partitions = append(wide.Topics[0].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: partition + 1})
	}
	frames := slices.Repeat(framed(7, wide), requests)
	sent := make(chan error, 1)
	go func() { sent <- deaf.send(frames) }()
	for range 4 * requests {
		o.expect("another client's produce", o.produce("t", 1), nil)
	}
	last := int64(-1)
	for range requests {
		resp, err := deaf.receive(wide)
		b.must(err)
		partitions := resp.(*kmsg.ProduceResponse).Topics[0].Partitions
		if len(partitions) != 5001 || partitions[0].BaseOffset <= last {
			t.Fatalf("a reply has %d partitions and the offset %d, after %d",
				len(partitions), partitions[0].BaseOffset, last)
		}
		last = partitions[0].BaseOffset
	}
	b.must(<-sent)
}

func (o *operator) isServed() bool {
	_, err := o.try(1, &kmsg.MetadataRequest{})
	return err == nil
}

func TestMutualTLS(t *testing.T) {
	b := newLockedBox(t, withMutualTLS)
	for name, test := range map[string]struct {
		files certs.Files
		want  string
	}{
		"no certificate": {certs.Files{}, "certificate required"},
		"another authority": {
			certstest.NewAuthority(t.TempDir(), "ca").Issue("client"), "unknown certificate authority",
		},
		"expired": {b.ca.Issue("old", certstest.ExpiresIn(-time.Hour)), "expired certificate"},
	} {
		_, err := b.overTLS(test.files).try(1, &kmsg.MetadataRequest{})
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %s", name, err, test.want)
		}
	}
	b.expectEqual("a client without TLS is served", b.another().isServed(), false)
	b.expectLogged("this listener speaks TLS, and the client does not")
	b.expectEqual("a good certificate is served", b.overTLS(b.ca.Issue("client")).isServed(), true)
}

func TestCertificatesAreRenewedWithoutDroppingAClient(t *testing.T) {
	b := newLockedBox(t, withMutualTLS)
	client := b.ca.Issue("client")
	daysLeft := func() int {
		o := b.overTLS(client)
		o.partitionCounts()
		return int(time.Until(o.conn.(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter).
			Round(24*time.Hour) / (24 * time.Hour))
	}
	early := b.overTLS(client)
	early.partitionCounts()

	b.ca.Issue("server", certstest.ExpiresIn(90*24*time.Hour))
	b.expectEqual("days left once the files have changed", daysLeft(), 90)

	next := b.ca.Issue("next", certstest.ExpiresIn(60*24*time.Hour))
	text, err := os.ReadFile(next.Cert)
	b.must(err)
	b.put("server.pem", string(text))
	b.expectEqual("days left while the key is the old one", daysLeft(), 90)
	b.expectLogged("keeping the certificate in use")
	if err := b.broker.Reload(); err == nil || !strings.Contains(err.Error(), "private key does not match") {
		t.Errorf("a reload with the wrong key: %v", err)
	}
	b.configure(strings.ReplaceAll(withMutualTLS, "server.", "next."))
	b.must(b.broker.Reload())
	b.expectEqual("days left under other names", daysLeft(), 60)

	other := certstest.NewAuthority(t.TempDir(), "other")
	b.configure(strings.NewReplacer("server.", "next.", "ca.pem", other.File).Replace(withMutualTLS))
	b.must(b.broker.Reload())
	b.expectEqual("served by the old and the new authority",
		[]bool{b.overTLS(client).isServed(), b.overTLS(other.Issue("client")).isServed()}, []bool{false, true})
	early.partitionCounts()

	b.configure("")
	b.must(b.broker.Reload())
	b.expectLogged("turning TLS or mutual TLS on or off needs a restart")
	b.expectEqual("a client without TLS is served", b.another().isServed(), false)
}

// get asks the admin port, as a user if there is one. A path may begin with the Host to give.
func (b *lockedBox) get(path, user, password string) (status int, body string) {
	return b.askAdmin(http.MethodGet, path, user, password)
}

func (b *lockedBox) askAdmin(method, path, user, password string) (status int, body string) {
	host, path, _ := strings.Cut(path, "/")
	scheme := "http"
	if config, _ := os.ReadFile(b.options.ConfigFile); strings.Contains(string(config), "[admin]\ntls_cert") {
		scheme = "https"
	}
	req, err := http.NewRequest(method, scheme+"://"+b.broker.AdminAddr()+"/"+path, http.NoBody)
	b.must(err)
	req.Host = host
	if user != "" {
		req.SetBasicAuth(user, password)
	}
	resp, err := (&http.Transport{TLSClientConfig: b.tlsConfig(certs.Files{}), DisableKeepAlives: true}).RoundTrip(req)
	b.must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	b.must(err)
	return resp.StatusCode, string(text)
}

func TestTheAdminPortWithoutALoginChecksTheHost(t *testing.T) {
	b := newLockedBox(t, "")
	for host, want := range map[string]int{
		"": 200, "localhost:8080": 200, "LOCALHOST": 200, "[::1]:9644": 200,
		"rebound.example:9644": 403, "localhost.example": 403, "127.0.0.1.example": 403,
	} {
		status, _ := b.get(host+"/api/storage", "", "")
		b.expectEqual("the status for "+host, status, want)
	}
}

func TestTheAdminPortsLogin(t *testing.T) {
	users := aliceDeclared + hashedUser("bob", "builder") + "[admin]\n" + withTLS
	b := newLockedBox(t, users+"login = ['alice']")
	expect := func(path, user, password string, want int) {
		t.Helper()
		status, _ := b.get(path, user, password)
		b.expectEqual(path+" as "+user, status, want)
	}
	expect("/api/storage", "", "", 401)
	expect("/healthz/../api/storage", "", "", 401)
	expect("/api/storage", "alice", "guess", 401)
	expect("/api/storage", "bob", "builder", 401)
	expect("box.example/api/storage", "alice", alicePassword, 200)
	expect("/healthz", "", "", 200)
	expect("/readyz", "", "", 200)
	b.expectLogged(`method=admin client=127.0.0.1 user=bob cause="the user is not under [admin] login"`)

	b.configure(users + "login = ['bob']")
	b.must(b.broker.Reload())
	expect("/api/storage", "alice", alicePassword, 401)
	expect("/api/storage", "bob", "builder", 200)

	_, err := server.Start(server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "0.0.0.0:0"})
	if err == nil || !strings.Contains(err.Error(), "needs a login") {
		t.Errorf("an admin port on the network without a login: %v", err)
	}
}

func TestACertificatesSubjectIsThePrincipal(t *testing.T) {
	b := newLockedBox(t, withMutualTLS+"[security]\nacls = true\n[kafka]\nsuper.users = 'User:CN=admin'")
	for name, want := range map[string]*kerr.Error{"admin": nil, "guest": kerr.TopicAuthorizationFailed} {
		b.expect(name, b.overTLS(b.ca.Issue(name)).tryCreate(topicSpec(name, 1))[0].ErrorCode, want)
	}
}

func TestAClientIsToldAHostThatTheCertificateNames(t *testing.T) {
	b := newLockedBox(t, withTLS)
	told := func() string {
		return request[*kmsg.MetadataResponse](b.overTLS(certs.Files{}), 1, &kmsg.MetadataRequest{}).Brokers[0].Host
	}
	b.expectEqual("with the address in the certificate", told(), "127.0.0.1")
	b.ca.Issue("server", func(c *x509.Certificate) { c.IPAddresses = nil })
	b.expectEqual("with only a name", told(), "localhost")
	b.configure(withTLS + "advertise = 'north-7.example:9092'")
	b.must(b.broker.Reload())
	b.expectEqual("with advertise", told(), "north-7.example")
}

func TestAStrangerKeepsNoConnectionToTheAdminPort(t *testing.T) {
	b := newLockedBox(t, aliceDeclared+"[admin]\nlogin = ['alice']")
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		req, err := http.NewRequest(http.MethodGet, "http://"+b.broker.AdminAddr()+path, http.NoBody)
		b.must(err)
		resp, err := new(http.Transport).RoundTrip(req)
		b.must(err)
		b.must(resp.Body.Close())
		b.expectEqual("the connection closes after "+path, resp.Close, true)
	}
}
