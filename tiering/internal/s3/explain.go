package s3

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/minio/minio-go/v7"

	"skerry/internal/base/bucket"
)

// A requestError is how a request ended, after its attempts.
type requestError struct {
	request string
	cause   error
	lasting bool
}

func (e *requestError) Error() string { return e.request + ": " + e.cause.Error() }
func (e *requestError) Unwrap() error { return e.cause }

// Lasting reports whether an error is a refusal that an operator has to fix, as opposed to an outage.
func Lasting(err error) bool {
	failed, ok := errors.AsType[*requestError](err)
	return ok && failed.lasting || errors.Is(err, bucket.ErrNoFencing)
}

// Cause names the kind of an error without its keys, ports and times, to tell whether the trouble has changed.
func Cause(err error) string {
	switch failed, ok := errors.AsType[*requestError](err); {
	case err == nil:
		return ""
	case errors.Is(err, bucket.ErrClockSkew):
		return bucket.ErrClockSkew.Error()
	case ok && errors.Is(err, bucket.ErrDenied), ok && errors.Is(err, bucket.ErrNoBucket):
		return failed.cause.Error()
	case Lasting(err):
		return "refusal"
	}
	return "outage"
}

// A finalError is one that another attempt would only repeat.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// explain rewords a failure for an operator, and reports whether it may be transient.
func (s *Bucket) explain(c *session, err error) (transient bool, explained error) {
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return s.explainAnswer(c, answer)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The caller names the address.
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		if time.Now().Before(invalid.Cert.NotBefore) {
			return false, fmt.Errorf("%w: it says %s, before the server's certificate was issued; set the clock",
				bucket.ErrClockSkew, boxTime())
		}
		return false, fmt.Errorf("the server's certificate has expired, or this box's clock, at %s, is ahead: %w",
			boxTime(), err)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return false, fmt.Errorf("%w; name the authority's certificate in tiering.tls_ca", err)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return true, fmt.Errorf("DNS has no address for %s (%s); the uplink is down, or tiering.endpoint is mistyped",
			lookup.Name, lookup.Err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return false, errors.New("the server does not speak TLS; check the scheme and port in tiering.endpoint")
	}
	_, final := errors.AsType[finalError](err)
	return !final, err
}

func (s *Bucket) explainAnswer(c *session, answer minio.ErrorResponse) (transient bool, explained error) {
	switch answer.Code {
	case minio.NoSuchKey:
		return false, bucket.ErrNotFound
	case minio.NoSuchUpload:
		return false, errUploadGone
	case minio.PreconditionFailed:
		return false, bucket.ErrExists
	case "InvalidRange":
		return false, bucket.ErrRange
	case minio.NoSuchBucket:
		return false, fmt.Errorf("%w: create %q on the server, or correct tiering.bucket",
			bucket.ErrNoBucket, s.settings.Bucket)
	case "InvalidAccessKeyId":
		return false, fmt.Errorf("%w: the server does not know the access key; check %s in %s",
			bucket.ErrDenied, idName, c.keysFrom)
	case "SignatureDoesNotMatch":
		return false, fmt.Errorf("%w: the secret key is wrong; check %s in %s",
			bucket.ErrDenied, secretName, c.keysFrom)
	case "ExpiredToken", "InvalidToken", "InvalidTokenId":
		return false, fmt.Errorf("%w: the session token is wrong or has expired; renew %s in %s",
			bucket.ErrDenied, tokenName, c.keysFrom)
	case "RequestTimeTooSkewed":
		server := time.Now().Add(time.Duration(c.link.skew.Load()) * time.Second).UTC().Format(time.RFC3339)
		return false, fmt.Errorf("%w: it says %s, and the server's says %s; set the clock",
			bucket.ErrClockSkew, boxTime(), server)
	case minio.AccessDenied:
		return false, fmt.Errorf("%w: the keys in %s are not allowed to do this (%.200q); check the bucket's policy",
			bucket.ErrDenied, c.keysFrom, answer.Message)
	case minio.AuthorizationHeaderMalformed, minio.InvalidRegion, "PermanentRedirect":
		if answer.Region != "" {
			return false, fmt.Errorf("the bucket is in the region %.64q; correct tiering.region or tiering.endpoint",
				answer.Region)
		}
		return false, fmt.Errorf("the server refuses the signature's region or key (%s); "+
			"check tiering.region, and %s in %s", answer.Code, idName, c.keysFrom)
	case "BadDigest":
		return true, errors.New("the bytes were damaged on the way, and the server refused them")
	case "RequestTimeout", "IncompleteBody":
		transient = true
	}
	switch answer.StatusCode {
	// completing an upload fails with 200
	case http.StatusOK, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		transient = true
	}
	transient = transient ||
		answer.StatusCode >= http.StatusInternalServerError && answer.StatusCode != http.StatusNotImplemented
	return transient, fmt.Errorf("the server answered %d, %.64q: %.200q",
		answer.StatusCode, answer.Code, answer.Message)
}

func boxTime() string { return time.Now().UTC().Format(time.RFC3339) }
