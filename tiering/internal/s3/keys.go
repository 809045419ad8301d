package s3

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"skerry/internal/base/textfile"
	"skerry/internal/config"
)

const (
	idName     = "AWS_ACCESS_KEY_ID"
	secretName = "AWS_SECRET_ACCESS_KEY"
	tokenName  = "AWS_SESSION_TOKEN"
)

// loadKeys returns the keys from the one place that the settings name, and that place.
//
// There is no chain of fallbacks, and minio-go's own file provider is not used:
// those would ask a metadata address or a sign-on service, or run a program.
func loadKeys(settings *config.Tiering) (keys *credentials.Credentials, from string, err error) {
	if settings.InstanceCredentials {
		direct := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: settings.StallTimeout}
		return credentials.New(&credentials.IAM{Client: direct}), "the instance's role", nil
	}
	lookUp := os.Getenv
	from = "the environment"
	otherwise := " (for the installed service, in /etc/skerry/skerry.env) and restart, or name a file in " +
		"tiering.credentials_file"
	if settings.CredentialsFile != "" {
		from, otherwise = settings.CredentialsFile, ", above any section or under [default]"
		values, err := textfile.ReadVariables(from)
		if err != nil {
			return nil, "", fmt.Errorf("tiering.credentials_file: %w", err)
		}
		lookUp = func(name string) string { return values[name] }
	}
	// Docker's --env-file keeps quotes and carriage returns. No key has either.
	value := func(name string) string { return strings.Trim(lookUp(name), " \t\r\n\"'") }
	for _, name := range []string{idName, secretName} {
		if value(name) == "" {
			return nil, "", fmt.Errorf("tiering needs the bucket's keys, and %s has no %s; set %s and %s there%s",
				from, name, idName, secretName, otherwise)
		}
	}
	return credentials.NewStaticV4(value(idName), value(secretName), value(tokenName)), from, nil
}

// digestFiles changes with the contents of the files of keys and authorities.
func digestFiles(settings *config.Tiering) [sha256.Size]byte {
	// A file that cannot be read counts as empty.
	keys, _ := textfile.Read(settings.CredentialsFile)
	authorities, _ := textfile.Read(settings.CAFile)
	return sha256.Sum256([]byte(keys + authorities))
}
