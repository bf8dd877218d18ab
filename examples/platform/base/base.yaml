# What every service has, unless its own file says otherwise.
brokers:
  main:
    url: ${BROKER_URL:-memory://}
    provision: true

naming:
  queue: "{service}.{topic}.{consumer}"

retry: {max_attempts: 3, initial_delay: 100ms}

profiles:
  # A real partner would get minutes and hours.
  partner: {delays: [100ms, 200ms, 400ms, 800ms]}

defaults:
  timeout: 30s
  rules:
    - {error: "status 429", retry: partner}
    - {error: "status 400", then: dead_letter}
