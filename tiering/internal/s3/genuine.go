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

// peekBytes hold any of S3's error documents, and the start of a listing.
const peekBytes = 8 << 10

var (
	errWebPage = errors.New("the answer is a web page, not S3's; " +
		"check that tiering.endpoint is the API's port and not a console's, and that no portal or proxy intercepts it")
	errNotS3 = errors.New("the answer is not S3's, so it says nothing of the bucket; " +
		"check tiering.endpoint, and that no portal or proxy intercepts it")
)

// checkGenuine refuses an answer that the S3 client would misread. It takes any 404 for a missing
// object and any XML for an empty listing, and a portal's 200 would pass for a confirmed upload.
func checkGenuine(request *http.Request, response *http.Response) error {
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

// peek judges the start of a body, and leaves all of it to be read.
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
