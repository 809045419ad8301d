// Package sasl is the broker's side of PLAIN and SCRAM, and the salted credentials that both are checked against.
//
// One [Verifier] serves all connections. It begins an [Exchange] for each login, and the connection passes the
// client's messages to it. The package stores no users: it asks a [Lookup], which package users provides. An unknown
// user gets a [Decoy], so that neither the answers nor their timing show who exists.
package sasl

import (
	"crypto/hmac"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/xdg-go/scram"
)

// A Mechanism is a way to log in, by its name in SASL.
type Mechanism string

// The mechanisms.
const (
	Plain    Mechanism = "PLAIN"
	SCRAM256 Mechanism = "SCRAM-SHA-256"
	SCRAM512 Mechanism = "SCRAM-SHA-512"
)

// Mechanisms lists every mechanism, and Salted lists those that have credentials of their own.
var (
	Mechanisms = []Mechanism{Plain, SCRAM256, SCRAM512}
	Salted     = Mechanisms[1:]
)

// These are the bounds of a credential. The bounds on iterations are Kafka's.
const (
	MinIterations = 4096
	MaxIterations = 16384
	SaltBytes     = 24
	maxSaltBytes  = 256
)

// ParseMechanism reads a mechanism's name as a person types it.
func ParseMechanism(text string) (Mechanism, error) {
	if m := Mechanism(strings.ToUpper(strings.TrimSpace(text))); slices.Contains(Mechanisms, m) {
		return m, nil
	}
	return "", fmt.Errorf("%q is not %s, %s or %s", text, Plain, SCRAM256, SCRAM512)
}

func (m Mechanism) hash() scram.HashGeneratorFcn {
	if m == SCRAM512 {
		return scram.SHA512
	}
	return scram.SHA256
}

func (m Mechanism) mac(key []byte, text string) []byte {
	mac := hmac.New(m.hash(), key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (m Mechanism) digest(data []byte) []byte {
	hash := m.hash()()
	hash.Write(data)
	return hash.Sum(nil)
}

// A Credential checks a password, and cannot give it back.
type Credential struct {
	Mechanism  Mechanism
	Iterations int
	Salt       []byte

	storedKey, serverKey []byte
}

// NewSalt returns a random salt.
func NewSalt() []byte {
	salt := make([]byte, SaltBytes)
	_, _ = rand.Read(salt) // never fails
	return salt
}

// Derive salts a password. As in Kafka and its clients, the password is not normalised first.
func Derive(m Mechanism, password string, salt []byte, iterations int) (Credential, error) {
	client, err := m.hash().NewClientUnprepped("", password, "")
	if err != nil {
		return Credential{}, err
	}
	keys, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(salt), Iters: iterations})
	return Credential{m, iterations, salt, keys.StoredKey, keys.ServerKey}, err
}

// FromSalted makes a credential of a password that a client has salted.
func FromSalted(m Mechanism, salted, salt []byte, iterations int) (Credential, error) {
	if len(salted) == 0 {
		return Credential{}, errors.New("the salted password is empty, so anybody could log in with it")
	}
	c := Credential{
		m, iterations, slices.Clone(salt), m.digest(m.mac(salted, "Client Key")), m.mac(salted, "Server Key"),
	}
	return c, c.check()
}

func (c Credential) check() error {
	switch size := c.Mechanism.hash()().Size(); {
	case c.Iterations < MinIterations || c.Iterations > MaxIterations:
		return fmt.Errorf("the iterations must be from %d to %d", MinIterations, MaxIterations)
	case len(c.Salt) == 0 || len(c.Salt) > maxSaltBytes:
		return fmt.Errorf("the salt must have from 1 to %d bytes", maxSaltBytes)
	case len(c.storedKey) != size || len(c.serverKey) != size:
		return errors.New("the credential is cut short or has been changed")
	}
	return nil
}

// String keeps the keys out of whatever prints a credential by mistake.
func (c Credential) String() string { return string(c.Mechanism) + " credential" }

// MarshalText writes the fields of RFC 5803, without its dollar signs, which shells and templates would expand.
func (c Credential) MarshalText() ([]byte, error) {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, "%s:%d:%s:%s:%s",
		c.Mechanism, c.Iterations, encode(c.Salt), encode(c.storedKey), encode(c.serverKey)), nil
}

var credentialForm = regexp.MustCompile(`^(SCRAM-SHA-(?:256|512)):(\d{1,9}):([^:]+):([^:]+):([^:]+)$`)

// UnmarshalText reads what MarshalText wrote. Its errors do not quote the text, which may be a password.
func (c *Credential) UnmarshalText(text []byte) error {
	match := credentialForm.FindStringSubmatch(string(text))
	if match == nil {
		return errors.New("this is not a salted credential, as `skerry user hash` prints one")
	}
	c.Mechanism = Mechanism(match[1])
	c.Iterations, _ = strconv.Atoi(match[2])
	for i, field := range []*[]byte{&c.Salt, &c.storedKey, &c.serverKey} {
		var err error
		if *field, err = base64.StdEncoding.DecodeString(match[3+i]); err != nil {
			return errors.New("the credential is cut short or has been changed")
		}
	}
	return c.check()
}

// Decoy returns a credential that looks like model to a client, and that no
// password fits. The same secret and user give the same salt.
func Decoy(model Credential, secret []byte, user string) Credential {
	const base36 = "0123456789abcdefghijklmnopqrstuvwxyz" // Kafka's tools make salts of these
	m := model.Mechanism
	var salt []byte
	for len(salt) < len(model.Salt) {
		salt = append(salt, m.mac(secret, fmt.Sprint("decoy ", len(salt), " ", user))...)
	}
	if strings.Trim(string(model.Salt), base36) == "" {
		for i, b := range salt {
			salt[i] = base36[int(b)%len(base36)]
		}
	}
	key := m.mac(secret, "decoy key")
	return Credential{m, model.Iterations, salt[:len(model.Salt)], key, key}
}
