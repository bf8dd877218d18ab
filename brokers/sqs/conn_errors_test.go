package sqs_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestRefusedCredentialsAreNamedAndNotQuoted(t *testing.T) {
	e := newTLSEndpoint(t)
	e.setKeys()
	for _, code := range []string{"InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "UnrecognizedClientException"} {
		e.front.SetHook(func(context.Context, awsfront.Call) awsfront.Fault {
			return awsfront.Fault{Err: &awsfront.Error{Status: http.StatusForbidden, Code: code, Message: "x-amz-security-token:" + secret}}
		})
		for _, scheme := range []string{"sqs", "sns"} {
			assert.ErrorContains(t, e.open(scheme), "AWS refuses the credentials ("+code+")")
		}
	}
}

func TestUntrustedCertificateIsNamed(t *testing.T) {
	e := newTLSEndpoint(t)
	e.setKeys()
	t.Setenv("AWS_CA_BUNDLE", "")
	assert.ErrorContains(t, e.open("sqs"), "untrusted certificate")
	assert.Empty(t, e.front.Calls())
}

func TestMissingPermissionNamesTheAction(t *testing.T) {
	s := newService(t, "sns")
	s.denyAction("CreateQueue")
	assert.ErrorContains(t, s.open().Prepare(t.Context()), "missing permission: allow sqs:CreateQueue")
	s.denyAction("PublishBatch")
	assert.ErrorContains(t, s.tryPublish(order("1")), "missing permission: allow sns:Publish:")
	s.denyAction("ReceiveMessage")
	s.start(succeed)
	s.awaitLog("missing permission: allow sqs:ReceiveMessage")
}
