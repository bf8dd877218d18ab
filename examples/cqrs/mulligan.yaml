brokers:
  main:
    url: ${BROKER_URL:-memory://} # on AWS use sns://, since two consumers read the events
    provision: true

retry: {initial_delay: 500ms}

# Each handler, and each group, has the consumer of its name.
consumers:
  deposit:
    topic: commands.bank.Deposit
  statements:
    topic: events.bank
  # Too long for the name of an SQS queue, so there it is shortened.
  notifications.SendWelcomeLetterToTheCustomerOnceTheirAccountHasBeenOpened:
    topic: events.bank
