package conn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	smithy "github.com/aws/smithy-go"
)

// AskCloudWatch makes one call of CloudWatch's JSON protocol, and reads the reply into page.
func (a *API) AskCloudWatch(ctx context.Context, operation, input string, page any) error {
	err := a.connector.throttles.repeat(ctx, throttleTimeout, func() error { return a.postToCloudWatch(ctx, operation, input, page) })
	if err != nil {
		return fmt.Errorf("ask CloudWatch for alarms: %w", explain(err, "CloudWatch", operation))
	}
	return nil
}

func (a *API) postToCloudWatch(ctx context.Context, operation, body string, page any) error {
	endpoint, err := a.cloudWatchURL(ctx)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.0")
	req.Header.Set("X-Amz-Target", "GraniteServiceVersion20100801."+operation)
	credentials, err := a.credentials(ctx)
	if err != nil {
		return err
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	if err := v4.NewSigner().SignHTTP(ctx, credentials, req, hash, "monitoring", a.config.Region, time.Now()); err != nil {
		return err
	}
	resp, err := a.SQS.Options().HTTPClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		err = json.NewDecoder(resp.Body).Decode(page)
		return err
	}
	var failure struct {
		Type    string `json:"__type"`
		Message string
	}
	_ = json.NewDecoder(resp.Body).Decode(&failure) // a reply that is not JSON still has its status
	return &smithy.GenericAPIError{Code: cmp.Or(failure.Type[strings.LastIndex(failure.Type, "#")+1:], resp.Status), Message: failure.Message}
}

// cloudWatchURL takes the partition's domain, and the FIPS and dual-stack forms, from SQS's.
func (a *API) cloudWatchURL(ctx context.Context) (string, error) {
	if a.config.BaseEndpoint != nil {
		return *a.config.BaseEndpoint, nil
	}
	options := a.SQS.Options().EndpointOptions
	endpoint, err := awssqs.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, awssqs.EndpointParameters{
		Region:       &a.config.Region,
		UseFIPS:      new(options.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: new(options.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	return "https://monitoring" + strings.TrimPrefix(endpoint.URI.Host, "sqs"), err
}
