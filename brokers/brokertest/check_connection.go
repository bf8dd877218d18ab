package brokertest

import (
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// G10, it keeps running, and says what is wrong.
var connectionChecks = []check{
	lostConnectionShowsInHealthAndRecovers,
	withoutProvisionWhatIsMissingIsNamed,
}

func lostConnectionShowsInHealthAndRecovers(s *scenario) {
	s.skipWithout("SetReachable", s.fixture.SetReachable != nil)
	s.setPolicy(1, 0)
	reconnected := make(chan struct{})
	svc := s.start(func(msg *message.Message) error {
		select {
		case <-reconnected:
		case <-msg.Context().Done():
		}
		return msg.Context().Err()
	})
	s.publish(order("in-flight"))
	s.await(called, "in-flight", 1)
	require.NoError(s, svc.health())

	s.fixture.SetReachable(false)
	s.Cleanup(func() { s.fixture.SetReachable(true) })
	s.poll("the health check to fail", func() error {
		if svc.health() == nil {
			return errors.New("it passes")
		}
		return nil
	})
	s.waitQuietPeriod() // the first tries to connect again are refused
	assert.ErrorContains(s, svc.health(), "broker "+brokerName)

	s.fixture.SetReachable(true)
	s.poll("the health check to pass", svc.health)
	close(reconnected)
	s.poll("the old publisher to work", func() error { return s.publisher().Publish(s.topic, order("after")) })
	s.awaitSuccess("in-flight", "after")
	s.requireNoDeadLetter()
}

func withoutProvisionWhatIsMissingIsNamed(s *scenario) {
	s.fixture.Broker.Provision = false
	client := s.open(s.config())
	// A volatile broker starts empty every time, so it creates what it needs regardless.
	if !s.target.Volatile {
		missing := client.Prepare(s.Context())
		require.ErrorContains(s, missing, s.deadLetterQueue(billing))
		assert.ErrorContains(s, missing, "provision: true")

		subscriber, err := client.Subscriber(billing)
		require.NoError(s, err)
		_, err = subscriber.Subscribe(s.Context(), s.topic)
		assert.EqualError(s, err, missing.Error())
		assert.ErrorContains(s, s.publisher().Publish(s.topic, order("nowhere")), s.topic)
		assert.EqualError(s, s.open(s.config()).Prepare(s.Context()), missing.Error(), "nothing was created")

		s.provision()
	}
	require.NoError(s, client.Prepare(s.Context()))
	s.start(fail)
	s.publish(order("1"))
	s.requireExhausted("1", 3)
}
