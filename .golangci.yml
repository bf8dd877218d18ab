version: "2"

run:
  tests: true
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell # with no locale it accepts British spelling
    - nolintlint
    - revive
    - unparam
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point one way: the command -> console, middleware -> brokers ->
      # brokers/driver -> deadletter, retry, and each driver -> brokers/driver.
      # internal/release tests what a service links by way of other packages.
      rules:
        foundations:
          list-mode: lax
          files: ["${config-path}/retry/*.go", "${config-path}/deadletter/*.go", "${config-path}/deadletter/internal/**", "!$test"]
          allow:
            - github.com/mulligan/mulligan/deadletter/internal/
          deny:
            - pkg: github.com/mulligan/mulligan/brokers
              desc: brokers imports this package
            - pkg: github.com/mulligan/mulligan/middleware
              desc: middleware imports this package
            - pkg: github.com/mulligan/mulligan/deadletter/
              desc: the archive and the console import this package
        below-brokers:
          list-mode: lax
          files:
            - "${config-path}/brokers/driver/*.go"
            - "${config-path}/deadletter/archive/*.go"
            - "${config-path}/internal/{archive,attempt,jsonobject,sharedlock,shell,storetest,timeline,wait,words}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/mulligan/mulligan/brokers
              desc: this package lies below brokers and the drivers
            - pkg: github.com/mulligan/mulligan/middleware
              desc: this package lies below middleware
        brokers:
          list-mode: lax
          files: ["${config-path}/brokers/*.go", "!$test"]
          allow:
            - github.com/mulligan/mulligan/brokers/driver
            - github.com/mulligan/mulligan/brokers/internal/
          deny:
            - pkg: github.com/mulligan/mulligan/brokers/
              desc: drivers are passed in, so that a program links only those it uses
            - pkg: github.com/mulligan/mulligan/middleware
              desc: middleware imports brokers
        parts-of-brokers:
          list-mode: lax
          files: ["${config-path}/brokers/internal/**", "!${config-path}/brokers/internal/fake/**", "!$test"]
          allow:
            - github.com/mulligan/mulligan/brokers/driver
            - github.com/mulligan/mulligan/brokers/internal/
          deny:
            - pkg: github.com/mulligan/mulligan/brokers
              desc: these know neither the client nor any driver
            - pkg: github.com/mulligan/mulligan/middleware
              desc: middleware imports brokers
        kafka-driver:
          list-mode: lax
          files: ["${config-path}/brokers/kafka/**", "!$test"]
          allow:
            - github.com/mulligan/mulligan/brokers/driver
            - github.com/mulligan/mulligan/brokers/internal/findings
            - github.com/mulligan/mulligan/brokers/kafka
            - github.com/mulligan/mulligan/brokers/internal/tlsdiag
            - github.com/mulligan/mulligan/brokers/internal/outbox
          deny: &above-a-driver
            - pkg: github.com/mulligan/mulligan/brokers
              desc: a driver knows the contract, and neither the client nor another driver
            - pkg: github.com/mulligan/mulligan/middleware
              desc: a driver runs no handler
        rabbitmq-driver:
          list-mode: lax
          files: ["${config-path}/brokers/rabbitmq/**", "!$test"]
          allow:
            - github.com/mulligan/mulligan/brokers/driver
            - github.com/mulligan/mulligan/brokers/internal/findings
            - github.com/mulligan/mulligan/brokers/rabbitmq
            - github.com/mulligan/mulligan/brokers/internal/tlsdiag
            - github.com/mulligan/mulligan/brokers/internal/outbox
          deny: *above-a-driver
        sqs-driver:
          list-mode: lax
          files: ["${config-path}/brokers/sqs/**", "!$test"]
          allow:
            - github.com/mulligan/mulligan/brokers/driver
            - github.com/mulligan/mulligan/brokers/internal/findings
            - github.com/mulligan/mulligan/brokers/sqs
          deny: *above-a-driver
        memory-driver:
          list-mode: lax
          files: ["${config-path}/brokers/memory/**", "!$test"]
          allow:
            - github.com/mulligan/mulligan/brokers/driver
          deny: *above-a-driver
        middleware:
          list-mode: lax
          files: ["${config-path}/middleware/**", "!$test"]
          deny:
            - pkg: github.com/mulligan/mulligan/brokers/
              desc: middleware knows no driver
        given-drivers:
          list-mode: lax
          files:
            - "${config-path}/brokers/brokertest/*.go"
            - "${config-path}/deadletter/console/*.go"
            - "${config-path}/internal/{cli,console,fleet,operate,serve,viewer}/**"
            - "!$test"
          allow:
            - github.com/mulligan/mulligan/brokers/driver
          deny:
            - pkg: github.com/mulligan/mulligan/brokers/
              desc: drivers are passed in
        library:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/cmd/**", "!${config-path}/internal/{cli,demo,serve}/**"]
          deny:
            - pkg: github.com/mulligan/mulligan/internal/cli
              desc: the library knows nothing of the command
            - pkg: github.com/mulligan/mulligan/internal/demo
              desc: the library knows nothing of the command
            - pkg: github.com/mulligan/mulligan/internal/serve
              desc: the library knows nothing of the command
        sql:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/internal/{archive,testbrokers}/**", "!${config-path}/middleware/inbox/*.go", "!${config-path}/examples/cqrs/*.go"]
          deny:
            - pkg: database/sql
              desc: only the archive and the inbox speak to a database
            - pkg: github.com/jackc/
              desc: only the archive speaks to a database
            - pkg: modernc.org/
              desc: only the archive speaks to a database
        kafka-sdk:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/internal/**", "!${config-path}/brokers/kafka/**"]
          deny:
            - pkg: github.com/IBM/sarama
              desc: only the Kafka driver speaks to Kafka
            - pkg: github.com/twmb/franz-go
              desc: only the Kafka driver speaks to Kafka
            - pkg: github.com/ThreeDotsLabs/watermill-kafka
              desc: only the Kafka driver speaks to Kafka
        rabbitmq-sdk:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/internal/**", "!${config-path}/brokers/rabbitmq/**"]
          deny:
            - pkg: github.com/rabbitmq/amqp091-go
              desc: only the RabbitMQ driver speaks to RabbitMQ
            - pkg: github.com/ThreeDotsLabs/watermill-amqp
              desc: only the RabbitMQ driver speaks to RabbitMQ
        aws-sdk:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/internal/**", "!${config-path}/brokers/sqs/**", "!${config-path}/brokers/kafka/mskiam/**"]
          deny:
            - pkg: github.com/aws/
              desc: only the SQS driver and the MSK login speak to AWS
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: _test\.go
        linters: [unparam]
      - path: ^brokers/internal/fake/
        linters: [revive]
        text: ^exported # its methods are those of the driver contract
      - linters: [revive]
        text: ^unused-parameter

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/mulligan/mulligan

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
