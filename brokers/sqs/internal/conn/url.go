package conn

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
)

var regionName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// URL is what a broker's URL says.
type URL struct {
	// FanOut is set for sns://.
	FanOut           bool
	Region, Endpoint string
	// FIFO is set for fifo=true, and ByVisibility for retry=visibility.
	FIFO, ByVisibility bool
}

// ParseURL quotes no value in its errors, since a secret may have been put there.
func ParseURL(text string) (URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return URL{}, errors.New("is not a URL: write it like sqs://eu-west-1")
	case u.User != nil:
		return URL{}, errors.New("holds credentials: leave them to the AWS SDK's environment, files or role")
	case !regionName.MatchString(u.Host) || (u.Path != "" && u.Path != "/") || u.Fragment != "":
		return URL{}, errors.New("must name a region and no path, like sqs://eu-west-1; for an emulator add ?endpoint=http://HOST:PORT")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return URL{}, errors.New("has parameters that cannot be read: write them like ?fifo=true&retry=visibility")
	}
	parsed := URL{FanOut: u.Scheme == "sns", Region: u.Host}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if len(query[name]) > 1 {
			return URL{}, fmt.Errorf("has the parameter %.40q more than once: keep one", name)
		}
		if err := parsed.set(name, query.Get(name)); err != nil {
			return URL{}, err
		}
	}
	return parsed, nil
}

func (u *URL) set(name, value string) error {
	switch name {
	case "endpoint":
		endpoint, err := url.Parse(value)
		if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") || endpoint.Host == "" || endpoint.User != nil || endpoint.RawQuery != "" {
			return errors.New("endpoint must be an http:// or https:// URL with no credentials or parameters, like http://localhost:4566")
		}
		u.Endpoint = value
	case "fifo":
		if value != "true" && value != "false" {
			return errors.New("fifo must be true or false")
		}
		u.FIFO = value == "true"
	case "retry":
		if value != "visibility" {
			return errors.New("retry must be visibility, or be left out")
		}
		u.ByVisibility = true
	default:
		return fmt.Errorf("unknown parameter %.40q: use endpoint, fifo or retry", name)
	}
	return nil
}
