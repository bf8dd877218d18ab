package awsfront

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
)

type upstream struct {
	endpoint  string
	transport *http.Transport
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func newUpstream(endpoint string) *upstream {
	return &upstream{endpoint: strings.TrimRight(endpoint, "/"), transport: &http.Transport{MaxIdleConnsPerHost: 256}}
}

// forward sends moto a request like the given one, with this body.
func (u *upstream) forward(ctx context.Context, like *http.Request, body []byte) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, like.Method, u.endpoint+like.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header = like.Header.Clone()
	// moto builds queue URLs from the host, and they must not lead around the front.
	req.Host = like.Host
	resp, err := u.transport.RoundTrip(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, header: resp.Header, body: answer}, err
}

func (r reply) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.header)
	w.WriteHeader(r.status)
	// A client that has gone is its own test's concern.
	_, _ = w.Write(r.body)
}
