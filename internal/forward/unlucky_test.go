package forward_test

import (
	"net/http"
	"testing"

	"skerry/internal/badlink"
	"skerry/internal/s3test"
)

const uncompressed = "\ncompression = \"none\"\n"

func TestARestoreOfATopicThatIsNewerThanItsLineageRepeatsNothing(t *testing.T) {
	centre, s3 := startCentre(t, ""), s3test.Start(t)
	centre.link.Set(badlink.State{Down: true})
	box := centre.startSite("north", "pattern = \".*\"\n"+s3.TOML()+"upload_interval = '100ms'\n")
	box.create("first", 1) // After noting this one, the box pauses.
	box.create("events", 1)
	box.put("events", "uploaded")
	eventually(t, "the upload", func() bool { return *box.trace("events", 0).InBucket })
	s3.Inject(func(*http.Request) s3test.Fault { return s3test.Unavailable })
	centre.link.Set(badlink.State{})
	centre.expect("north.events", "uploaded")
	must(t, box.Close())
	s3.Inject(nil)

	box.restore()
	box.put("events", "later")
	centre.expect("north.events", "uploaded", "later")
}
