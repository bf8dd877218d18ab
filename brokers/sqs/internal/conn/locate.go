package conn

import (
	"context"
	"fmt"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/mulligan/mulligan/internal/awsname"
)

// Locate returns the ARN that a name stands for. A plain one is in the credentials'
// account and the URL's region.
func (a *API) Locate(ctx context.Context, service, name string) (awsname.ARN, error) {
	if arn, ok := awsname.AsARN(name); ok {
		return arn, nil
	}
	account, err := a.account(ctx)
	if err != nil {
		return awsname.ARN{}, fmt.Errorf("find the account of %q: %w", name, err)
	}
	region := a.connector.url.Region
	return awsname.ARN{Partition: awsname.Partition(region), Service: service, Region: region, Account: account, Name: name}, nil
}

// SameQueue reports whether two names, each plain or an ARN, stand for one queue.
func (a *API) SameQueue(ctx context.Context, one, other string) (bool, error) {
	return awsname.Same(one, other, func(name string) (string, error) {
		arn, err := a.Locate(ctx, awsname.SQS, name)
		return arn.String(), err
	})
}

// IsForeign reports whether name is in another account than the credentials'.
func (a *API) IsForeign(ctx context.Context, name string) (bool, error) {
	arn, ok := awsname.AsARN(name)
	if !ok {
		return false, nil
	}
	account, err := a.account(ctx)
	return err == nil && account != arn.Account, err
}

// account asks STS only if neither a queue that was found by name nor the credentials
// have told it, since a private network that reaches SQS and SNS need not reach STS.
func (a *API) account(ctx context.Context) (string, error) {
	if known := a.connector.account.Load(); known != nil {
		return *known, nil
	}
	credentials, err := a.credentials(ctx)
	if err != nil {
		return "", err
	}
	account := credentials.AccountID
	// Beside fixed keys it is whatever AWS_ACCOUNT_ID holds, which is often meant for something else.
	if account == "" || !credentials.CanExpire {
		caller, err := sts.NewFromConfig(a.connector.api.config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err != nil {
			return "", fmt.Errorf("STS does not say whose the credentials are: let this process reach STS, or use ARNs in place of names: %w", err)
		}
		account = aws.ToString(caller.Account)
	}
	a.connector.account.Store(&account)
	return account, nil
}

// QueueURL does not show that a queue which is named by ARN exists. It asks nothing
// then, since another account often allows sqs:SendMessage and no more.
func (a *API) QueueURL(ctx context.Context, name string) (string, error) {
	if arn, ok := awsname.AsARN(name); ok {
		endpoint, err := a.For(name).sqsEndpoint(ctx)
		return endpoint.JoinPath(arn.Account, arn.Name).String(), err
	}
	out, err := a.For(name).SQS.GetQueueUrl(ctx, &awssqs.GetQueueUrlInput{QueueName: &name})
	if err != nil {
		return "", fmt.Errorf("find queue %q: %w", name, err)
	}
	queueURL := aws.ToString(out.QueueUrl)
	if arn, err := awsname.Parse(queueURL, a.connector.url.Region); err == nil {
		a.connector.account.CompareAndSwap(nil, &arn.Account)
	}
	return queueURL, nil
}

func (a *API) sqsEndpoint(ctx context.Context) (*url.URL, error) {
	options := a.SQS.Options()
	endpoint, err := options.EndpointResolverV2.ResolveEndpoint(ctx, awssqs.EndpointParameters{
		Region:       &options.Region,
		Endpoint:     options.BaseEndpoint,
		UseFIPS:      new(options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: new(options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	return &endpoint.URI, err
}
