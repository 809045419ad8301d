package extent

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
)

func FuzzList(f *testing.F) {
	object := Object{1, 2, 3}
	f.Add(List{
		{Kind: Inline, Data: []byte("x")}, {Kind: Own, Object: object, Size: 9},
		{Kind: Shared, Object: object, Size: 9, Offset: 4},
		{Kind: Page, Object: object, Size: 9, Depth: 1, Span: 90},
	}.AppendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := Decode(&kbin.Reader{Src: data})
		if err != nil {
			return
		}
		stored := l.AppendTo(nil)
		again, err := DecodePage(Extent{Checksum: Checksum(0, stored), Span: l.Span(), Depth: maxDepth + 1}, stored)
		if err != nil || !bytes.Equal(again.AppendTo(nil), stored) {
			t.Fatalf("%+v is read back as %+v (error: %v)", l, again, err)
		}
	})
}
