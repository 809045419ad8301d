package conn

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"skerry/internal/testkit/certstest"
	"skerry/internal/testkit/vfstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// encrypter encrypts a TLS 1.3 client's records of handshake messages, which crypto/tls has no call to send.
func encrypter(keyLog string) func(number byte, message []byte) []byte {
	_, line, _ := strings.Cut(keyLog, "CLIENT_TRAFFIC_SECRET_0")
	secret := must(hex.DecodeString(strings.Fields(line)[1]))
	expand := func(label string, size byte) []byte {
		return must(hkdf.Expand(sha256.New, secret, string([]byte{0, size, byte(len(label))})+label+"\x00", int(size)))
	}
	aead := must(cipher.NewGCM(must(aes.NewCipher(expand("tls13 key", 16)))))
	return func(number byte, message []byte) []byte {
		const handshake, data = 22, 23
		nonce, size := expand("tls13 iv", 12), len(message)+1+aead.Overhead()
		nonce[11] ^= number
		header := []byte{data, 3, 3, byte(size >> 8), byte(size)}
		return append(header, aead.Seal(nil, nonce, append(message, handshake), header)...)
	}
}

func TestALongMessageAfterTheHandshakeIsNotGathered(t *testing.T) {
	authority := certstest.NewAuthority(t.TempDir(), "ca")
	files := authority.Issue("server")
	files.CA = authority.File
	material := must(files.Load())
	_, dial := serveFour(t, Listener{TLS: &tls.Config{Certificates: material.Own, SessionTicketsDisabled: true}})
	var keyLog strings.Builder
	socket := dial()
	socket.SetDeadline(time.Now().Add(time.Minute))
	client := tls.Client(socket, &tls.Config{RootCAs: material.CAs, ServerName: "localhost", KeyLogWriter: &keyLog})
	if err := client.Handshake(); err != nil {
		t.Fatal(err)
	}
	if client.ConnectionState().CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
		vfstest.Lacking(t, "this CPU has no AES instructions")
	}
	seal := encrypter(keyLog.String())
	records := seal(0, []byte{11, 4, 0, 0}) // a certificate of 256 KiB follows
	for i := range byte(8) {
		records = append(records, seal(1+i, make([]byte, 16<<10))...)
	}
	_, _ = socket.Write(records) // the server may hang up in the middle
	_, err := io.ReadAll(client)
	if errors.Is(err, os.ErrDeadlineExceeded) || err != nil && strings.Contains(err.Error(), "bad record MAC") {
		t.Errorf("got %v, want the connection closed for the message's length", err)
	}
}
