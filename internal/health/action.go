package health

import (
	"encoding/json"
)

// ServerName is the Server header of the admin port, by which a command tells it from another web server.
const ServerName = "skerry"

// Step is one line of the answer to an action on the admin port. The last line has a Result or an Error.
type Step struct {
	Done   int64           `json:"done"`
	Total  int64           `json:"total"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
}
