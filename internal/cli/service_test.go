package cli_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

// service is a live consumer, billing. A payload that starts with "declined",
// "timeout" or "malformed" fails, until that cause is fixed, and so does JSON with "EURO".
type service struct {
	publisher message.Publisher
	stop      func() error

	mu      sync.Mutex
	fixed   map[string]bool
	counts  map[string]int
	changed chan struct{}
}

// controlService is: service start [VERSION] | stop | fix CAUSE | receives N CAUSE.
func (s *scriptState) controlService(ts *testscript.TestScript, args []string) {
	switch args[0] {
	case "start":
		s.service = &service{fixed: map[string]bool{}, counts: map[string]int{}, changed: make(chan struct{})}
		s.service.start(ts, s.drivers, strings.Join(args[1:], ""))
	case "stop":
		ts.Check(s.service.stop())
	case "fix":
		s.service.change(func() { s.service.fixed[args[1]] = true })
	case "receives":
		for i := range integer(ts, args[1]) {
			msg := message.NewMessage(fmt.Sprint(args[2], i), fmt.Appendf(nil, "%s %d", args[2], i))
			brokers.SetKey(msg, fmt.Sprintf("%s-%d", args[2], i))
			ts.Check(s.service.publisher.Publish(ts.Getenv("TOPIC"), msg))
		}
	default:
		ts.Fatalf("the service cannot %s", args[0])
	}
}

func (v *service) start(ts *testscript.TestScript, drivers []brokers.Driver, version string) {
	cfg, err := brokers.LoadConfig(ts.Getenv("MULLIGAN_CONFIG"))
	ts.Check(err)
	opts := []brokers.Option{
		brokers.WithLogger(slog.New(slog.DiscardHandler)),
		brokers.WithVersion(version),
		brokers.OnRetry(func(context.Context, deadletter.Letter) { v.change(func() { v.counts["retried"]++ }) }),
		brokers.OnDeadLetter(func(context.Context, deadletter.Letter) { v.change(func() { v.counts["dead"]++ }) }),
	}
	for _, driver := range drivers {
		opts = append(opts, driver)
	}
	client, err := brokers.Open(context.Background(), cfg, opts...)
	ts.Check(err)
	v.publisher, err = client.Publisher("main")
	ts.Check(err)
	subscriber, err := client.Subscriber("billing")
	ts.Check(err)
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	ts.Check(err)
	router.AddConsumerHandler("billing", ts.Getenv("TOPIC"), subscriber, v.handle).AddMiddleware(middleware.Retry())

	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	select {
	case <-router.Running():
	case err := <-ended:
		ts.Fatalf("the service did not start: %v", errors.Join(err, client.Close()))
	}
	v.stop = sync.OnceValue(func() error { return errors.Join(router.Close(), <-ended, client.Close()) })
	ts.Defer(func() { _ = v.stop() })
}

func (v *service) handle(msg *message.Message) (err error) {
	cause, n, _ := strings.Cut(string(msg.Payload), " ")
	v.change(func() {
		err = map[string]error{
			"declined":  fmt.Errorf("charge card %s: declined", n),
			"timeout":   fmt.Errorf("dial 10.0.0.%s:443: timeout", n),
			"malformed": retry.Permanent(fmt.Errorf("order %s is malformed", n)),
		}[cause]
		if bytes.Contains(msg.Payload, []byte(`"EURO"`)) {
			err = retry.Permanent(errors.New("unknown currency"))
		}
		if err == nil || v.fixed[cause] {
			err = nil
			v.counts["handled"]++
			v.counts[fmt.Sprintf("%q key=%s tenant=%s", msg.Payload, brokers.Key(msg), msg.Metadata.Get("tenant"))]++
		}
	})
	return err
}

func (v *service) change(apply func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	apply()
	close(v.changed)
	v.changed = make(chan struct{})
}

// reach returns the count of event, once that is at least want or patience has run out.
func (v *service) reach(event string, want int) int {
	for deadline := time.After(patience); ; {
		v.mu.Lock()
		count, changed := v.counts[event], v.changed
		v.mu.Unlock()
		if count >= want {
			return count
		}
		select {
		case <-changed:
		case <-deadline:
			return count
		}
	}
}

// await N EVENT waits for the service's count of "dead", "retried", "handled"
// or one handled message, and fails if it has gone past N. With N+ it may have.
func (s *scriptState) await(ts *testscript.TestScript, args []string) {
	digits, orMore := strings.CutSuffix(args[0], "+")
	want := integer(ts, digits)
	if got := s.service.reach(args[1], want); got < want || got > want && !orMore {
		ts.Fatalf("%s: %d times, want %s", args[1], got, args[0])
	}
}

// interrupt is: ctrl-c N mulligan ARGS..., pressed once the service has handled N in all.
func (s *scriptState) interrupt(ts *testscript.TestScript, args []string) {
	ctx, cancel := context.WithCancel(context.Background())
	handled := integer(ts, args[0])
	var finger sync.WaitGroup
	defer finger.Wait()
	finger.Go(func() {
		defer cancel()
		s.service.reach("handled", handled)
	})
	run(ctx, ts, 1, s.process(ts, args[2:]))
}
