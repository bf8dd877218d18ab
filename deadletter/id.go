package deadletter

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// NewID returns the id for a letter with the given identity, which no other
// message may share, or a random id if identity is empty.
func NewID(identity string) string {
	if identity == "" {
		identity = rand.Text()
	}
	sum := sha256.Sum256([]byte(identity))
	return hex.EncodeToString(sum[:12])
}

// Fingerprint tells messages apart where an id cannot: a record can be copied
// from one message to another, and its id with it.
type Fingerprint [16]byte

// Fingerprint covers the whole message, and takes its headers in any order. It is
// the same in every release.
func (m Message) Fingerprint() Fingerprint {
	var sum Fingerprint
	sum.add("message", m.Key, m.Payload)
	for _, header := range m.Headers {
		sum.add("header", []byte(header.Name), []byte(header.Type), header.Value)
	}
	for name, value := range m.Properties {
		sum.add("property", []byte(name), []byte(value))
	}
	return sum
}

// add is a sum, in which order does not count and repeats do.
func (f *Fingerprint) add(kind string, parts ...[]byte) {
	hash := sha256.New()
	hash.Write([]byte(kind))
	var scratch [sha256.Size]byte
	for _, part := range parts {
		length := int64(len(part))
		if part == nil {
			length = -1
		}
		hash.Write(binary.AppendVarint(scratch[:0], length))
		hash.Write(part)
	}
	digest := hash.Sum(scratch[:0])
	for i := 0; i < len(f); i += 8 {
		binary.BigEndian.PutUint64(f[i:], binary.BigEndian.Uint64(f[i:])+binary.BigEndian.Uint64(digest[i:]))
	}
}

// SecondID is the id that a store gives l where a different message has l's own.
func (l Letter) SecondID() string { return l.ID + l.Fingerprint().idSuffix() }

func (f Fingerprint) idSuffix() string { return "-" + hex.EncodeToString(f[:8]) }
