package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"skerry/internal/testkit/s3test"
	"skerry/server"
)

func TestCheckConnect(t *testing.T) {
	t.Parallel()
	upstream, err := server.Start(server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off"})
	if err != nil {
		t.Fatal(err)
	}
	defer upstream.Close()
	bucket, file := s3test.Start(t), filepath.Join(t.TempDir(), "broker.toml")
	config := fmt.Sprintf("site = 'north-7'\n%s[[forward]]\nname = 'hub'\nbrokers = [%q]\ntopics = ['events']\n",
		bucket.TOML(), upstream.Addr())
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	expect := func(pattern string, args ...string) {
		t.Helper()
		var out bytes.Buffer
		cmd := rootCommand()
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		cmd.SetArgs(append([]string{"check", file}, args...))
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			out.WriteString("error: " + err.Error())
		}
		if !regexp.MustCompile(pattern).Match(out.Bytes()) {
			t.Errorf("%v printed:\n%s\nwant a match of %s", args, &out, pattern)
		}
	}
	expect(`^Bucket .*/edge: ok: .*the prefix is unused\nForward hub: ok: .*\n$`, "--connect")
	expect(`^$`, "--connect", "--quiet")
	expect(`^error: .*without the site's ACLs`, "--read-only", "--listen", "0.0.0.0:1")
	expect(`^$`, "--read-only", "--listen", "0.0.0.0:1", "--ignore-site-acls", "--quiet")
	bucket.SetKeys("", "")
	expect(`^Bucket .*: FAILED: .*AWS_ACCESS_KEY_ID.*\nForward hub: ok: .*\nerror: 1 of 2 connections failed`,
		"--connect")
}
