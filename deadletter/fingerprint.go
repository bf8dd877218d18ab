package deadletter

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// Fingerprint tells messages apart where an id cannot: a record can be copied
// from one message to another, and its id with it.
type Fingerprint [16]byte

// Fingerprint covers the key, the payload, and the headers' names and values in
// any order. It is the same on every broker and in every release.
func (m Message) Fingerprint() Fingerprint {
	sum := digestOf(nil, m.Key)
	sum = digestOf(sum[:], m.Payload)
	var headers [2]uint64
	for _, header := range m.Headers {
		one := digestOf([]byte(header.Name), header.Value)
		headers[0] += binary.BigEndian.Uint64(one[:])
		headers[1] += binary.BigEndian.Uint64(one[8:])
	}
	binary.BigEndian.PutUint64(sum[:], binary.BigEndian.Uint64(sum[:])+headers[0])
	binary.BigEndian.PutUint64(sum[8:], binary.BigEndian.Uint64(sum[8:])+headers[1])
	return Fingerprint(sum[:16])
}

// SecondID is the id that a store gives l where a different message has l's own.
func (l Letter) SecondID() string { return l.ID + l.Fingerprint().idSuffix() }

func (f Fingerprint) idSuffix() string { return "-" + hex.EncodeToString(f[:8]) }

func digestOf(label, data []byte) (sum [sha256.Size]byte) {
	hash := sha256.New()
	var length [8]byte
	binary.BigEndian.PutUint64(length[:], uint64(len(label)))
	hash.Write(length[:])
	hash.Write(label)
	hash.Write(data)
	hash.Sum(sum[:0])
	return sum
}
