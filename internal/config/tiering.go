package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"skerry/internal/base/units"
)

// Tiering is the [tiering] section: where the bucket is, and how to get in.
type Tiering struct {
	Endpoint       string // "http://HOST[:PORT]" or the same with https
	Bucket         string
	Region         string // empty to ask the server
	Prefix         string // without a slash at either end; it may hold {site}
	UploadInterval time.Duration
	StallTimeout   time.Duration // a transfer that moves nothing for this long is tried again
	// With neither CredentialsFile nor InstanceCredentials, keys come from the environment.
	CredentialsFile     string
	InstanceCredentials bool
	CAFile              string // empty for the system's authorities
}

const (
	tieringIntervalMin = 100 * time.Millisecond
	prefixBytesMax     = 512 // S3 allows a key 1,024
)

var tieringSection = tableOf[Tiering]{
	name: "tiering",
	keys: []key[Tiering]{
		plainKey("endpoint", parseEndpoint, func(t *Tiering) *string { return &t.Endpoint }),
		plainKey("bucket", parseBucket, func(t *Tiering) *string { return &t.Bucket }),
		plainKey("region", parseRegion, func(t *Tiering) *string { return &t.Region }),
		plainKey("prefix", parsePrefix, func(t *Tiering) *string { return &t.Prefix }, printZero),
		formattedKey("upload_interval", parseTieringInterval, time.Duration.String,
			func(t *Tiering) *time.Duration { return &t.UploadInterval }),
		formattedKey("stall_timeout", parseTieringInterval, time.Duration.String,
			func(t *Tiering) *time.Duration { return &t.StallTimeout }),
		plainKey("credentials_file", parseOptionalFile, func(t *Tiering) *string { return &t.CredentialsFile }, isPath),
		plainKey("instance_credentials", parseSwitch, func(t *Tiering) *bool { return &t.InstanceCredentials }),
		plainKey("tls_ca", parseOptionalFile, func(t *Tiering) *string { return &t.CAFile }, isPath),
	},
	open: func(c *Config) *Tiering {
		defaults := Tiering{Prefix: sitePlaceholder, UploadInterval: 5 * time.Minute, StallTimeout: 30 * time.Second}
		c.Tiering = cmp.Or(c.Tiering, &defaults)
		return c.Tiering
	},
	all: func(c *Config) []Tiering {
		if c.Tiering == nil {
			return nil
		}
		return []Tiering{*c.Tiering}
	},
	check: checkTiering,
}.section()

// PrefixFor returns what every key of a site begins with. It is empty or ends in a slash.
func (t *Tiering) PrefixFor(site string) string {
	return strings.TrimPrefix(ExpandSite(t.Prefix, site)+"/", "/")
}

// SitesFolder returns the folder that holds a folder for each site: the part of the prefix
// before {site}, or else the prefix's parent. It is empty or ends in a slash.
func (t *Tiering) SitesFolder() string {
	before, _, _ := strings.Cut(t.Prefix, sitePlaceholder)
	return before[:strings.LastIndex(before, "/")+1]
}

func checkTiering(_ *Config, d *document, section node, t *Tiering, _ bool) {
	for _, needed := range [][2]string{{"endpoint", "https://s3.eu-north-1.amazonaws.com"}, {"bucket", "edge"}} {
		key, example := needed[0], needed[1]
		if !section.has([]string{key}) {
			d.refuse(section, fmt.Errorf("%s is missing; add a line such as %s = %q", key, key, example))
		}
	}
	if t.InstanceCredentials && t.CredentialsFile != "" {
		d.refuse(section, errors.New("credentials_file and instance_credentials are both set; remove one"))
	}
}

func parseEndpoint(text string) (string, error) {
	// This comes first, so that no message repeats a key.
	if strings.Contains(text, "@") {
		return "", errors.New("keys do not belong in the address; put them in the environment or in credentials_file")
	}
	u, err := url.Parse(text)
	switch {
	case !strings.Contains(text, "://") && text != "":
		return "", fmt.Errorf("%q does not say whether to encrypt; write %q or %q",
			text, "https://"+text, "http://"+text)
	case err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return "", fmt.Errorf(`%q is not the address of a server, such as "https://s3.eu-north-1.amazonaws.com" or `+
			`"http://127.0.0.1:9000"`, text)
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return "", fmt.Errorf("write only the server, %q; bucket and prefix are keys of their own",
			u.Scheme+"://"+u.Host)
	}
	if u.Port() != "" {
		err = CheckAddress(u.Host)
	}
	return u.Scheme + "://" + u.Host, err
}

func parseBucket(text string) (string, error) {
	if strings.Contains(text, "/") {
		return "", fmt.Errorf(`%q is more than a bucket's name, such as "edge"; a folder in it goes in prefix`, text)
	}
	if err := s3utils.CheckValidBucketName(text); err != nil {
		return "", fmt.Errorf("%q: %w", text, err)
	}
	return text, nil
}

var regionName = regexp.MustCompile(`^[\w.-]*$`)

func parseRegion(text string) (string, error) {
	if !regionName.MatchString(text) {
		return "", fmt.Errorf(`%q is not the code of a region, such as "eu-north-1"`, text)
	}
	return text, nil
}

func parsePrefix(text string) (string, error) {
	prefix := strings.Trim(text, "/")
	if len(prefix) > prefixBytesMax {
		return "", fmt.Errorf("it is longer than %d bytes", prefixBytesMax)
	}
	if prefix != "" && slices.ContainsFunc(strings.Split(ExpandSite(prefix, "site"), "/"), func(folder string) bool {
		return !plainName.MatchString(folder)
	}) {
		return "", fmt.Errorf(
			`%q is not folders such as "plants/{site}", each of letters, digits, ".", "_", "-", "=" and {site}`, text)
	}
	return prefix, nil
}

func parseTieringInterval(text string) (time.Duration, error) {
	interval, err := units.ParseDuration(text)
	if err == nil && interval < tieringIntervalMin {
		err = fmt.Errorf("%q is below the minimum of %v", text, tieringIntervalMin)
	}
	return interval, err
}
