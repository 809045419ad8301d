package codec

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/snappy"
)

func TestSnappyStreamAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	read := 0
	for round := range 600 {
		var plain []byte
		for size := 1 + random.IntN(1<<(10+round%10)); len(plain) < size; {
			distance, repeats := 1+random.IntN(1<<random.IntN(17)), random.IntN(2) == 0
			for range random.IntN(400) {
				if repeats && distance <= len(plain) {
					plain = append(plain, plain[len(plain)-distance])
				} else {
					plain = append(plain, byte(random.Uint32()))
				}
			}
		}
		block := snappy.Encode(nil, plain)
		if damaged := round%3 == 0; damaged && len(block) > 3 {
			block[3+random.IntN(len(block)-3)] ^= 1 << random.IntN(8)
		}
		want, wantErr := snappy.DecodeStrict(nil, block)
		var got []byte
		reach, err := snappyWindow(block)
		if err == nil {
			got, err = io.ReadAll(newSnappyStream(block, make([]byte, reach)))
		}
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("round %d: got %d bytes and %v, want %d and %v", round, len(got), err, len(want), wantErr)
		}
		if err == nil && reach < len(plain) {
			read++
		}
	}
	if read < 50 {
		t.Errorf("only %d blocks went round their window", read)
	}
}
