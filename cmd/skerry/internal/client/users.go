package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/sasl"
)

// Callers test for these errors to implement --if-exists and --if-not-exists.
var (
	ErrNoUser     = errors.New("there is no user")
	ErrUserExists = errors.New("there is already a user")
)

// User is a user and the mechanisms that it has credentials for.
type User struct {
	Name       string           `json:"name"`
	Mechanisms []sasl.Mechanism `json:"mechanisms"`
}

// Users lists the users with these names, or all, in order of name.
func (c *Client) Users(ctx context.Context, names ...string) ([]User, error) {
	described, err := c.admin.DescribeUserSCRAMs(ctx, names...)
	if err != nil {
		return nil, refusal(err, "")
	}
	users := []User{}
	for _, d := range described.Sorted() {
		if errors.Is(d.Err, kerr.ResourceNotFound) {
			continue
		}
		if d.Err != nil {
			return nil, refusal(d.Err, d.ErrMessage)
		}
		user := User{Name: d.User}
		for _, info := range d.CredInfos {
			user.Mechanisms = append(user.Mechanisms, sasl.Mechanism(info.Mechanism.String()))
		}
		slices.Sort(user.Mechanisms)
		users = append(users, user)
	}
	return users, nil
}

// AddUser makes a user who can log in by every mechanism.
func (c *Client) AddUser(ctx context.Context, name, password string) error {
	existing, err := c.Users(ctx, name)
	if err != nil || len(existing) > 0 {
		return cmp.Or(err, fmt.Errorf("%w %s; change its password with `skerry user passwd`", ErrUserExists, name))
	}
	return c.setCredentials(ctx, name, password)
}

// SetPassword replaces all of a user's credentials.
func (c *Client) SetPassword(ctx context.Context, name, password string) error {
	if _, err := c.user(ctx, name); err != nil {
		return err
	}
	return c.setCredentials(ctx, name, password)
}

// DeleteUser deletes all of a user's credentials.
func (c *Client) DeleteUser(ctx context.Context, name string) error {
	user, err := c.user(ctx, name)
	for _, m := range user.Mechanisms {
		err = cmp.Or(err, c.alterUser(ctx, name, []kadm.DeleteSCRAM{{User: name, Mechanism: scramOf(m)}}, nil))
	}
	return err
}

func (c *Client) user(ctx context.Context, name string) (User, error) {
	found, err := c.Users(ctx, name)
	if err != nil || len(found) == 0 {
		return User{}, cmp.Or(err, fmt.Errorf("%w %s; see `skerry user list`", ErrNoUser, name))
	}
	return found[0], nil
}

// setCredentials sends one request for each mechanism, as Kafka requires. The password is salted here, and never sent.
func (c *Client) setCredentials(ctx context.Context, name, password string) error {
	for _, m := range slices.Backward(sasl.Salted) { // PLAIN is checked against the last, and SHA-256 is the cheaper
		upsert := kadm.UpsertSCRAM{
			User: name, Mechanism: scramOf(m), Iterations: sasl.MinIterations, Password: password,
		}
		if err := c.alterUser(ctx, name, nil, []kadm.UpsertSCRAM{upsert}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) alterUser(
	ctx context.Context, name string, deletions []kadm.DeleteSCRAM, upserts []kadm.UpsertSCRAM,
) error {
	results, err := c.admin.AlterUserSCRAMs(ctx, deletions, upserts)
	message := results[name].ErrMessage
	if isDenial(err) { // kadm drops the broker's message.
		message = "only a super user may change users, or one whom an ACL allows to alter the cluster"
	}
	if err = cmp.Or(err, results[name].Err); err != nil {
		return fmt.Errorf("user %s: %w", name, refusal(err, message))
	}
	return nil
}

func scramOf(m sasl.Mechanism) kadm.ScramMechanism {
	if m == sasl.SCRAM512 {
		return kadm.ScramSha512
	}
	return kadm.ScramSha256
}
