package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const leastTiering = "[tiering]\nendpoint = 'http://127.0.0.1:9000/'\nbucket = 'edge'\n"

func TestTieringSurvivesBeingWrittenOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "broker.toml")
	text := "site = 'north-7'\n" + leastTiering + "credentials_file = 'keys'\n[uplink]\nbandwidth = '2Mbit/s'\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	want := &Tiering{
		Endpoint: "http://127.0.0.1:9000", Bucket: "edge", Prefix: "{site}", UploadInterval: 5 * time.Minute,
		StallTimeout: 30 * time.Second, CredentialsFile: filepath.Join(filepath.Dir(path), "keys"),
	}
	c, err := Load(path, Overrides{})
	for range 2 {
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, c.Tiering); diff != "" || c.Site != "north-7" || c.UplinkBandwidth != 250_000 {
			t.Fatalf("site %q, bandwidth %d\n%s", c.Site, c.UplinkBandwidth, diff)
		}
		var written strings.Builder
		if err := c.WriteTOML(&written); err != nil {
			t.Fatal(err)
		}
		c, err = Parse(written.String(), Overrides{})
	}
}

func TestPrefixes(t *testing.T) {
	for prefix, want := range map[string][2]string{
		"{site}":             {"n7/", ""},
		"/plants/{site}/v1/": {"plants/n7/v1/", "plants/"},
		"a/box-{site}":       {"a/box-n7/", "a/"},
		"a/b":                {"a/b/", "a/"},
		"":                   {"", ""},
	} {
		c, err := Parse(leastTiering+"prefix = '"+prefix+"'", Overrides{})
		if err != nil {
			t.Fatal(err)
		}
		if got := [2]string{c.Tiering.PrefixFor("n7"), c.Tiering.SitesFolder()}; got != want {
			t.Errorf("%q gives %q; want %q", prefix, got, want)
		}
	}
}

func TestTieringMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[tiering]":                        ":1: tiering: endpoint is missing",
		"[tiering]\nendpoint = 'http://a'": ":1: tiering: bucket is missing",
		"[tiering]\nendpoint = " +
			"'minio:9000'": `write "https://minio:9000" or "http://minio:9000"`,
		"[tiering]\nendpoint = 's3://edge'":                                  "is not the address of a server",
		"[tiering]\nendpoint = 'http://a/edge'":                              `write only the server, "http://a"`,
		"[tiering]\nendpoint = 'http://a:70000'":                             "not a number from 0 to 65535",
		"[tiering]\nendpoint = 'http://id:hush@a'":                           "keys do not belong in the address",
		"[tiering]\nbucket = 's3://edge'":                                    "more than a bucket's name",
		"[tiering]\nbucket = 'e'":                                            "shorter than 3",
		leastTiering + "prefix = 'a/../b'":                                   ":4: tiering.prefix",
		leastTiering + "prefix = '{host}'":                                   ":4: tiering.prefix",
		leastTiering + "region = 'EU (Oslo)'":                                "not the code of a region",
		leastTiering + "upload_interval = 0":                                 "below the minimum",
		leastTiering + "secret_key = 'hush'":                                 "credentials_file",
		leastTiering + "bandwidth = '1MB/s'":                                 "bandwidth belongs under [uplink]",
		leastTiering + "instance_credentials = 'maybe'":                      "not true or false",
		leastTiering + "instance_credentials = true\ncredentials_file = 'k'": "both set",
		"site = 'north/7'":                                                   "is not a name",
		"site = '..'":                                                        "is not a name",
		"site = ''":                                                          "is not a name",
		"[uplink]\nbandwidth = '2M'":                                         "must tell bits from bytes",
		"[uplink]\nbandwidth = '10B/s'":                                      "below the minimum",
	} {
		_, err := Parse(text, Overrides{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q\n got: %v\nwant: %s", text, err, want)
		}
	}
}
