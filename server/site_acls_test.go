package server_test

import (
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health"
	"skerry/internal/testkit/s3test"
	"skerry/server"
)

// answersOn reports whether a request on a connection gets an answer.
func answersOn(c net.Conn) bool {
	_, err := c.Write(new(kmsg.RequestFormatter).AppendRequest(nil, &kmsg.ApiVersionsRequest{}, 1))
	var size int32
	if err == nil {
		err = binary.Read(c, binary.BigEndian, &size)
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, c, int64(size))
	}
	return err == nil
}

func TestAReadOnlyBrokerKeepsTheNetworkOutOfASiteWithACLs(t *testing.T) {
	t.Parallel()
	const aclsOn = "[security]\nacls = true\n"
	s3 := s3test.Start(t)
	o := &operator{t: t}
	siteOptions := tieredOptions(t, s3, "")
	runSite := func(top string) {
		siteOptions.Config = tieredOptions(t, s3, top).Config
		b, err := server.Start(siteOptions)
		o.must(err)
		o.must(b.Close()) // It uploads as it stops.
	}
	office := func(listen, top string, ignore bool) server.Options {
		options := tieredOptions(t, s3, top)
		options.ReadOnly, options.IgnoreSiteACLs, options.Listen, options.Admin = true, ignore, listen, "127.0.0.1:0"
		return options
	}
	start := func(options server.Options) *server.Broker {
		b, err := server.Start(options)
		o.must(err)
		t.Cleanup(func() { o.must(b.Close()) })
		return b
	}
	dial := func(b *server.Broker) net.Conn {
		_, port, _ := net.SplitHostPort(b.Addr())
		c, err := net.Dial("tcp", "127.0.0.1:"+port)
		o.must(err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	awaitReason := func(b *server.Broker, words string) {
		o.until("the listener to say "+words, func() bool {
			closed := adminJSON[health.Report](&operator{t: t, broker: b}, "/api/status").Tiering.ClosedListeners
			return closed == nil && words == "" ||
				closed != nil && words != "" && strings.Contains(closed.Reason, words)
		})
	}

	// A site that runs an earlier release stores no profile.
	s3.Inject(func(r *http.Request) s3test.Fault {
		r.URL.Path = strings.Replace(r.URL.Path, "profile.json", r.Method+".json", 1)
		return s3test.Pass
	})
	runSite("")
	open := start(office("0.0.0.0:0", "", false))
	awaitReason(open, "the site has not said")
	o.expectEqual("served while the site's ACLs are unknown", answersOn(dial(open)), false)

	s3.Inject(nil)
	runSite("")
	awaitReason(open, "")
	client := dial(open)
	o.expectEqual("served while they are off", answersOn(client), true)

	runSite(aclsOn)
	awaitReason(open, "has those on")
	o.expectEqual("served on once they are on", answersOn(client), false)

	for name, c := range map[string]struct {
		options server.Options
		served  bool
	}{
		"on loopback":       {office("127.0.0.1:0", "", false), true},
		"told to":           {office("0.0.0.0:0", "", true), true},
		"with its own ACLs": {office("0.0.0.0:0", aclsOn, false), true},
		"that allow anybody": {
			office("0.0.0.0:0", "[kafka]\nallow.everyone.if.no.acl.found = true\n"+aclsOn, false), false,
		},
	} {
		o.expectEqual("served "+name, answersOn(dial(start(c.options))), c.served)
		o.expectEqual("passed offline "+name, server.CheckExposure(c.options) == nil, c.served)
		trials, err := server.Try(t.Context(), c.options)
		o.must(err)
		o.expectEqual("passed online "+name, trials[0].Err == nil, c.served)
	}
}
