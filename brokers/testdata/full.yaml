# Every key, none at its default.
brokers:
  main:
    url: memory://
    provision: true
    partitions: 8
    replication_factor: 2
  legacy:
    url: memory://legacy
    exchange: ""
retry:
  max_attempts: 4
  immediate_retries: 1
  initial_delay: 500ms
  multiplier: 1.5
  max_delay: 1m30s
  jitter: 0
consumers:
  billing:
    topic: orders
    broker: main
    queue: invoices
    dead_letter_queue: graveyard
    concurrency: 64
    ordering: none
    start: newest
    timeout: 10s
    lease: 1m
    retry: {max_attempts: 3}
