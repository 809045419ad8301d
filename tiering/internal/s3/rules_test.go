package s3

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/s3test"
)

func deny(w http.ResponseWriter, code string) {
	w.WriteHeader(http.StatusForbidden)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func TestCorrectedKeysAreUsedWithoutAReload(t *testing.T) {
	t.Parallel()
	b := answering(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=right/") {
			deny(w, "InvalidAccessKeyId")
		}
	})
	wantErr(t, b.Put(t.Context(), "a", nil), bucket.ErrDenied)
	check(t, os.WriteFile(b.settings.CredentialsFile, []byte(idName+"=right\n"), 0o600))
	wantErr(t, b.Put(t.Context(), "a", nil), bucket.ErrDenied)
	check(t, os.WriteFile(b.settings.CredentialsFile, []byte(idName+"=right\n"+secretName+"=hush\n"), 0o600))
	check(t, b.Put(t.Context(), "a", nil))
}

func TestKeysThatMayListOnlyAPrefix(t *testing.T) {
	t.Parallel()
	b := answering(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Get("prefix") == "there":
			_, _ = io.WriteString(w, "<ListBucketResult><Contents><Key>there</Key></Contents></ListBucketResult>")
		case query.Has("list-type"):
			_, _ = io.WriteString(w, "<ListBucketResult></ListBucketResult>")
		case query.Has("uploads") && r.Method == http.MethodPost:
			_, _ = io.WriteString(w,
				"<InitiateMultipartUploadResult><UploadId>7</UploadId></InitiateMultipartUploadResult>")
		default:
			_, _ = io.Copy(io.Discard, r.Body)
			deny(w, "AccessDenied")
		}
	})
	_, err := b.Get(t.Context(), "absent")
	wantErr(t, err, bucket.ErrNotFound)
	_, err = b.GetRange(t.Context(), "there", 0, 1)
	wantErr(t, err, bucket.ErrDenied)

	wantErr(t, b.Upload(t.Context(), "site/a", bytes.NewReader(large()), bucket.MaxSingleBytes+1), bucket.ErrDenied)
	uploads, err := b.Unfinished(t.Context(), "site/")
	check(t, err)
	if len(uploads) != 1 || uploads[0].ID != "7" {
		t.Errorf("the unfinished uploads are %v", uploads)
	}
}

func TestRulesThatMatterAreFound(t *testing.T) {
	t.Parallel()
	const (
		versions = "<NoncurrentVersionExpiration><NoncurrentDays>7</NoncurrentDays></NoncurrentVersionExpiration>"
		markers  = "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>"
		expiry   = "<Expiration><Days>30</Days></Expiration>"
	)
	under := func(prefix string) string { return "<Filter><Prefix>" + prefix + "</Prefix></Filter>" }
	move := func(class string) string {
		return "<Transition><Days>1</Days><StorageClass>" + class + "</StorageClass></Transition>"
	}
	for rule, want := range map[string]Rules{
		"":                              {Unread: true},
		versions + markers:              {ExpiresVersions: true},
		under("south/") + versions:      {},
		under("south/") + expiry:        {},
		under("north/objects") + expiry: {Harmful: []string{"r"}},
		move("GLACIER"):                 {Harmful: []string{"r"}},
		move("STANDARD_IA"):             {},
	} {
		got, err := answering(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Query().Has("versioning"):
				fmt.Fprint(w, "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
			case rule == "":
				deny(w, "AccessDenied")
			default:
				fmt.Fprintf(w, "<LifecycleConfiguration><Rule><ID>r</ID><Status>Enabled</Status>%s</Rule>"+
					"</LifecycleConfiguration>", rule)
			}
		}).Rules(t.Context(), "north/")
		want.Versioned = true
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", rule, got, err)
		}
	}
}

func TestATrialLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for header, want := range map[string]string{
		"": "", "If-None-Match": "ignores If-None-Match", "Range": "ignores ranges",
	} {
		server := s3test.Start(t)
		server.Inject(func(r *http.Request) s3test.Fault { r.Header.Del(header); return s3test.Pass })
		b := connect(t, server)
		err := b.TryWriting(t.Context(), "trial")
		if want == "" {
			check(t, err)
		} else {
			wantMessage(t, err, want)
		}
		objects, err := b.List(t.Context(), "", "")
		check(t, err)
		uploads, err := b.Unfinished(t.Context(), "")
		check(t, err)
		wantEqual(t, len(objects)+len(uploads), 0)
	}
}
