package s3

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
)

// peekBytes is enough for any of S3's error documents, and for the start of a listing.
const peekBytes = 8 << 10

var (
	errWebPage = errors.New("the answer is a web page, not S3's; " +
		"check that tiering.endpoint is the API's port and not a console's, and that no portal or proxy intercepts it")
	errNotS3 = errors.New("the answer is not S3's, so it says nothing of the bucket; " +
		"check tiering.endpoint, and that no portal or proxy intercepts it")
)

// checkResponse rejects a response that did not come from an S3 server, such as a captive portal's. The S3 client takes
// any 404 for a missing object, any XML for an empty listing, and any 200 for a confirmed upload.
func checkResponse(request *http.Request, response *http.Response) error {
	status := response.StatusCode
	switch {
	case status >= http.StatusInternalServerError:
		return nil
	case strings.Contains(response.Header.Get("Content-Type"), "html"):
		return errWebPage
	case status == http.StatusNotFound && request.Method == http.MethodHead:
		if response.Header.Get("X-Amz-Request-Id") == "" { // The answer has no body to go by.
			return errNotS3
		}
	case status == http.StatusNotFound:
		var refusal minio.ErrorResponse
		return peek(response, func(start []byte) bool { return xml.Unmarshal(start, &refusal) == nil })
	case status == http.StatusOK && request.URL.Query().Has("list-type"):
		return peek(response, func(start []byte) bool { return bytes.Contains(start, []byte("<ListBucket")) })
	}
	return nil
}

// peek checks the start of a body, and leaves all of it to be read.
func peek(response *http.Response, genuine func(start []byte) bool) error {
	start, err := io.ReadAll(io.LimitReader(response.Body, peekBytes))
	if err != nil {
		return err
	}
	if !genuine(start) {
		return errNotS3
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return nil
}
