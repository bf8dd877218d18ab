package bench_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/middleware"
)

var fleetSize = flag.Int("consumers", 200, "how many consumers BenchmarkIdleFleet has")

const idleFleet = "idle fleet"

const (
	// fleetBurst is how many messages each consumer handles before it idles.
	fleetBurst    = 100
	fleetSettling = 15 * time.Second
	fleetIdling   = 30 * time.Second
)

// BenchmarkIdleFleet reports what one process uses for many Kafka consumers with
// default settings, once each has handled a burst and has nothing more to do.
func BenchmarkIdleFleet(b *testing.B) {
	require.Positive(b, *fleetSize, "-consumers")
	handled := *fleetSize * fleetBurst
	for b.Loop() {
		// One message never comes, so the process runs until it is stopped.
		tr := trial{Contender: idleFleet, Queue: newTopic(b, kinds()[0]), Fleet: *fleetSize, Work: work{Count: handled + 1}}
		tr.provisionFleet(b)
		p := tr.start(b)
		for _, q := range tr.fleet() {
			q.await(b, func(d depths) bool { return d == depths{members: 1} })
		}
		time.Sleep(fleetSettling)
		before := p.cpu(b)
		time.Sleep(fleetIdling)
		b.ReportMetric(100*(p.cpu(b)-before).Seconds()/fleetIdling.Seconds(), "%-of-a-core")
		b.ReportMetric(float64(p.sockets(b)), "sockets")
		r := p.stop(b)
		require.Equal(b, handled, bytes.Count(r.Calls, []byte{1}), "messages that were handled once")
		b.ReportMetric(float64(r.Goroutines), "goroutines")
		b.ReportMetric(r.megabytes(), "peak-MB")
	}
	b.ReportMetric(0, "ns/op")
}

// fleet returns a queue for each consumer. Their topics are named after the trial's, and so are deleted with it.
func (tr trial) fleet() []queue {
	queues := make([]queue, tr.Fleet)
	for i := range queues {
		queues[i] = queue{URL: tr.Queue.URL, Topic: tr.Queue.Topic + "-" + strconv.Itoa(i), Consumer: "c" + strconv.Itoa(i)}
	}
	return queues
}

func (tr trial) openFleet(ctx context.Context) (*brokers.Client, error) {
	consumers := map[string]brokers.ConsumerConfig{}
	for _, q := range tr.fleet() {
		consumers[q.Consumer] = brokers.ConsumerConfig{Topic: q.Topic}
	}
	return brokers.Open(ctx, brokers.Config{
		Brokers: map[string]brokers.BrokerConfig{"main": {URL: tr.Queue.URL, Provision: true}}, Consumers: consumers,
	}, kafka.Driver(), brokers.WithLogger(slog.New(slog.DiscardHandler)))
}

// provisionFleet creates each consumer's topics, and publishes its burst.
func (tr trial) provisionFleet(b *testing.B) {
	client, err := tr.openFleet(b.Context())
	require.NoError(b, err)
	defer client.Close()
	publisher, err := client.Publisher("main")
	require.NoError(b, err)

	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(16)
	for i, q := range tr.fleet() {
		group.Go(func() error {
			if err := client.Prepare(ctx, q.Consumer); err != nil {
				return err
			}
			burst := make([]*message.Message, fleetBurst)
			for j := range burst {
				number := i*fleetBurst + j
				burst[j] = message.NewMessage(strconv.Itoa(number), payloadOf(number, kibibyte))
				brokers.SetKey(burst[j], burst[j].UUID)
			}
			return publisher.Publish(q.Topic, burst...)
		})
	}
	require.NoError(b, group.Wait())
}

func consumeAsFleet(ctx context.Context, tr trial, t *tally) (err error) {
	client, err := tr.openFleet(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	router.AddMiddleware(middleware.Retry())
	for _, q := range tr.fleet() {
		subscriber, err := client.Subscriber(q.Consumer)
		if err != nil {
			return err
		}
		router.AddConsumerHandler(q.Consumer, q.Topic, subscriber, func(msg *message.Message) error { return t.handle(msg.Payload) })
	}
	return router.Run(ctx)
}

func (p *process) sockets(b *testing.B) (count int) {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.cmd.Process.Pid))
	require.NoError(b, err)
	require.NotEmpty(b, descriptors)
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have been closed since
		if strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}
