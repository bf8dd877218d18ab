package topology

import (
	"context"
	"fmt"
	"strings"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/awsname"
)

// InheritedKey returns the attributes that encrypt a new queue as source is, which
// are none unless source has a KMS key.
func InheritedKey(ctx context.Context, api *conn.API, source Queue, name string) (map[string]string, error) {
	if source.KMSKey == "" {
		return nil, nil
	}
	from, _ := awsname.AsARN(source.ARN)
	to, err := api.Locate(ctx, from.Service, name)
	key := source.KMSKey
	switch {
	case err != nil:
		return nil, err
	case strings.HasSuffix(key, AWSManagedKey):
		key = AWSManagedKey // each account has its own in each region
	case from.Region != to.Region:
		return nil, &KeyError{source.Name, source.KMSKey, name, to.Region}
	case from.Account != to.Account && !strings.HasPrefix(key, "arn:"):
		// A bare id or alias would be looked up in the new queue's account.
		if !strings.HasPrefix(key, "alias/") {
			key = "key/" + key
		}
		key = from.Beside("kms", key).String()
	}
	attributes := map[string]string{"KmsMasterKeyId": key}
	if source.keyReuse != "" {
		attributes["KmsDataKeyReusePeriodSeconds"] = source.keyReuse
	}
	return attributes, nil
}

// KeyError is a key that cannot be inherited.
type KeyError struct{ source, key, queue, region string }

func (e *KeyError) Error() string {
	return fmt.Sprintf("queue %q is encrypted with the KMS key %q, which cannot be used in %s: create queue %q with a key of that region, or put the source's region in the broker's URL",
		e.source, e.key, e.region, e.queue)
}
