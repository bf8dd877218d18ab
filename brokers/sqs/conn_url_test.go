package sqs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs"
)

func TestBadURLIsRefusedWithoutRepeatingASecret(t *testing.T) {
	for url, want := range map[string]string{
		"sqs://":                               "must name a region",
		"sqs://localhost:4566":                 "?endpoint=",
		"sqs://eu-west-1/orders":               "no path",
		"sqs://key:secret@eu-west-1":           "holds credentials",
		"sqs://key:secret%zz@eu-west-1":        "is not a URL",
		"sqs://eu-west-1?token=secret":         `unknown parameter "token"`,
		"sqs://eu-west-1?fifo=secret":          "true or false",
		"sqs://eu-west-1?fifo=true&fifo=false": "more than once",
		"sns://eu-west-1?retry=copy":           "must be visibility",
		"sns://eu-west-1?endpoint=secret:4566": "http://",
	} {
		_, err := sqs.Driver().Open(driver.Settings{URL: url})
		var fault *driver.ConfigError
		require.ErrorAs(t, err, &fault, url)
		assert.Equal(t, "url", fault.Key)
		assert.Contains(t, fault.Problem, want)
		assert.NotContains(t, fault.Problem, "secret")
	}
}
