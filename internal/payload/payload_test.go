package payload_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/payload"
)

// The gzip and zstd commands compressed these.
const (
	order     = `{"id":17}`
	gzipOrder = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xab\x56\xca\x4c\x51\xb2\x32\x34\xaf\x05\x00\x44\x2e\x6a\x1d\x09\x00\x00\x00"
	zstdOrder = "\x28\xb5\x2f\xfd\x04\x58\x49\x00\x00\x7b\x22\x69\x64\x22\x3a\x31\x37\x7d\x32\x59\xf1\x05"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type schemasFunc func(deadletter.Message) ([]byte, string, error)

func (f schemasFunc) Decode(_ context.Context, msg deadletter.Message) ([]byte, string, error) {
	return f(msg)
}

func decode(data string, schemas payload.Schemas) payload.Decoded {
	return payload.Decode(context.Background(), deadletter.Message{Payload: []byte(data)}, schemas)
}

func gzipped(data string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(data))
	_ = w.Close()
	return out.String()
}

func zstdStream(data string) string {
	var out bytes.Buffer
	w, _ := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1))
	_, _ = w.Write([]byte(data))
	_ = w.Close()
	return out.String()
}

// In a bubble the clock stands still, so that a busy machine cannot run into the time limit.
func TestCompressionIsUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := string(make([]byte, payload.MaxSize))
		for _, c := range []struct{ stored, encoding, want string }{
			{"plain text", "", "plain text"},
			{gzipOrder, "gzip", order},
			{zstdOrder, "zstd", order},
			{gzipOrder + gzipOrder, "gzip", order + order},
			{zstdOrder + zstdOrder, "zstd", order + order},
			{"\x50\x2a\x4d\x18\x01\x00\x00\x00x" + zstdOrder, "zstd", order},
			{gzipped(gzipped(zstdOrder)), "gzip, gzip, zstd", order},
			{gzipped(""), "gzip", ""},
			{gzipped(full), "gzip", full},
			{zstdStream(full), "zstd", full},
		} {
			got := decode(c.stored, nil)
			require.NoError(t, got.Err)
			assert.Equal(t, c.encoding, got.Encoding)
			assert.True(t, c.want == string(got.Data) && bytes.Equal(got.Data, got.Plain), c.encoding)
		}
	})
}

func TestJSONAndEmptyPayloadsCostNothing(t *testing.T) {
	var schemas payload.Schemas = schemasFunc(func(deadletter.Message) ([]byte, string, error) { panic("called") })
	for _, stored := range [][]byte{nil, {}, []byte("{broken"), []byte("[1]")} {
		var got payload.Decoded
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			got = payload.Decode(t.Context(), deadletter.Message{Payload: stored}, schemas)
		}))
		assert.Equal(t, payload.Decoded{Data: stored, Plain: stored}, got)
	}
}

func TestBombsAndDamageLeaveThePayloadAsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		zeros := string(make([]byte, 4<<20))
		repeat := func(member string) string { return string(bytes.Repeat([]byte(member), 500)) }
		for _, c := range [][2]string{
			{repeat(gzipped(zeros)), "limit of 8 MiB"},
			{gzipped(repeat(zstdStream(zeros))), "limit of 8 MiB"},
			{gzipped(zeros + zeros + "x"), "limit of 8 MiB"},
			{"\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00", "limit of 8 MiB"}, // a window of 1 GiB
			{gzipped(gzipped(gzipped(gzipOrder))), "limit of 3 times"},
			{gzipOrder[:15], "gzip: the payload is cut short"},
			{zstdOrder[:12], "zstd: the payload is cut short"},
			{gzipOrder[:len(gzipOrder)-1] + "x", "gzip: the payload is damaged"},
		} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			got := decode(c[0], nil)
			runtime.ReadMemStats(&after)
			assert.ErrorContains(t, got.Err, c[1])
			assert.True(t, c[0] == string(got.Data) && bytes.Equal(got.Data, got.Plain))
			assert.Empty(t, got.Encoding)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
		}
	})
}

func TestSchemasSeeTheDecompressedPayload(t *testing.T) {
	got := decode(gzipped("binary"), schemasFunc(func(msg deadletter.Message) ([]byte, string, error) {
		return []byte(`"` + string(msg.Payload) + `"`), "Quoted", nil
	}))
	assert.Equal(t, payload.Decoded{Data: []byte(`"binary"`), Plain: []byte("binary"), Encoding: "gzip, Quoted"}, got)

	got = decode(gzipped("text"), schemasFunc(func(deadletter.Message) ([]byte, string, error) { return nil, "", nil }))
	assert.Equal(t, payload.Decoded{Data: []byte("text"), Plain: []byte("text"), Encoding: "gzip"}, got)
}

func TestAFailingSchemaKeepsWhatWasDecompressed(t *testing.T) {
	for want, schemas := range map[string]schemasFunc{
		"unavailable":    func(deadletter.Message) ([]byte, string, error) { return nil, "", payload.ErrUnavailable },
		"crashed":        func(msg deadletter.Message) ([]byte, string, error) { panic(string(msg.Payload)) },
		"limit of 8 MiB": func(deadletter.Message) ([]byte, string, error) { return make([]byte, payload.MaxSize+1), "X", nil },
	} {
		got := decode(gzipped("secret"), schemas)
		require.ErrorContains(t, got.Err, want)
		assert.NotContains(t, got.Err.Error(), "secret")
		assert.Equal(t, payload.Decoded{Data: []byte(gzipped("secret")), Plain: []byte("secret"), Err: got.Err}, got)
	}
}

func TestACancelledContextStopsDecompression(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, payload.Decode(ctx, deadletter.Message{Payload: []byte(zstdOrder)}, nil).Err, context.Canceled)
}

func TestDecodingIsConcurrentInsideAndOutsideABubble(t *testing.T) {
	run := func(t *testing.T) {
		var all sync.WaitGroup
		for range 16 {
			all.Go(func() { assert.Equal(t, order, string(decode(gzipped(zstdOrder), nil).Data)) })
		}
		all.Wait()
	}
	synctest.Test(t, run)
	run(t)
}

func FuzzDecode(f *testing.F) {
	for _, whole := range []string{gzipOrder, zstdOrder} {
		for i := range len(whole) {
			f.Add([]byte(whole[:i]))
			f.Add([]byte(whole[:i] + "\xff" + whole[i+1:]))
		}
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		before := string(stored)
		got := payload.Decode(t.Context(), deadletter.Message{Payload: stored}, nil)
		assert.Equal(t, before, string(stored))
		if got.Err != nil {
			assert.NotContains(t, got.Err.Error(), "crashed")
			assert.Equal(t, before, string(got.Data))
		}
		assert.Equal(t, order, string(decode(zstdOrder, nil).Data), "a reused decoder is unharmed")
	})
}

func BenchmarkDecode(b *testing.B) {
	for name, stored := range map[string]string{"json": order, "gzip": gzipOrder, "zstd": zstdOrder} {
		msg := deadletter.Message{Payload: []byte(stored)}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				payload.Decode(b.Context(), msg, nil)
			}
		})
	}
}
