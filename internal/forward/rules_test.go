package forward_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"skerry/internal/config"
	"skerry/internal/forward"
	"skerry/internal/forward/setaside"
	"skerry/internal/health"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
	"skerry/protocol"
)

const day = 24 * time.Hour

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func (n *node) setting(topic, name string) string {
	n.t.Helper()
	described, err := n.admin().DescribeTopicConfigs(n.t.Context(), topic)
	must(n.t, err)
	i := slices.IndexFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == name })
	return described[0].Configs[i].MaybeValue()
}

func (n *node) severityOf(rule string) (severity health.Severity) {
	for _, f := range n.report().Findings {
		if f.Rule == rule {
			severity = f.Severity
		}
	}
	return severity
}

func TestATopicThatWeMakeKeepsRecordsAtLeastAsLongAsItsSource(t *testing.T) {
	centre := startCentre(t, "[kafka]\n\"log.retention.hours\" = 240\n\"log.retention.bytes\" = 50000000")
	box := centre.startSite("north", `pattern = ".*"`+centre.section()+"topics = [\"state\"]\nrename = \"shared\"")
	box.create("long", 1, "retention.ms="+millis(30*day))
	box.create("short", 1, "retention.ms="+millis(8*day), "retention.bytes=2000000")
	box.create("state", 1, "cleanup.policy=compact", "delete.retention.ms="+millis(3*day))
	for _, topic := range []string{"long", "short", "state"} {
		box.send(&kgo.Record{Topic: topic, Key: []byte("k")})
		centre.readCount("north."+topic, 1)
	}
	centre.readCount("shared", 1)
	same(t, []string{
		centre.setting("north.long", "retention.ms"), centre.setting("north.long", "retention.bytes"),
		centre.setting("north.short", "retention.ms"), centre.setting("north.short", "retention.bytes"),
		centre.setting("north.state", "delete.retention.ms"), centre.setting("shared", "retention.ms"),
	}, []string{millis(30 * day), "-1", millis(10 * day), "50000000", millis(3 * day), "-1"})
	same(t, box.hasFinding("forward-retention"), false)
}

func TestAnExistingTopicThatKeepsLessIsAFinding(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1)
	box := centre.startSite("north", events)
	box.create("events", 1, "retention.ms="+millis(30*day))
	box.awaitFinding("forward-retention", "its source keeps records for 30 days")
	same(t, box.severityOf("forward-retention"), health.Warning)
	box.send(&kgo.Record{Topic: "events", Timestamp: time.Now().Add(-10 * day)})
	box.awaitFinding("forward-retention", "1 record older than its retention")
	same(t, box.severityOf("forward-retention"), health.Critical)
}

func TestRecordsDatedAheadArrive(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.strict", 1, "message.timestamp.before.max.ms="+millis(day))
	box := centre.startSite("north", `pattern = ".*"`)
	now := time.Now().Truncate(time.Millisecond)
	times := []time.Time{now, now.Add(-2 * day)}
	for i := range 100 {
		times = append(times, now.Add(2*time.Hour-time.Duration(i)*time.Second))
	}
	for _, topic := range []string{"ours", "strict"} {
		box.create(topic, 1, "message.timestamp.after.max.ms="+millis(day))
		var records []*kgo.Record
		for _, at := range times {
			records = append(records, &kgo.Record{Topic: topic, Timestamp: at})
		}
		box.send(records...)
	}
	for i, r := range centre.readCount("north.ours", len(times)) {
		same(t, []any{r.Timestamp, header(r, "skerry-timestamp")}, []any{times[i], ""})
	}
	for i, r := range centre.readCount("north.strict", len(times)) {
		own := header(r, "skerry-timestamp")
		if i == 0 {
			same(t, []any{r.Timestamp, own}, []any{now, ""})
		} else {
			same(t, own, fmt.Sprint(times[i].UnixMilli()))
		}
	}
	box.awaitFinding("forward-redated", "101 records")
	box.awaitBacklog(0)
	same(t, box.report().Forwarding.SetAside, 0)
	same(t, box.verify(), nil)
}

// refuseTopics puts a policy for new topics between the sites and the centre. It returns a refusal, or "".
func (c centre) refuseTopics(policy func(name string, settings map[string]string) string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	c.t.Cleanup(func() { _ = listener.Close() })
	c.link.LeadTo(listener.Addr().String())
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go c.relay(near, policy)
		}
	}()
}

func (c centre) relay(near net.Conn, policy func(string, map[string]string) string) {
	defer near.Close()
	far, err := net.Dial("tcp", c.far)
	if err != nil {
		return
	}
	defer far.Close()
	for request := readFrame(near); request != nil; request = readFrame(near) {
		answer := refusalOf(request, policy)
		if answer == nil {
			_, _ = far.Write(request)
			answer = readFrame(far)
		}
		if _, err := near.Write(answer); err != nil || answer == nil {
			return
		}
	}
}

func readFrame(r io.Reader) []byte {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil
	}
	frame = slices.Concat(frame, make([]byte, binary.BigEndian.Uint32(frame)))
	if _, err := io.ReadFull(r, frame[4:]); err != nil {
		return nil
	}
	return frame
}

func refusalOf(frame []byte, policy func(string, map[string]string) string) []byte {
	h, body, _ := protocol.ParseRequestHeader(frame[4:])
	decoded, _ := protocol.DecodeRequest(h, body)
	request, creates := decoded.(*kmsg.CreateTopicsRequest)
	if !creates {
		return nil
	}
	topic, settings := request.Topics[0], map[string]string{}
	for _, c := range topic.Configs {
		settings[c.Name] = *c.Value
	}
	refusal := policy(topic.Topic, settings)
	if refusal == "" {
		return nil
	}
	response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
	response.Topics = []kmsg.CreateTopicsResponseTopic{
		{Topic: topic.Topic, ErrorCode: kerr.PolicyViolation.Code, ErrorMessage: &refusal},
	}
	return protocol.AppendResponse(nil, h.CorrelationID, response)
}

func TestRefusedSettingsAreAskedForAgainWithLess(t *testing.T) {
	for name, refusal := range map[string]string{"named": "Config 'segment.bytes' is too small.", "not named": "No."} {
		t.Run(name, func(t *testing.T) {
			centre := startCentre(t, "")
			centre.refuseTopics(func(_ string, settings map[string]string) string {
				if size, err := strconv.Atoi(settings["segment.bytes"]); err == nil && size < 50<<20 {
					return refusal
				}
				return ""
			})
			box := centre.startSite("north", events+"\nreport_status = true")
			box.create("events", 1)
			box.put("events", "a")
			centre.expect("north.events", "a")
			centre.readCount(health.FleetTopic, 1)
			positionsTopic := forward.PositionsTopic("north")
			same(t, []string{
				centre.setting(positionsTopic, "segment.bytes"), centre.setting(positionsTopic, "cleanup.policy"),
			},
				[]string{"52428800", "compact"})
		})
	}
}

func TestThePositionsTopicCanBeRenamed(t *testing.T) {
	centre := startCentre(t, "")
	centre.refuseTopics(func(name string, _ map[string]string) string {
		if strings.HasPrefix(name, "__") {
			return "A name must begin with a letter."
		}
		return ""
	})
	box := centre.startSite("north", events)
	box.create("events", 1)
	box.put("events", "a")
	box.awaitFinding("forward-interrupted", "choose another name with `positions_topic`")
	box.configure(centre.siteConfig("north", events+"\npositions_topic = \"positions.{site}\""))
	must(t, box.Reload())
	box.awaitBacklog(0)
	box.restart()
	box.put("events", "b")
	centre.expect("north.events", "a", "b")
	centre.readCount("positions.north", 1)
}

// logins returns the rest of a listener's section, with ACLs and a user for each name, and the file of their password.
func logins(t *testing.T, mechanism string, names ...string) (config, passwordFile string) {
	passwordFile = filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(passwordFile, []byte("a long password\n"), 0o600))
	config = fmt.Sprintf("sasl = [%q]\n[security]\nacls = true\n[kafka]\n\"super.users\" = \"User:ANONYMOUS\"\n",
		mechanism)
	for _, name := range names {
		config += fmt.Sprintf("[[user]]\nname = %q\npassword_file = %q\n", name, passwordFile)
	}
	return config, passwordFile
}

func (n *node) grant(rule *kadm.ACLBuilder, pattern kadm.ACLPattern, operations ...kadm.ACLOperation) {
	n.t.Helper()
	_, err := n.admin().CreateACLs(n.t.Context(), rule.ResourcePatternType(pattern).Operations(operations...))
	must(n.t, err)
}

func TestACopyIsNeverEasierToReadThanItsSource(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.billing.cards", 1, "cleanup.policy=compact")
	port, err := launch.ReservePort()
	must(t, err)
	users, _ := logins(t, "SCRAM-SHA-256", "clerk", "narrow", "auditor")
	box := startNode(t,
		fmt.Sprintf("site = \"north\"\n[[listener]]\n[[listener]]\naddress = %q\n%s%spattern = \".*\"\n%s",
			port.Addr, users, centre.section(), s3test.Start(t).TOML()))
	box.create("billing.cards", 1, "remote.storage.enable=false")
	box.put("billing.cards", "secret")
	box.awaitFinding("forward-set-aside", "1 record")
	same(t, box.setting(setaside.Topic, "remote.storage.enable"), "false")

	box.grant(kadm.NewACLs().Allow("User:clerk", "User:auditor").Topics("*"), kadm.ACLPatternLiteral, kadm.OpRead)
	box.grant(kadm.NewACLs().Deny("User:clerk").Topics("billing."), kadm.ACLPatternPrefixed, kadm.OpRead)
	box.grant(kadm.NewACLs().Allow("User:narrow").Topics(setaside.Topic), kadm.ACLPatternLiteral, kadm.OpAll)
	for user, mayRead := range map[string]bool{"clerk": false, "narrow": false, "auditor": true} {
		login := scram.Auth{User: user, Pass: "a long password"}.AsSha256Mechanism()
		client := box.client(kgo.SeedBrokers(port.Addr), kgo.SASL(login), kgo.DisableIdempotentWrite(),
			kgo.ConsumeTopics(setaside.Topic))
		fetched := client.PollFetches(t.Context())
		same(t, []any{user, fetched.NumRecords() == 1, errors.Is(fetched.Err(), kerr.TopicAuthorizationFailed)},
			[]any{user, mayRead, !mayRead})
		err := client.ProduceSync(t.Context(), &kgo.Record{Topic: setaside.Topic}).FirstErr()
		same(t, errors.Is(err, kerr.TopicAuthorizationFailed), true)
	}
}

func TestAPlainPasswordStaysOffTheNetworkUnlessThatIsAllowed(t *testing.T) {
	users, password := logins(t, "PLAIN", "north")
	centre := startCentre(t, users)
	centre.grant(kadm.NewACLs().Allow("User:north").Topics("*").TransactionalIDs("*"),
		kadm.ACLPatternLiteral, kadm.OpAll)
	// This address leads to the same port of this machine, and is not written as loopback.
	section := strings.Replace(centre.siteConfig("north", events), "127.0.0.1", "0.0.0.0", 1) +
		fmt.Sprintf("\nuser = \"north\"\nsasl = \"PLAIN\"\npassword_file = %q\n", password)
	box := startNode(t, section)
	box.create("events", 1, "retention.ms=1")
	box.create("other", 1, "retention.ms=1")
	box.put("events", "a")
	box.put("other", "a")
	box.awaitStart("other", 1) // This shows that retention has run.
	box.awaitFinding("forward-off", "PLAIN without TLS")
	same(t, []any{box.severityOf("forward-off"), centre.link.Sent()}, []any{health.Critical, int64(0)})

	box.configure(section + "allow_cleartext_password = true")
	must(t, box.Reload())
	centre.expect("north.events", "a")
}

func TestTryNamesEachMissingRightAndChangesNothing(t *testing.T) {
	users, password := logins(t, "SCRAM-SHA-256", "north")
	centre := startCentre(t, users)
	text := centre.siteConfig("north",
		fmt.Sprintf("pattern = \"e.*\"\nuser = \"{site}\"\npassword_file = %q", password))
	c, err := config.Parse(text, config.Overrides{})
	must(t, err)
	try := func() error { return forward.Try(t.Context(), c.Forwards[0], "north", []string{"events", "other"}) }
	same(t, fmt.Sprint(try()), `the upstream user lacks the right WRITE on the transactional id "skerry.north.1"
the upstream user lacks the right WRITE on topic "__skerry_positions.north"
the upstream user lacks the right WRITE on topic "north.events"`)

	all := func() *kadm.ACLBuilder { return kadm.NewACLs().Allow("User:north").Topics("*") }
	centre.grant(all().TransactionalIDs("*"), kadm.ACLPatternLiteral, kadm.OpWrite, kadm.OpRead)
	if err := try(); err == nil || !strings.Contains(err.Error(), "CREATE") {
		t.Errorf("got %v", err)
	}
	centre.grant(all(), kadm.ACLPatternLiteral, kadm.OpCreate)
	must(t, try())
	topics, err := centre.admin().ListTopics(t.Context())
	must(t, err)
	transactions, err := centre.admin().ListTransactions(t.Context(), nil, nil)
	must(t, err)
	same(t, len(topics)+len(transactions), 0)

	must(t, os.WriteFile(password, []byte("a wrong one\n"), 0o600))
	if err := try(); err == nil || !strings.Contains(err.Error(), "refuses the login") {
		t.Errorf("got %v", err)
	}
}
