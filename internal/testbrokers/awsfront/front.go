// Package awsfront stands between the AWS SDK and moto, and refuses what SQS
// and SNS refuse but moto accepts. It also counts calls, injects faults and plays
// the service's quirks. It works on the wire format, and imports neither the SDK
// nor the product.
package awsfront

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

// A Front is an SQS and SNS endpoint on loopback. Fronts on the same moto see
// the same queues; each has its own counts and hook.
type Front struct {
	// URL is the endpoint to give to the SDK.
	URL string

	moto   *upstream
	memory *memory
	server *httptest.Server
	cancel context.CancelFunc
	counts laggingCounts
	quirks *quirkState

	mu    sync.Mutex
	calls map[string]int
	hook  Hook
}

// New starts a front on the tests' moto, and closes it when the test ends. It
// skips under -short. Call SetEnv in TestMain to give the SDK its credentials.
func New(t testing.TB) *Front {
	t.Helper()
	f := Start(testbrokers.Moto(t))
	t.Cleanup(f.Close)
	return f
}

// Start starts a front on the moto at endpoint. The caller must Close it.
func Start(endpoint string) *Front {
	return start(endpoint, sharedMemory(endpoint))
}

func start(endpoint string, m *memory) *Front {
	ctx, cancel := context.WithCancel(context.Background())
	f := &Front{moto: newUpstream(endpoint), memory: m, cancel: cancel, quirks: newQuirkState(), calls: map[string]int{}}
	f.server = httptest.NewUnstartedServer(http.HandlerFunc(f.serve))
	f.server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	f.server.Start()
	f.URL = f.server.URL
	return f
}

// SetEnv gives the whole process static credentials and turns off the instance
// metadata service. It is for TestMain: t.Setenv rules out parallel tests.
func SetEnv() {
	for name, value := range testbrokers.AWSEnv() {
		if err := os.Setenv(name, value); err != nil {
			panic(fmt.Errorf("awsfront: set %s: %w", name, err))
		}
	}
}

// Close ends the long polls in progress and waits for every call to return.
func (f *Front) Close() {
	f.cancel()
	f.server.Close()
	f.moto.transport.CloseIdleConnections()
}

// Calls returns how many requests have arrived for each action, such as
// "SendMessageBatch". Refused ones count, and so does each of the SDK's retries.
func (f *Front) Calls() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.calls)
}

// SetHook has hook decide the fault of each later call. A nil hook injects none.
func (f *Front) SetHook(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

func (f *Front) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	req, err := parse(r, body)

	f.mu.Lock()
	f.calls[req.action]++
	hook := f.hook
	f.mu.Unlock()

	if err != nil {
		req.protocol.refuse(badRequest("SerializationException", "%v", err)).write(w)
		return
	}
	fault := f.chooseFault(r.Context(), req, hook)
	reply, err := f.answer(r.Context(), req, fault)
	if err != nil {
		reply = req.protocol.refuse(&Error{Status: http.StatusServiceUnavailable, Code: "ServiceUnavailable", Message: "moto: " + err.Error()})
	}
	if fault.LoseReply {
		panic(http.ErrAbortHandler)
	}
	reply.write(w)
}
