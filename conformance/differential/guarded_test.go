//go:build conformance

package differential

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/launch"
)

const (
	superUser = "root"
	password  = "of-every-user"
	// stranger has no rights, and tenant has those that a scenario gives it on its own names.
	stranger, tenant = "stranger", "tenant"
)

// TestWithAnAuthorizer plays its scenarios on a second pair of brokers, which have SASL and ACLs.
func TestWithAnAuthorizer(t *testing.T) {
	useGuardedBrokers(t)
	t.Run("no rights", testEveryAPIWithNoRights)
	t.Run("rights to some names", testEveryAPIWithRightsToSomeNames)
	t.Run("each right", testEveryAPIWithAndWithoutEachRight)
	t.Run("managing ACLs", testManagingACLs)
	t.Run("decisions", testDecisions)
	t.Run("revoking", testRevokingOnAnOpenConnection)
	t.Run("patterns", testPatternsMatchWhatMayBeDescribed)
	t.Run("differences", testAccessDifferences)
	t.Run("user quotas", testQuotaPrecedence)
}

// useGuardedBrokers puts the pair in place of the usual one until the test ends.
func useGuardedBrokers(t *testing.T) {
	usualSkerry, usualKafka := skerry, kafka
	t.Cleanup(func() { skerry, kafka = usualSkerry, usualKafka })
	users := map[string]string{superUser: password, stranger: password, tenant: password}
	for _, r := range everyRight {
		users[r.alone()], users[r.lacking()] = password, password
	}
	login := launch.Listener{Name: "guarded", SASL: []string{"PLAIN"}, PlainUsers: users}
	skerry, kafka = startGuardedSkerry(t, login), startGuardedKafka(t, login)
	for _, b := range []*broker{&skerry, &kafka} {
		must(t, b.prepare())
		_, err := play(b, nil, grantEachRight)
		must(t, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startGuardedSkerry(t *testing.T, login launch.Listener) broker {
	binary, err := launch.BuildSkerry(t.Context())
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "password"), []byte(password), 0o600))
	config := launch.KafkaSection(settings) + fmt.Sprintf("'super.users' = 'User:%s'\n[security]\nacls = true\n",
		superUser)
	for user := range login.PlainUsers {
		config += fmt.Sprintf("[[user]]\nname = %q\npassword_file = 'password'\n", user)
	}
	b, err := launch.Skerry(t.Context(),
		launch.SkerryOptions{Binary: binary, Dir: dir, Config: config, Listeners: []launch.Listener{login}})
	must(t, err)
	t.Cleanup(func() { must(t, b.Stop()) })
	return broker{addr: b.Addrs[login.Name], dataDir: b.DataDir, guarded: true}
}

func startGuardedKafka(t *testing.T, login launch.Listener) broker {
	properties := kafkaProperties()
	properties["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	properties["super.users"] = "User:ANONYMOUS;User:" + superUser // it talks to itself without a login
	b, err := launch.Kafka(t.Context(),
		launch.KafkaOptions{Dir: t.TempDir(), Properties: properties, Listeners: []launch.Listener{login}})
	must(t, err)
	t.Cleanup(b.Kill)
	return broker{addr: b.Addrs[login.Name], dataDir: b.DataDir, lags: true, guarded: true}
}

// logIn is the first thing on a connection to a guarded broker.
func (conn *connection) logIn(user string) {
	for _, request := range []kmsg.Request{
		&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"},
		&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)},
	} {
		response, closed := conn.sendFrame(formatter.AppendRequest(nil, request, 0), api{kmsg.Key(request.Key()), 1},
			request.ResponseKind()).receive()
		if result, ok := response.(*kmsg.SASLAuthenticateResponse); closed || ok && result.ErrorCode != 0 {
			conn.client.must(fmt.Errorf("%s cannot log in: %+v", user, response))
		}
	}
}

// as makes the client's later requests another user's, on a new connection.
func (c *client) as(user string) { c.user, c.conn = user, nil }

// asSuperUser steps aside from the user's connection for a while.
func (c *client) asSuperUser(do func()) {
	user, conn := c.user, c.conn
	c.user, c.conn = superUser, c.superConn
	do()
	c.user, c.conn, c.superConn = user, conn, c.conn
}

// A right is an operation on a type of resource.
type right struct {
	resource kmsg.ACLResourceType
	op       kmsg.ACLOperation
}

const (
	onTopic       = kmsg.ACLResourceTypeTopic
	onGroup       = kmsg.ACLResourceTypeGroup
	onCluster     = kmsg.ACLResourceTypeCluster
	onTransaction = kmsg.ACLResourceTypeTransactionalId

	mayAll, mayRead, mayWrite           = kmsg.ACLOperationAll, kmsg.ACLOperationRead, kmsg.ACLOperationWrite
	mayCreate, mayDelete, mayAlter      = kmsg.ACLOperationCreate, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter
	mayDescribe                         = kmsg.ACLOperationDescribe
	mayDescribeConfigs, mayAlterConfigs = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
)

func rightsOn(resource kmsg.ACLResourceType, ops ...kmsg.ACLOperation) []right {
	return each(ops, func(op kmsg.ACLOperation) right { return right{resource, op} })
}

var everyRight = slices.Concat(
	rightsOn(onTopic, mayRead, mayWrite, mayCreate, mayDelete, mayAlter, mayDescribe, mayDescribeConfigs,
		mayAlterConfigs),
	rightsOn(onGroup, mayRead, mayDelete, mayDescribe, mayDescribeConfigs, mayAlterConfigs),
	rightsOn(onTransaction, mayWrite, mayDescribe),
	rightsOn(onCluster, mayCreate, mayDelete, mayAlter, mayDescribe, mayDescribeConfigs, mayAlterConfigs,
		kmsg.ACLOperationClusterAction, kmsg.ACLOperationIdempotentWrite),
)

// alone is the user who has just this right, and lacking the one who has every other.
func (r right) alone() string   { return fmt.Sprintf("only_%s_%s", r.op, r.resource) }
func (r right) lacking() string { return fmt.Sprintf("without_%s_%s", r.op, r.resource) }

type binding = kmsg.CreateACLsRequestCreation

func allow(user string, op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) binding {
	if resource == onCluster {
		name = "kafka-cluster"
	}
	return binding{
		ResourceType: resource, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func denied(b binding) binding {
	b.PermissionType = kmsg.ACLPermissionTypeDeny
	return b
}

func prefixed(b binding) binding {
	b.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	return b
}

func from(host string, b binding) binding {
	b.Host = host
	return b
}

// grant returns once the ACLs are in force.
func (c *client) grant(bindings ...binding) {
	c.asSuperUser(func() {
		defer c.use(kmsg.CreateACLs, c.version(kmsg.CreateACLs))
		c.use(kmsg.CreateACLs, 3)
		for _, result := range c.quietly(
			&kmsg.CreateACLsRequest{Creations: bindings}).(*kmsg.CreateACLsResponse).Results {
			c.must(kerr.ErrorForCode(result.ErrorCode))
		}
		if c.broker.lags {
			c.settle()
		}
	})
}

func grantEachRight(c *client) {
	var bindings []binding
	for _, r := range everyRight {
		bindings = append(bindings, allow(r.alone(), r.op, r.resource, "*"),
			denied(allow(r.lacking(), r.op, r.resource, "*")))
		for _, resource := range []kmsg.ACLResourceType{onTopic, onGroup, onTransaction, onCluster} {
			bindings = append(bindings, allow(r.lacking(), mayAll, resource, "*"))
		}
	}
	c.grant(bindings...)
}

// compareEveryAPI plays a scenario at every version, and fails if it leaves out an API that Skerry advertises.
func compareEveryAPI(t *testing.T, scenario func(*client)) {
	var asked sync.Map
	compare(t, advertisedKeys(), func(c *client) {
		scenario(c)
		for _, s := range c.steps {
			if !strings.HasPrefix(s.name, afterwards) {
				asked.Store(s.api.key, true)
			}
		}
	})
	for _, key := range advertisedKeys() {
		if _, ok := asked.Load(key); !ok {
			t.Errorf("%s is advertised, but tryEveryAPI does not try it", key.Name())
		}
	}
}

func testEveryAPIWithNoRights(t *testing.T) {
	compareEveryAPI(t, func(c *client) { c.tryEveryAPI(stranger, "a") })
}

func testEveryAPIWithRightsToSomeNames(t *testing.T) {
	compareEveryAPI(t, func(c *client) {
		var bindings []binding
		for _, resource := range []kmsg.ACLResourceType{onTopic, onGroup, onTransaction} {
			bindings = append(bindings,
				prefixed(allow(tenant, mayAll, resource, c.name("own"))),
				prefixed(allow(tenant, mayDescribe, resource, c.name("seen"))),
			)
		}
		c.grant(bindings...)
		c.tryEveryAPI(tenant, "own", "seen", "secret")
	})
}

// A right that is enough alone, and one that cannot be done without, together pin down each handler's rule.
func testEveryAPIWithAndWithoutEachRight(t *testing.T) {
	var rounds []*round
	var players sync.WaitGroup
	for _, right := range everyRight {
		for _, user := range []string{right.alone(), right.lacking()} {
			r, scenario := new(round), func(c *client) { c.tryEveryAPI(user, "a") }
			rounds = append(rounds, r)
			players.Go(func() { r.got, r.gotErr = play(&skerry, nil, scenario) })
			players.Go(func() { r.want, r.wantErr = play(&kafka, nil, scenario) })
		}
	}
	players.Wait()
	report(t, rounds)
}
