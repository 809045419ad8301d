//go:build conformance

package conformance

import (
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/clientauth"
	"skerry/internal/auth/sasl"
	"skerry/internal/testkit/certstest"
	"skerry/internal/testkit/launch"
)

const alicePassword = "wonder-land"

var allMechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// startWithListeners starts Skerry, or Kafka under -kafka, with alice as a user. The configuration is for Skerry.
func startWithListeners(t *testing.T, config string, listeners ...launch.Listener) (b *launch.Broker) {
	t.Helper()
	if *againstKafka {
		for i := range listeners {
			listeners[i].PlainUsers = map[string]string{"alice": alicePassword}
		}
		b = launchKafka(t, launch.KafkaOptions{Listeners: listeners})
	} else {
		b = startSkerry(t, config, listeners...)
	}
	add := skerryCommand(t, "user", "add", "alice", "--broker", b.Addr)
	add.Stdin = strings.NewReader(alicePassword)
	output(t, add)
	return b
}

// An attempt is one way to connect. A client that gets in writes a record to the attempt's topic, and reads it back.
type attempt struct {
	topic, addr         string
	tls                 certs.Files
	mechanism, password string // of alice
	want                string // "ok" or "refused"
}

// String is the attempt as the programs in clients/ take it.
func (a attempt) String() string {
	return strings.Join([]string{a.topic, a.addr, a.tls.CA, a.tls.Cert, a.tls.Key, a.mechanism, a.password}, ",")
}

// refusal is how the clients word a failure of TLS or SASL, as opposed to any other.
// kafka-python may see the connection close before it has read why.
var refusal = regexp.MustCompile(`(?i)authentication.failed|certificate|SSL.*alert|socket disconnected`)

func TestClientsConnectSecurely(t *testing.T) {
	t.Parallel()
	ca, other := certstest.NewAuthority(t.TempDir(), "ca"), certstest.NewAuthority(t.TempDir(), "other")
	// Most certificates name no address, so clients must be told the name that they used.
	mutual, stranger := ca.Issue("broker", func(c *x509.Certificate) {
		if !*againstKafka {
			c.IPAddresses = nil
		}
	}), other.Issue("stranger")
	oneWay, trusting := certs.Files{Cert: mutual.Cert, Key: mutual.Key}, certs.Files{CA: ca.File}
	stranger.CA = ca.File
	b := startWithListeners(t, "",
		launch.Listener{Name: "tls", TLS: oneWay}, launch.Listener{Name: "mutual", TLS: mutual},
		launch.Listener{Name: "sasl", SASL: allMechanisms},
		launch.Listener{Name: "both", TLS: oneWay, SASL: allMechanisms})
	attempts := []attempt{
		{topic: "tls", addr: b.Addrs["tls"], tls: trusting, want: "ok"},
		{topic: "untrusted-broker", addr: b.Addrs["tls"], tls: certs.Files{CA: other.File}, want: "refused"},
		{topic: "mutual", addr: b.Addrs["mutual"], tls: ca.Issue("client"), want: "ok"},
		{topic: "wrong-certificate", addr: b.Addrs["mutual"], tls: stranger, want: "refused"},
		{
			topic: "sasl-without-tls", addr: b.Addrs["sasl"], mechanism: "SCRAM-SHA-256",
			password: alicePassword, want: "ok",
		},
	}
	for _, m := range allMechanisms {
		attempts = append(attempts,
			attempt{m, b.Addrs["both"], trusting, m, alicePassword, "ok"},
			attempt{"wrong-" + m, b.Addrs["both"], trusting, m, "guess", "refused"})
	}
	for name, try := range map[string]func(*testing.T, []attempt) transcript{
		"franz-go": tryEach(tryFranz), "kcat": tryEach(tryKcat), "java": tryJava, "kafka-python": tryKafkaPython,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var own []attempt
			want := transcript{}
			for _, a := range attempts {
				a.topic, a.addr = name+"-"+a.topic, strings.Replace(a.addr, "127.0.0.1", "localhost", 1)
				createTopic(t, b, a.topic, 1, nil)
				own = append(own, a)
				want.add(a.topic, a.want)
			}
			got := try(t, own)
			for _, outcomes := range got {
				if refusal.MatchString(outcomes[0]) {
					outcomes[0] = "refused"
				}
			}
			wantEqual(t, "outcomes", got, want)
		})
	}
}

// tryEach makes a transcript of "ok" for a record that came back, and else of the client's error.
func tryEach(try func(*testing.T, attempt) (string, error)) func(*testing.T, []attempt) transcript {
	return func(t *testing.T, attempts []attempt) transcript {
		got := transcript{}
		for _, a := range attempts {
			if value, err := try(t, a); err != nil {
				got.add(a.topic, err)
			} else {
				got.add(a.topic, value)
			}
		}
		return got
	}
}

func secureClient(t *testing.T, a attempt, options ...kgo.Opt) *kgo.Client {
	var user, passwordFile string
	if a.mechanism != "" {
		user, passwordFile = "alice", t.TempDir()+"/password"
		check(t, os.WriteFile(passwordFile, []byte(a.password), 0o600))
	}
	credentials, err := clientauth.Options{
		Files: a.tls, User: user, Mechanism: sasl.Mechanism(a.mechanism), PasswordFile: passwordFile,
	}.Load()
	check(t, err)
	return newClient(t, &launch.Broker{Addr: a.addr},
		append(credentials.KafkaOptions(new(net.Dialer).DialContext), options...)...)
}

func tryFranz(t *testing.T, a attempt) (string, error) {
	client := secureClient(t, a, kgo.ConsumeTopics(a.topic))
	defer client.Close()
	if err := client.Ping(stepContext(t)); err != nil {
		return "", err
	}
	produce(t, client, &kgo.Record{Topic: a.topic, Value: []byte("ok")})
	return string(poll(t, client, 1)[0].Value), nil
}

func tryKcat(t *testing.T, a attempt) (string, error) {
	protocol := map[bool]string{true: "plaintext", false: "ssl"}[a.tls.CA == ""]
	args := []string{"-t", a.topic, "-X", "broker.address.family=v4", "-X", "message.timeout.ms=60000"}
	if a.mechanism != "" {
		protocol, args = "sasl_"+protocol, append(args, "-X", "sasl.username=alice")
	}
	for name, value := range map[string]string{
		"security.protocol": protocol, "sasl.mechanism": a.mechanism, "sasl.password": a.password,
		"ssl.ca.location": a.tls.CA, "ssl.certificate.location": a.tls.Cert, "ssl.key.location": a.tls.Key,
	} {
		if value != "" {
			args = append(args, "-X", name+"="+value)
		}
	}
	b := &launch.Broker{Addr: a.addr}
	send := kcat(t, b, append(args, "-P")...)
	send.Stdin = strings.NewReader("ok\n")
	if said, err := send.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, said)
	}
	return strings.TrimSpace(output(t, kcat(t, b, append(args, "-C", "-c", "1")...))), nil
}

func asArguments(attempts []attempt) (args []string) {
	for _, a := range attempts {
		args = append(args, a.String())
	}
	return args
}

func tryJava(t *testing.T, attempts []attempt) transcript {
	return parseTranscript(output(t, javaProgram(t, newestJava, "Secure", asArguments(attempts)...)))
}

func tryKafkaPython(t *testing.T, attempts []attempt) transcript {
	return parseTranscript(output(t, pythonScript(t, "requirements.txt", "secure.py", asArguments(attempts)...)))
}

func TestKafkaConfigsManagesUsers(t *testing.T) {
	t.Parallel()
	const configs, alice = "ConfigCommand", "@ --entity-type users --entity-name alice "
	b := startWithListeners(t, "", launch.Listener{Name: "sasl", SASL: allMechanisms})
	admits := func(mechanism, password string, want bool) {
		t.Helper()
		eventually(t, func() error { // Kafka applies a change after it answers
			client := secureClient(t, attempt{addr: b.Addrs["sasl"], mechanism: mechanism, password: password})
			defer client.Close()
			if err := client.Ping(stepContext(t)); (err == nil) != want {
				return fmt.Errorf("%s with %q: got %v, want to get in: %v",
					mechanism, password, err, want) //nolint:errorlint // may be nil
			}
			return nil
		})
	}
	tool(t, b, configs, alice+"--alter --add-config SCRAM-SHA-512=[iterations=8192,password=changed]",
		`Completed updating config for user alice`)
	tool(t, b, configs, alice+"--alter --delete-config SCRAM-SHA-256")
	b.Kill()
	check(t, b.Restart(t.Context()))
	tool(t, b, configs, "@ --entity-type users --describe",
		`^SCRAM credential configs for user-principal 'alice' are SCRAM-SHA-512=iterations=8192$`)
	admits("SCRAM-SHA-512", "changed", true)
	admits("SCRAM-SHA-512", alicePassword, false)
	admits("SCRAM-SHA-256", alicePassword, false)
}

// Both a renewal and each session's expiry come in the middle of one stream of records.
func TestAClientOutlastsRenewalsAndItsSessions(t *testing.T) {
	t.Parallel()
	skipOnKafka(t)
	ca := certstest.NewAuthority(t.TempDir(), "ca")
	files := ca.Issue("broker")
	b := startWithListeners(t, "[kafka]\nconnections.max.reauth.ms = 4000",
		launch.Listener{Name: "both", TLS: certs.Files{Cert: files.Cert, Key: files.Key}, SASL: allMechanisms})
	createTopic(t, b, "stream", 1, nil)
	var hook disconnects
	a := attempt{
		addr: b.Addrs["both"], tls: certs.Files{CA: ca.File}, mechanism: "SCRAM-SHA-512", password: alicePassword,
	}
	client := secureClient(t, a, kgo.WithHooks(&hook))
	record := func() *kgo.Record { return &kgo.Record{Topic: "stream"} }
	produce(t, client, record())

	ca.Issue("broker", certstest.ExpiresIn(10*24*time.Hour))
	check(t, syscall.Kill(b.PID(), syscall.SIGHUP))
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		produce(t, client, record())
	}
	wantEqual(t, "connections lost", hook.Load(), 0)

	_ = secureClient(t, attempt{addr: a.addr, tls: a.tls, mechanism: "PLAIN", password: "guess"}).Ping(stepContext(t))
	findings, _ := skerryCommand(t, "doctor", "--admin", b.AdminAddr).CombinedOutput()
	wantMatch(t, string(findings), `^WARNING: The certificate "CN=broker" expires in 10 days`)
	wantMatch(t, string(adminPage(t, b, "/metrics")), `^skerry_authentication_failures_total\{method="PLAIN"\} [1-9]`,
		`^skerry_authentication_failures_total\{method="SCRAM-SHA-512"\} 0$`,
		`^skerry_certificate_expiry_timestamp_seconds\{file=".*broker.pem"\} \d`)
}

type disconnects struct{ atomic.Int32 }

func (d *disconnects) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) { d.Add(1) }
