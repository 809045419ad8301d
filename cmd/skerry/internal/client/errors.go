package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/cmd/skerry/internal/display"
)

const seeACLs = "; an administrator can add one with `skerry acl add`"

// causes has better messages for the error codes whose standard text does not say what to do.
var causes = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed:   "no ACL allows this user that on the topic" + seeACLs,
	kerr.GroupAuthorizationFailed:   "no ACL allows this user that on the group" + seeACLs,
	kerr.ClusterAuthorizationFailed: "no ACL allows this user that on the cluster" + seeACLs,
	kerr.KafkaStorageError: "the broker's disk is full or damaged, or its bucket is out of reach; " +
		"`skerry doctor` says which",
	kerr.PolicyViolation: "the broker does not allow it, and may be read-only",
}

// Explain rewrites a connection or authorization error for the user, and leaves other errors as they are.
func (c *Client) Explain(err error) error {
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch refused := c.LastingRefusal(); {
	case isTimeout(err) && refused != nil:
		return fmt.Errorf("the broker at %s still refuses after %v: %w", c.address, c.Timeout, refused)
	case isTimeout(err):
		return fmt.Errorf("the broker at %s did not answer within %v; see its log, or raise --timeout",
			c.address, c.Timeout)
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case isNetwork:
		return fmt.Errorf("lost the broker at %s: %s", c.address, err.Error())
	case isDenial(err):
		return refusal(err, "")
	}
	return err
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// isDenial reports whether kadm failed a whole request because it was not authorized.
func isDenial(err error) bool {
	_, whole := errors.AsType[*kadm.AuthError](err)
	_, inParts := errors.AsType[*kadm.ShardErrors](err)
	code, refused := errors.AsType[*kerr.Error](err)
	return whole || inParts && refused && strings.HasSuffix(code.Message, "_AUTHORIZATION_FAILED")
}

// refusal turns an error code into an error for the user. It prefers the broker's own message, unless that only
// restates the code.
func refusal(err error, message string) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return err
	}
	if strings.HasSuffix(message, "uthorization failed.") {
		message = ""
	}
	return &refusalError{code, display.Text(strings.TrimSuffix(cmp.Or(message, causes[code], code.Description), "."))}
}

// A refusalError does not wrap its code, so that Explain does not rewrite it a second time.
type refusalError struct {
	code *kerr.Error
	text string
}

func (e *refusalError) Error() string { return fmt.Sprintf("%s (%s)", e.text, e.code.Message) }
