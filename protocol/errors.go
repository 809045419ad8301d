package protocol

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol/internal/wire"
)

// maxMessageBytes keeps a message that quotes a client's input far below the
// 32,767 bytes that a Kafka string can hold.
const maxMessageBytes = 1024

// Error is a refusal that a client may see.
type Error struct {
	Code    int16
	Message string
	// Records names the records that made a batch invalid, if it was records that did.
	Records []RecordError
}

// OverLimit returns the error for a request that is past a limit, and costs its client the connection.
func OverLimit(format string, args ...any) error {
	return wire.LimitError(fmt.Sprintf(format, args...))
}

// IsOverLimit reports whether err wraps an error of OverLimit.
func IsOverLimit(err error) bool {
	_, over := errors.AsType[wire.LimitError](err)
	return over
}

// RecordError says why one record of a batch was refused.
type RecordError struct {
	Index   int32
	Message string
}

// Errorf returns an *Error with the code of kind.
func Errorf(kind *kerr.Error, format string, args ...any) error {
	return &Error{Code: kind.Code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the *kerr.Error for the code, so that errors.Is can match it.
func (e *Error) Unwrap() error { return kerr.ErrorForCode(e.Code) }

// ErrorCode returns Kafka's code for err: 0 for nil, and UNKNOWN_SERVER_ERROR
// unless err wraps an *Error or a *kerr.Error.
func ErrorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if kind, ok := errors.AsType[*kerr.Error](err); ok {
		return kind.Code
	}
	return kerr.UnknownServerError.Code
}

// ErrorMessage returns the text to send with ErrorCode(err), or nil for nil.
// The text of an internal error may name files, so it stays in the broker.
func ErrorMessage(err error) *string {
	if err == nil {
		return nil
	}
	message := kerr.UnknownServerError.Description
	if refusal, ok := errors.AsType[*Error](err); ok {
		message = refusal.Message
	} else if kind, ok := errors.AsType[*kerr.Error](err); ok {
		message = kind.Description
	}
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
	}
	return &message
}
