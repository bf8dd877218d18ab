// Package conn reaches AWS. It owns the broker's URL, the SDK's clients, the login,
// the calls on messages with their batching and throttling, and the classes of
// errors. It knows no route, and nothing of what a message holds.
package conn

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/schemas"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/transport/http/protocol/awsjson"

	"github.com/mulligan/mulligan/internal/awsname"
)

const (
	// CallTimeout bounds a call that has no deadline from its caller.
	CallTimeout = 15 * time.Second
	// idleConnections spares a busy consumer a TLS handshake for most calls.
	idleConnections = 64
)

// API is the SDK's clients for one region.
type API struct {
	SQS *awssqs.Client
	SNS *sns.Client
	// config is for the clients that are made only when they are needed.
	config    aws.Config
	connector *Connector
}

// Connector loads the SDK's config, which reads files, when it is first needed.
type Connector struct {
	url   URL
	edits []func(*aws.Config)
	// role is the ARN of the role to assume, or is empty.
	role string
	// account is that of the credentials, once it is known.
	account atomic.Pointer[string]
	// elsewhere has the clients for regions other than the URL's.
	elsewhere Cache[*API]
	throttles throttles

	mu        sync.Mutex
	api       *API
	transport *http.Transport
}

// NewConnector does no I/O. role is the ARN of a role to assume, or is empty; an error
// means that it is malformed. edits change the SDK's config once it is loaded.
func NewConnector(u URL, role string, edits []func(*aws.Config)) (*Connector, error) {
	c := &Connector{url: u, edits: edits, role: role}
	if role != "" {
		account, err := accountOfRole(role)
		if err != nil {
			return nil, err
		}
		c.account.Store(&account)
	}
	return c, nil
}

// Connect returns the clients for the URL's region.
func (c *Connector) Connect(ctx context.Context) (*API, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.api != nil {
		return c.api, nil
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(c.url.Region),
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithRetryer(newRetryer))
	if err != nil {
		return nil, fmt.Errorf("load the AWS SDK's config: %w", err)
	}
	// The SDK adds the environment's certificates only to a client of its own
	// kind, whose connections cannot be closed.
	c.transport = cfg.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	c.transport.MaxIdleConnsPerHost = idleConnections
	cfg.HTTPClient = &http.Client{
		Transport:     c.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if c.url.Endpoint != "" {
		cfg.BaseEndpoint = &c.url.Endpoint
	}
	for _, edit := range c.edits {
		edit(&cfg)
	}
	cfg.APIOptions = append(slices.Clip(cfg.APIOptions), c.throttles.addMiddleware, explainFailures)
	if c.role != "" {
		cfg.Credentials = assumeRole(cfg, c.role)
	}
	c.api = c.newAPI(cfg)
	return c.api, nil
}

func (c *Connector) newAPI(cfg aws.Config) *API {
	return &API{connector: c, config: cfg, SQS: awssqs.NewFromConfig(cfg), SNS: sns.NewFromConfig(cfg)}
}

// For returns the clients for the region of a queue or topic. They keep the URL's endpoint.
func (a *API) For(name string) *API {
	c := a.connector
	arn, ok := awsname.AsARN(name)
	if !ok || arn.Region == c.url.Region {
		return c.api
	}
	regional, _ := c.elsewhere.Get(arn.Region, func() (*API, error) { // this cannot fail
		cfg := c.api.config.Copy()
		cfg.Region = arn.Region
		return c.newAPI(cfg), nil
	})
	return regional
}

// CloudWatch returns a new client for a's region. It speaks CloudWatch's JSON protocol
// in place of the SDK's default, CBOR, which not every emulator answers.
func (a *API) CloudWatch() *cloudwatch.Client {
	return cloudwatch.NewFromConfig(a.config, func(o *cloudwatch.Options) {
		o.Protocol = awsjson.New10(schemas.GraniteServiceVersion20100801)
	})
}

// newRetryer repeats a call only briefly: the SDK's own pauses, of up to 20
// seconds, would outlast a lease and hide an outage from the health check.
func newRetryer() aws.Retryer {
	return awsretry.NewStandard(func(o *awsretry.StandardOptions) {
		o.Backoff = awsretry.BackoffDelayerFunc(func(failures int, _ error) (time.Duration, error) {
			return QuickRetry.Delay(failures), nil
		})
		o.RateLimiter = ratelimit.None
	})
}

// pingName is that of no queue and no subscription.
const pingName = "mulligan-ping"

// Ping tries SNS if the URL is sns://, and SQS unless only topics are in use. It needs
// no permission: AWS says "no such thing" or "access denied" only to a caller whose
// credentials it has accepted.
func (c *Connector) Ping(ctx context.Context, hasConsumers bool) error {
	if err := c.throttles.lasting(); err != nil {
		return err
	}
	api, err := c.Connect(ctx)
	if err != nil {
		return err
	}
	if _, err := api.credentials(ctx); err != nil {
		return err
	}
	if c.url.FanOut {
		// An ARN would need the account, and SNS allows few calls a second that list.
		_, err := api.SNS.GetSubscriptionAttributes(ctx, &sns.GetSubscriptionAttributesInput{SubscriptionArn: new(pingName)})
		if err != nil && !HasCode(err, "InvalidParameter", "NotFound") && !IsDenied(err) {
			return c.unreachable("SNS", err)
		}
		if !hasConsumers {
			return nil
		}
	}
	_, err = api.SQS.GetQueueUrl(ctx, &awssqs.GetQueueUrlInput{QueueName: new(pingName)})
	if err != nil && !IsNoQueue(err) && !IsDenied(err) {
		return c.unreachable("SQS", err)
	}
	return nil
}

func (c *Connector) unreachable(service string, err error) error {
	if c.url.Endpoint != "" {
		service += " at " + c.url.Endpoint
	}
	return fmt.Errorf("cannot use %s: %w", service, err)
}

// Close closes the connections that are idle.
func (c *Connector) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}
