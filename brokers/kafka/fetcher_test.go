package kafka_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAnIdleConsumerComesBackToOneLongPollOfAllItsPartitions(t *testing.T) {
	a := newApp(t)
	a.broker.Partitions = 3
	op := a.operator()
	polls := make(chan *kmsg.FetchRequest, 1000)
	a.driver = (&imitation{before: func(request kmsg.Request) {
		if poll, ok := request.(*kmsg.FetchRequest); ok {
			polls <- poll
		}
	}}).driver(t)
	// These overfill the buffers, so that partitions drop out of the polls and come back.
	backlog := bare(a.topic, numbered("order", 60)...)
	for _, record := range backlog {
		record.Value = sarama.ByteEncoder(make([]byte, 200<<10))
	}
	a.produce(nil, backlog...)
	handler, handled := collect()
	a.start(handler)
	for range backlog {
		receive(t, handled)
	}
	op.awaitIdle()

	for whole, deadline := 0, time.Now().Add(timeLimit); whole < 2 && assert.True(t, time.Now().Before(deadline)); {
		poll, partitions := receive(t, polls), 0
		for _, topic := range poll.Topics {
			partitions += len(topic.Partitions)
		}
		whole++
		if partitions < 3*3 || poll.MaxWaitMillis < 2000 || len(polls) > 0 {
			whole = 0
		}
	}
}
