package brokertest

import (
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

// G8, consumers are separate.
var consumerChecks = []check{
	consumersKeepTheirFailuresToThemselves,
}

func consumersKeepTheirFailuresToThemselves(s *scenario) {
	const email = "email"
	s.consumers = []string{billing, email}
	if s.target.OneConsumer {
		_, err := s.tryOpen(s.config())
		var refusal *brokers.ConfigError
		require.ErrorAs(s, err, &refusal, "a second consumer is refused")
		return
	}
	s.start(func(msg *message.Message) error {
		if msg.UUID == "billing-fails" && message.HandlerNameFromCtx(msg.Context()) == email {
			return nil
		}
		return fail(msg)
	})
	s.publish(order("both-fail"), order("billing-fails"))

	assert.ElementsMatch(s, []string{"both-fail", "billing-fails"}, s.requireArrivals(billing, 2).ids())
	assert.Equal(s, []string{"both-fail"}, s.requireArrivals(email, 1).ids())
	calls := s.all(called)
	assert.Equal(s, upTo(3), calls.by(billing).of("both-fail").attempts())
	assert.Equal(s, upTo(3), calls.by(email).of("both-fail").attempts())
	assert.Equal(s, upTo(3), calls.by(billing).of("billing-fails").attempts())
	assert.Equal(s, upTo(1), calls.by(email).of("billing-fails").attempts())
	for _, arrival := range s.all(arrived) {
		letter := s.letterIn(arrival)
		assert.Equal(s, arrival.Consumer, letter.Consumer)
		assert.Equal(s, 3, letter.Attempts)
	}
}
