package kafka

import (
	"context"
	"log/slog"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
)

var (
	signsRegion = WithIAMSigner(func(_ context.Context, region string) (string, error) { return "signed for:" + region, nil })
	ownToken    = WithTokenProvider(func(context.Context) (string, error) { return "own", nil })
)

// saramaConfig connects to nothing.
func saramaConfig(t *testing.T, hosts, sasl string, opts ...Option) *sarama.Config {
	t.Helper()
	opened, err := Driver(opts...).Open(driver.Settings{URL: "kafka://" + hosts, SASL: sasl, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = opened.Close() })
	return opened.(*broker).cluster.Sarama
}

func tokenOf(t *testing.T, cfg *sarama.Config) string {
	t.Helper()
	token, err := cfg.Net.SASL.TokenProvider.Token()
	require.NoError(t, err)
	return token.Token
}

func TestTheSignerIsGivenTheRegionInTheHostName(t *testing.T) {
	for hosts, region := range map[string]string{
		"b-1.shop.a1b2c3.c2.kafka.eu-west-1.amazonaws.com:9098":                 "eu-west-1",
		"B-1-Public.Shop.a1b2c3.c2.Kafka.US-GOV-WEST-1.amazonaws.com.:9198":     "us-gov-west-1",
		"boot-a1b2c3d4.c1.kafka-serverless.us-east-2.amazonaws.com:9098":        "us-east-2",
		"alias.example:9098, b-2.kafka.a1.c3.kafka.cn-north-1.amazonaws.com.cn": "cn-north-1",
		"b-1.kafka.dc-east-1.example:9098":                                      "",
	} {
		assert.Equal(t, "signed for:"+region, tokenOf(t, saramaConfig(t, hosts, " AWS-MSK-IAM\n", signsRegion)), hosts)
	}
}

func TestTheSignerServesOnlyTheBrokersThatAskForIt(t *testing.T) {
	assert.False(t, saramaConfig(t, "127.0.0.1:1", "", signsRegion).Net.SASL.Enable)
	assert.Equal(t, "own", tokenOf(t, saramaConfig(t, "127.0.0.1:1", "", signsRegion, ownToken)))
	assert.Equal(t, "signed for:", tokenOf(t, saramaConfig(t, "127.0.0.1:1", "aws-msk-iam", signsRegion, ownToken)))
	assert.Equal(t, "own", tokenOf(t, saramaConfig(t, "127.0.0.1:1", "aws-msk-iam", ownToken)))
}

func TestAnIAMLoginAlwaysHasTLS(t *testing.T) {
	noTLS := WithConfig(func(cfg *sarama.Config) { cfg.Net.TLS.Enable = false })
	assert.True(t, saramaConfig(t, "127.0.0.1:1", "aws-msk-iam", signsRegion, noTLS).Net.TLS.Enable)
	assert.True(t, saramaConfig(t, "127.0.0.1:1", "aws-msk-iam", ownToken, noTLS).Net.TLS.Enable)
}
