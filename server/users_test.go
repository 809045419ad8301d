package server_test

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/sasl"
)

// upsertion sets a password for SCRAM-SHA-256 (1) or SCRAM-SHA-512 (2).
func upsertion(user string, mechanism int8, password string) *kmsg.AlterUserSCRAMCredentialsRequest {
	digest, salt := []func() hash.Hash{sha256.New, sha512.New}[mechanism-1], sasl.NewSalt()
	salted, _ := pbkdf2.Key(digest, password, salt, 4096, digest().Size())
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: user, Mechanism: mechanism, Iterations: 4096, Salt: salt, SaltedPassword: salted},
	}}
}

func deletion(user string, mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: mechanism}},
	}
}

func (o *operator) alterUser(req *kmsg.AlterUserSCRAMCredentialsRequest, want *kerr.Error) {
	o.t.Helper()
	o.expect("altering a user", request[*kmsg.AlterUserSCRAMCredentialsResponse](o, 0, req).Results[0].ErrorCode, want)
}

func (o *operator) userNames() (names []string) {
	for _, result := range request[*kmsg.DescribeUserSCRAMCredentialsResponse](o, 0,
		&kmsg.DescribeUserSCRAMCredentialsRequest{}).Results {
		names = append(names, result.User)
	}
	return names
}

const quickRefusals = "[kafka]\nconnection.failed.authentication.delay.ms = 0\n"

func TestStoredUsers(t *testing.T) {
	b := newLockedBox(t, quickRefusals)
	b.alterUser(upsertion("a,b=c", 1, "first"), nil) // on a listener without SASL
	b.configure(allMechanisms + quickRefusals)
	b.restart()
	b.expectEqual("mechanisms", b.admits("a,b=c", "first"), everyMechanism[:2])

	o := b.as("a,b=c", "first")
	o.alterUser(upsertion("a,b=c", 2, "second"), nil)
	b.expectEqual("mechanisms for the latest password", b.admits("a,b=c", "second"), []string{"PLAIN", "SCRAM-SHA-512"})
	o.alterUser(deletion("a,b=c", 1), nil)
	o.alterUser(deletion("a,b=c", 1), kerr.ResourceNotFound)
	b.expectEqual("mechanisms for the deleted password", b.admits("a,b=c", "first"), []string(nil))
	b.expectEqual("users", o.userNames(), []string{"a,b=c"})

	for _, spoil := range []func(*kmsg.AlterUserSCRAMCredentialsRequestUpsertion){
		func(u *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) { u.Name = "" },
		func(u *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) { u.Name = "line\nbreak" },
		func(u *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) { u.Name = strings.Repeat("n", 256) },
		func(u *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) { u.Salt = make([]byte, 257) },
		func(u *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) { u.SaltedPassword = nil },
		func(u *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) { u.Iterations = 1 << 30 },
	} {
		req := upsertion("bad", 1, "password")
		spoil(&req.Upsertions[0])
		o.alterUser(req, kerr.UnacceptableCredential)
	}
	o.alterUser(deletion("a,b=c", 2), nil)
	o.expectClosed("the connection that deleted its own user")
	b.restart()
	b.expectLogged("there are no users yet")
}

func hashedUser(name, password string) string {
	credential, _ := sasl.Derive(sasl.SCRAM256, password, sasl.NewSalt(), sasl.MinIterations)
	text, _ := credential.MarshalText()
	return fmt.Sprintf("[[user]]\nname = %q\ncredentials = [%q]\n", name, text)
}

func TestDeclaredUsersFollowTheFile(t *testing.T) {
	b := newLockedBox(t, allMechanisms+aliceDeclared+quickRefusals)
	o := b.as("alice", alicePassword)
	o.alterUser(upsertion("alice", 1, "other"), kerr.PolicyViolation)
	o.alterUser(deletion("alice", 1), kerr.PolicyViolation)
	o.alterUser(upsertion("bob", 2, "stored"), nil)

	b.configure(allMechanisms + aliceDeclared + hashedUser("bob", "declared") + quickRefusals)
	b.put("alice.password", "\ufeffrenewed\r\n")
	b.must(b.broker.Reload())
	b.expectEqual("alice's old password", b.admits("alice", alicePassword), []string(nil))
	b.expectEqual("alice's new password", b.admits("alice", "renewed"), everyMechanism)
	b.expectEqual("bob's stored password", b.admits("bob", "stored"), []string(nil))
	b.expectEqual("bob's declared password", b.admits("bob", "declared"), everyMechanism[:2])

	b.put("alice.password", "")
	if err := b.broker.Reload(); err == nil || !strings.Contains(err.Error(), "alice.password: the password is empty") {
		t.Errorf("a reload with an empty password: %v", err)
	}
	b.as("alice", "renewed")
	b.expectEqual("users, on a connection from before the new password", o.userNames(), []string{"alice", "bob"})
	declaredBob := b.as("bob", "declared")

	b.configure(allMechanisms + quickRefusals)
	b.must(b.broker.Reload())
	o.expectClosed("alice's connection")
	declaredBob.expectClosed("the connection of the declared bob")
	o = b.another()
	_, err := o.logIn(1, mechanismsFor("bob", "stored")[2])
	b.must(err)
	b.expectEqual("users", o.userNames(), []string{"bob"})
	b.expectEqual("a user that is no longer declared", b.admits("alice", "renewed"), []string(nil))
}

func TestSecretsAppearNowhereAndFilesArePrivate(t *testing.T) {
	fleet := hashedUser("fleet", "hashed-secret")
	b := newLockedBox(t, allMechanisms+withTLS+aliceDeclared+fleet+quickRefusals+"[admin]\nlogin = 'alice'\n")
	stored := upsertion("bob", 1, "stored-secret")
	o := b.overTLS(certs.Files{})
	_, err := o.logIn(1, mechanismsFor("alice", alicePassword)[0])
	b.must(err)
	o.alterUser(stored, nil)
	o.create(topicSpec("t", 1))
	o.produce("t", 1)
	for _, m := range mechanismsFor("bob", "mistyped-secret") {
		_, _ = b.overTLS(certs.Files{}).logIn(1, m)
	}
	confused := b.overTLS(certs.Files{})
	request[*kmsg.SASLHandshakeResponse](confused, 1, &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"})
	request[*kmsg.SASLAuthenticateResponse](confused, 2,
		&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00bob\x00mistyped-secret,,,,")})
	b.get("/metrics", "alice", "mistyped-secret")
	b.must(b.broker.Reload())

	shown := b.log.String()
	for _, setting := range o.describeConfigs(4, kmsg.ConfigResourceTypeBroker, "1").Configs {
		if setting.Value != nil {
			shown += *setting.Value + "\n"
		}
	}
	for _, path := range []string{"/", "/metrics", "/api/status", "/api/history", "/api/storage"} {
		_, body := b.get(path, "alice", alicePassword)
		shown += body
	}
	key, err := os.ReadFile(filepath.Join(b.dir, "server.key"))
	b.must(err)
	passwords := []string{
		alicePassword, "stored-secret", "mistyped-secret",
		base64.StdEncoding.EncodeToString(stored.Upsertions[0].SaltedPassword),
	}
	for _, secret := range append(passwords, strings.Split(string(key), "\n")[1], fleet[len(fleet)-40:len(fleet)-5],
		"SCRAM-SHA-256:4096") {
		if strings.Contains(shown, secret) {
			t.Errorf("the broker shows %q", secret)
		}
	}

	b.restart() // which writes everything to its segments
	b.must(filepath.Walk(filepath.Join(b.dir, "data"), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return nil //nolint:nilerr // the broker has just renamed or removed it
		}
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		f, err := os.Open(path)
		if err != nil {
			return nil //nolint:nilerr // likewise
		}
		defer f.Close()
		content, _ := io.ReadAll(io.LimitReader(f, 1<<20)) // the rest of the journal is unused
		for _, password := range passwords {
			if strings.Contains(string(content), password) {
				t.Errorf("%s holds %q", path, password)
			}
		}
		return nil
	}))
}
