package awsname_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/awsname"
)

func TestEveryFormOfAnAddressGivesItsARN(t *testing.T) {
	const orders = "arn:aws:sqs:us-east-1:111122223333:orders"
	for text, want := range map[string]string{
		orders: orders,
		"arn:aws-us-gov:sns:us-gov-west-1:111122223333:orders.fifo":               "arn:aws-us-gov:sns:us-gov-west-1:111122223333:orders.fifo",
		"https://sqs.us-east-1.amazonaws.com/111122223333/orders":                 orders,
		"HTTPS://SQS.US-EAST-1.amazonaws.com:443/111122223333/orders/":            orders,
		"https://sqs-fips.us-east-1.api.aws/111122223333/orders":                  orders,
		"https://us-east-1.queue.amazonaws.com/111122223333/orders":               orders,
		"https://queue.amazonaws.com/111122223333/orders":                         orders,
		"https://vpce-0ab-1.sqs.us-east-1.vpce.amazonaws.com/111122223333/orders": orders,
		"http://localhost:4566/queue/us-east-1/111122223333/orders":               orders,
		"http://localhost:4566/111122223333/orders":                               "arn:aws:sqs:eu-west-1:111122223333:orders",
		"https://sqs.cn-north-1.amazonaws.com.cn/111122223333/Orders_2.fifo":      "arn:aws-cn:sqs:cn-north-1:111122223333:Orders_2.fifo",
	} {
		got, err := awsname.Parse(text, "eu-west-1")
		require.NoError(t, err, text)
		assert.Equal(t, want, got.String())
		assert.Equal(t, got.Name, awsname.LastPart(text))
	}
}

func TestMalformedAddressIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"arn:aws:s3:::secret":                                                  "not the ARN of a queue or a topic",
		"arn:aws:sns:us-east-1:111122223333:orders:secret":                     "not the ARN of a queue or a topic",
		"arn:aws:sqs::111122223333:orders":                                     "not a region",
		"arn:aws:sqs:secret.example/:111122223333:orders":                      "not a region",
		"arn:aws:sqs:us-east-1:1111-2222-3333:orders":                          "12 digits",
		"arn:aws:sqs:us-east-1:111122223333:orders-*":                          "letters, digits",
		"https://sqs.us-east-1.amazonaws.com/orders":                           "not a queue's URL",
		"https://key:secret@sqs.us-east-1.amazonaws.com/111122223333/orders":   "not a queue's URL",
		"https://us-east-1.console.aws.amazon.com/sqs/v3/home?region=secret#/": "not a queue's URL",
	} {
		assert.True(t, awsname.IsAddress(text))
		_, err := awsname.Parse(text, "eu-west-1")
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, text, awsname.Canonical(text, "eu-west-1"))
	}
}

func TestDotsBecomeDashesExceptInTheFIFOSuffix(t *testing.T) {
	for name, want := range map[string]string{
		"orders": "orders", "orders.eu.v1": "orders-eu-v1", "orders.v1.fifo": "orders-v1.fifo", "orders.fifo.v1": "orders-fifo-v1",
	} {
		assert.Equal(t, want, awsname.ReplaceDots(name))
	}
}

func TestSameLocatesOnlyANameThatAnARNEndsIn(t *testing.T) {
	const here = "arn:aws:sqs:eu-west-1:111122223333:"
	for _, c := range []struct {
		one, other    string
		same, locates bool
	}{
		{"orders", "orders", true, false},
		{"orders", "parcels", false, false},
		{here + "orders", here + "orders", true, false},
		{here + "orders", "arn:aws:sns:eu-west-1:111122223333:orders", false, false},
		{here + "parcels", "orders", false, false},
		{here + "orders", "orders", true, true},
		{"arn:aws:sns:eu-west-1:111122223333:orders", "orders", true, true},
		{"arn:aws:sqs:eu-west-1:444455556666:orders", "orders", false, true},
		{"arn:aws:sqs:us-east-1:111122223333:orders", "orders", false, true},
	} {
		for _, pair := range [][2]string{{c.one, c.other}, {c.other, c.one}} {
			located := false
			same, err := awsname.Same(pair[0], pair[1], func(name string) (string, error) {
				located = true
				return here + name, nil
			})
			require.NoError(t, err)
			assert.Equal(t, []bool{c.same, c.locates}, []bool{same, located}, "%q", pair)
		}
	}
}

func TestSameFailsIfTheNameCannotBeLocated(t *testing.T) {
	unreachable := errors.New("STS is unreachable")
	same, err := awsname.Same("orders", "arn:aws:sqs:eu-west-1:111122223333:orders", func(string) (string, error) { return "", unreachable })
	assert.ErrorIs(t, err, unreachable)
	assert.False(t, same)
}
