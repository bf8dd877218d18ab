// Package sqs is the driver for Amazon SQS and SNS. On sqs://REGION a topic is
// a queue; on sns://REGION it is an SNS topic, with a queue for each consumer.
//
// It owns the queues, the wire format and the leases on messages. It chooses
// no delay and runs no handler. docs/reference/sqs.md describes what it stores.
package sqs

import (
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Driver returns the driver for sqs:// and sns:// URLs. It finds credentials
// as the AWS SDK does by default.
func Driver(opts ...Option) driver.Driver {
	d := &awsDriver{limits: defaultScanLimits}
	for _, opt := range opts {
		opt(d)
	}
	return d
}

// Option is an argument of [Driver].
type Option func(*awsDriver)

// WithConfig has edit change the SDK's config of each broker, once it has
// been loaded and given the URL's region and endpoint. A broker's RoleARN is assumed
// with the credentials that edit leaves. An HTTP client that edit puts in must allow
// a call 25 seconds, or have a Timeout that says otherwise, and is the caller's to close.
func WithConfig(edit func(*aws.Config)) Option {
	return func(d *awsDriver) {
		if edit != nil {
			d.edits = append(d.edits, edit)
		}
	}
}

type awsDriver struct {
	edits  []func(*aws.Config)
	limits scanLimits
}

func (*awsDriver) Schemes() []string { return []string{"sqs", "sns"} }

func (d *awsDriver) Open(settings driver.Settings) (driver.Broker, error) {
	addr, err := parseAddress(settings.URL)
	if err != nil {
		return nil, &driver.ConfigError{Key: "url", Problem: err.Error()}
	}
	session := &session{address: addr, edits: d.edits, role: settings.RoleARN}
	if settings.RoleARN != "" {
		account, err := accountOfRole(settings.RoleARN)
		if err != nil {
			return nil, &driver.ConfigError{Key: "role_arn", Problem: err.Error()}
		}
		session.account.Store(&account)
	}
	return &broker{
		address:   addr,
		provision: settings.Provision,
		log:       settings.Logger,
		session:   session,
		limits:    d.limits,
		crew:      newCrew(),
		queueOf:   map[string]string{},
	}, nil
}
