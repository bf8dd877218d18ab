package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	smithy "github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
)

// entryError is the failure of one entry of a batch, which AWS lists in a 200 reply.
type entryError struct {
	code, message string
	senderFault   bool
}

func (e *entryError) Error() string { return e.code + ": " + e.message }

// IsTransient reports whether err is an entry's failure that may not recur. The
// SDK repeats a call that fails as a whole, and never an entry.
func IsTransient(err error) bool {
	e, ok := errors.AsType[*entryError](err)
	return ok && (!e.senderFault || strings.Contains(e.code, "Throttl"))
}

// IsStale reports whether a receipt handle no longer stands for its message.
// An expired handle, or a deleted message, is an InvalidParameterValue.
func IsStale(err error) bool {
	return HasCode(err, "ReceiptHandleIsInvalid", "MessageNotInflight", "InvalidParameterValue")
}

// IsNoQueue reports whether SQS has no such queue, or will not admit to another account's.
func IsNoQueue(err error) bool { return HasCode(err, "NonExistentQueue", "QueueDoesNotExist") }

// IsNoTopic reports whether SNS has no such topic.
func IsNoTopic(err error) bool { return HasCode(err, "NotFound") }

// ExistsOtherwise reports whether SNS has the topic or subscription already, with other
// attributes. It goes by the text too, since AWS has no code for that.
func ExistsOtherwise(err error) bool {
	return HasCode(err, "InvalidParameter") && strings.Contains(err.Error(), "already exists with different")
}

// IsDenied reports whether IAM refused the call itself, and not the role that it needed.
func IsDenied(err error) bool {
	_, noRole := errors.AsType[*roleError](err)
	return !noRole && HasCode(err, "AccessDenied", "AccessDeniedException", "AuthorizationError", "NotAuthorized")
}

// IsOversized reports whether a message or a batch was too large. It goes by the text
// too, since AWS has no code for one message's size.
func IsOversized(err error) bool {
	return HasCode(err, "BatchRequestTooLong") || HasCode(err, "InvalidParameterValue", "InvalidParameter") &&
		(strings.Contains(err.Error(), "must be shorter than") || strings.Contains(err.Error(), "Message too long"))
}

// isThrottled goes by part of the code, which SQS, SNS, STS and KMS each spell in several ways.
func isThrottled(err error) bool {
	if entry, ok := errors.AsType[*entryError](err); ok {
		return strings.Contains(entry.code, "Throttl")
	}
	refused, ok := errors.AsType[smithy.APIError](err)
	return ok && strings.Contains(refused.ErrorCode(), "Throttl")
}

// HasCode reports whether a call, or an entry of a batch, failed with one of AWS's codes.
func HasCode(err error, codes ...string) bool {
	var code string
	if e, ok := errors.AsType[*entryError](err); ok {
		code = e.code
	} else if call, ok := errors.AsType[smithy.APIError](err); ok {
		code = call.ErrorCode()
	}
	return slices.Contains(codes, strings.TrimPrefix(code, "AWS.SimpleQueueService."))
}

const (
	wrongCredentials   = "check the access key, its secret and the session token"
	expiredCredentials = "they have expired, so renew them"
)

// credentialCures is by AWS's error code.
var credentialCures = map[string]string{
	"InvalidClientTokenId":        wrongCredentials,
	"UnrecognizedClientException": wrongCredentials,
	"IncompleteSignature":         wrongCredentials,
	"MissingAuthenticationToken":  wrongCredentials,
	"SignatureDoesNotMatch":       "check the secret access key, and this machine's clock",
	"InvalidSignatureException":   "check the secret access key, and this machine's clock",
	"ExpiredToken":                expiredCredentials,
	"ExpiredTokenException":       expiredCredentials,
}

var errCredentialProcess = errors.New("no AWS credentials: the profile's credential_process failed, or printed something else: run it by hand to see why")

// DeniedError is a call that IAM does not allow.
type DeniedError struct {
	Action string
	cause  error
}

func (e *DeniedError) Error() string {
	return fmt.Sprintf("missing permission: allow %s: %v", e.Action, e.cause)
}

func (e *DeniedError) Unwrap() error { return e.cause }

func explainFailures(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("MulliganExplain",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleInitialize(ctx, in)
			if err != nil {
				err = explain(err, middleware.GetServiceID(ctx), middleware.GetOperationName(ctx))
			}
			return out, metadata, err
		}), middleware.Before)
}

// explain says whether credentials, a certificate or a permission made a call fail.
func explain(err error, service, operation string) error {
	if safe := withoutSecrets(err); safe != nil {
		return safe
	}
	if role, ok := errors.AsType[*roleError](err); ok {
		return role
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("untrusted certificate: check the endpoint, or name its CA's file in AWS_CA_BUNDLE: %w", err)
	}
	// An operation within this one fetched its credentials, and names itself.
	if _, inner := errors.AsType[*smithy.OperationError](err); IsDenied(err) && !inner {
		// A batch is allowed by the action for one message.
		return &DeniedError{strings.ToLower(service) + ":" + strings.TrimSuffix(operation, "Batch"), err}
	}
	return err
}

// withoutSecrets replaces an error that may quote a secret, and returns nil for
// any other. AWS answers a bad signature with the request, session token and
// all, and the SDK quotes a credential process's output if it cannot parse it.
func withoutSecrets(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errCredentialProcess
	}
	if refused, ok := errors.AsType[smithy.APIError](err); ok && credentialCures[refused.ErrorCode()] != "" {
		return fmt.Errorf("AWS refuses the credentials (%s): %s", refused.ErrorCode(), credentialCures[refused.ErrorCode()])
	}
	return nil
}
