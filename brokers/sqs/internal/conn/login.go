package conn

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

func (a *API) credentials(ctx context.Context) (aws.Credentials, error) {
	return credentialsOf(ctx, a.config)
}

func credentialsOf(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
	const none = "no AWS credentials: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the service a role"
	if cfg.Credentials == nil {
		return aws.Credentials{}, errors.New(none)
	}
	found, err := cfg.Credentials.Retrieve(ctx)
	if err == nil || errors.Is(err, context.Canceled) {
		return found, err
	}
	if safe := withoutSecrets(err); safe != nil {
		return found, safe
	}
	if role, ok := errors.AsType[*roleError](err); ok {
		return found, role
	}
	return found, fmt.Errorf("%s: %w", none, err)
}

// roleSession names Mulligan's calls in CloudTrail.
const roleSession = "mulligan"

var roleARN = regexp.MustCompile(`^arn:aws(?:-[a-z]+)*:iam::(\d{12}):role/[!-~]+$`)

// accountOfRole quotes no value in its error, since a secret may have been put there.
func accountOfRole(arn string) (string, error) {
	match := roleARN.FindStringSubmatch(arn)
	if match == nil {
		return "", errors.New("is not the ARN of an IAM role: write it like arn:aws:iam::111122223333:role/orders")
	}
	return match[1], nil
}

// assumedRole embeds the SDK's provider, whose type makes the SDK's cache renew the
// credentials ahead of their end, and keep them while STS is down.
type assumedRole struct {
	*stscreds.AssumeRoleProvider
	arn string
	// caller has the credentials that assume the role.
	caller aws.Config
}

func assumeRole(caller aws.Config, arn string) aws.CredentialsProvider {
	provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(caller), arn, func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = roleSession })
	return aws.NewCredentialsCache(assumedRole{provider, arn, caller})
}

func (r assumedRole) Retrieve(ctx context.Context) (aws.Credentials, error) {
	// The cache takes the caller's deadline away.
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	if _, err := credentialsOf(ctx, r.caller); err != nil {
		return aws.Credentials{}, &roleError{r.arn, "", err}
	}
	credentials, err := r.AssumeRoleProvider.Retrieve(ctx)
	switch {
	case err == nil:
		return credentials, nil
	case IsDenied(err):
		return credentials, &roleError{r.arn, " (check that it exists, and that its trust policy admits these credentials)", err}
	default:
		return credentials, &roleError{r.arn, "", err}
	}
}

// roleError is a role that cannot be assumed, which says nothing of what it may do.
type roleError struct {
	arn, cure string
	cause     error
}

func (e *roleError) Error() string {
	return fmt.Sprintf("cannot assume the role %s%s: %v", e.arn, e.cure, e.cause)
}

func (e *roleError) Unwrap() error { return e.cause }
