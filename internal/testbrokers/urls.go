// Package testbrokers tells a test where the brokers are that `make test`
// started. It imports no broker SDK and no package of
// the product, so any test may import it.
package testbrokers

import (
	"os"
	"testing"
)

// The variables that carry the brokers' URLs from the runner to the tests.
const (
	EnvKafka              = "MULLIGAN_TEST_KAFKA_URL"
	EnvRabbitMQ           = "MULLIGAN_TEST_RABBITMQ_URL"
	EnvRabbitMQManagement = "MULLIGAN_TEST_RABBITMQ_MANAGEMENT_URL"
	EnvAWS                = "MULLIGAN_TEST_AWS_ENDPOINT"
	EnvPostgres           = "MULLIGAN_TEST_POSTGRES_URL"
)

// EnvAWSAccount is a broker's URL, such as sqs://eu-west-1, with which a user asks
// for the conformance suite on their own AWS account. The runner never sets it.
const EnvAWSAccount = "MULLIGAN_TEST_AWS_ACCOUNT_URL"

// Kafka returns a URL such as kafka://127.0.0.1:9092. It skips under -short.
func Kafka(t testing.TB) string {
	t.Helper()
	return lookup(t, EnvKafka)
}

// RabbitMQ returns a URL such as amqp://guest:guest@127.0.0.1:5672/. It skips
// under -short.
func RabbitMQ(t testing.TB) string {
	t.Helper()
	return lookup(t, EnvRabbitMQ)
}

// RabbitMQManagement returns the URL of RabbitMQ's HTTP API, such as
// http://guest:guest@127.0.0.1:15672. It skips under -short.
func RabbitMQManagement(t testing.TB) string {
	t.Helper()
	return lookup(t, EnvRabbitMQManagement)
}

// Moto returns the endpoint of the SQS and SNS emulator. It skips under -short.
// moto accepts much that SQS refuses, so tests of the product go through
// package awsfront instead.
func Moto(t testing.TB) string {
	t.Helper()
	return lookup(t, EnvAWS)
}

// AWSEnv returns the variables that keep the AWS SDK away from real
// credentials and from the instance metadata service.
func AWSEnv() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID":         "testing",
		"AWS_SECRET_ACCESS_KEY":     "testing",
		"AWS_SESSION_TOKEN":         "",
		"AWS_EC2_METADATA_DISABLED": "true",
		// The emulator has no TLS, and the SDK would parse the whole bundle for each client.
		"AWS_CA_BUNDLE": "",
	}
}

func lookup(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a broker, and -short is set")
	}
	url := os.Getenv(name)
	if url == "" {
		t.Fatalf("%s is not set, so this test has no broker: run `make test`, or `eval \"$(make -s brokers)\"` before `go test`", name)
	}
	return url
}
