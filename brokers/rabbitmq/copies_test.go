package rabbitmq_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/retry"
)

func TestACopyThatIsTooLargeCostsTheOthersInItsBatchNothing(t *testing.T) {
	t.Parallel()
	const count, every = 300, 50
	s := newSandbox(t)
	s.provision()
	s.raw(func(channel *amqp.Channel) error {
		for i := range count {
			msg := amqp.Publishing{Body: fmt.Appendf(nil, "%06d", i)}
			if i%every == every/2 { // it leaves a frame no room for a failure record
				msg.Headers = amqp.Table{"bulk": strings.Repeat("x", 128<<10-150)}
			}
			if err := channel.PublishWithContext(t.Context(), "", queue, true, false, msg); err != nil {
				return err
			}
		}
		return nil
	})
	s.serve(func(*message.Message) error { return retry.Permanent(errDeclined) })
	s.await("the dead letters", func() bool { return s.inspect(queue+"-dlq").Messages >= count })

	letters, _ := s.list(s.store())
	payloads, bare := map[string]bool{}, 0
	for _, letter := range letters {
		payloads[string(letter.Payload)] = true
		if letter.Error != errDeclined.Error() {
			bare++
		}
	}
	assert.Equal(t, []int{count, count, count / every}, []int{len(letters), len(payloads), bare})
}
