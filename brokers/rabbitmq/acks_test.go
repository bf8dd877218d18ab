package rabbitmq

import (
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
)

type frame struct {
	tag      uint64
	multiple bool
}

type frames struct {
	amqp.Acknowledger
	sent chan frame
}

func (f frames) Ack(tag uint64, multiple bool) error {
	f.sent <- frame{tag, multiple}
	return nil
}

func TestAcknowledgementsShareFramesAndNeverCoverAnUnsettledDelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		channel := frames{sent: make(chan frame, 10)}
		batcher := newAckBatcher(channel)
		batcher.setPrefetch(256)
		go batcher.run(t.Context())
		tagged := func(tag uint64) *delivery { return &delivery{raw: amqp.Delivery{DeliveryTag: tag}} }
		for tag := range uint64(8) {
			batcher.track(tagged(tag + 1))
		}
		after := func(wait time.Duration, tags ...uint64) (sent []frame) {
			for _, tag := range tags {
				batcher.ack(tagged(tag))
			}
			for time.Sleep(wait); len(channel.sent) > 0; {
				sent = append(sent, <-channel.sent)
			}
			return sent
		}
		assert.Equal(t, []frame{{2, true}}, after(2*ackLinger, 2, 1, 4, 5))
		assert.Equal(t, []frame{{5, true}}, after(2*ackLinger, 3))
		assert.Equal(t, []frame{{8, false}, {7, false}}, after(2*gapLinger, 8, 7))
		assert.Equal(t, []frame{{6, true}}, after(2*ackLinger, 6))

		for tag := range uint64(3) {
			batcher.track(tagged(tag + 9))
		}
		assert.Empty(t, after(0, 10, 11))
		assert.NoError(t, batcher.hurry(map[uint64]bool{11: true}))
		assert.Equal(t, []frame{{11, false}}, after(0))
		assert.Equal(t, []frame{{10, true}}, after(2*ackLinger, 9))
	})
}
