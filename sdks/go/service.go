package lasthop

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

const (
	requestTimeout = 10 * time.Second
	connections    = 16
)

// ServiceError is the service's refusal of a request. Its text is for the operator.
type ServiceError struct {
	// Status is the HTTP status.
	Status int
	// Reason is the service's stable code, such as task_not_found.
	Reason string
	// Message is what may be shown to the owner.
	Message     string
	explanation string
}

func (e *ServiceError) Error() string {
	if e.Reason == "" {
		return fmt.Sprintf("something other than lasthop answered %d", e.Status)
	}
	return fmt.Sprintf("the service answered %d: %s", e.Status, e.explanation)
}

// service makes single requests to the lasthop service.
type service struct {
	url, key string
	client   *http.Client
}

type request struct {
	method         string
	path           []string
	query          url.Values
	owner          string
	idempotencyKey string
	traceparent    string
	body           []byte
}

func newService(config Config) (*service, error) {
	address := strings.TrimSpace(cmp.Or(config.URL, os.Getenv("LASTHOP_URL"), "http://127.0.0.1:4700"))
	if parsed, err := url.Parse(address); err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("lasthop: LASTHOP_URL must be a URL that starts with http:// or https://")
	}
	key := strings.TrimSpace(cmp.Or(config.Key, os.Getenv("LASTHOP_KEY")))
	if key == "" {
		return nil, errors.New("lasthop: set LASTHOP_KEY to a key from `lasthop keys create --role agent`")
	}
	client := &http.Client{
		Transport:     config.Transport,
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if client.Transport == nil {
		// Unlike the default transport, this ignores HTTP_PROXY, which must not see the key.
		client.Transport = &http.Transport{
			MaxConnsPerHost:     connections,
			MaxIdleConnsPerHost: connections,
			IdleConnTimeout:     5 * time.Second,
		}
	}
	return &service{strings.TrimRight(address, "/"), key, client}, nil
}

// do decodes the reply's JSON into reply.
func (s *service) do(ctx context.Context, r request, reply any) error {
	target := s.url + "/v1"
	for _, segment := range r.path {
		target += "/" + url.PathEscape(segment)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Authorization", "Bearer "+s.key)
	req.Header.Set("Content-Type", "application/json")
	if r.owner != "" {
		req.Header.Set("Lasthop-Owner", url.PathEscape(r.owner))
	}
	if r.idempotencyKey != "" {
		req.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	if r.traceparent != "" {
		req.Header.Set("Traceparent", r.traceparent)
	}
	response, err := s.client.Do(req)
	if err != nil {
		return fmt.Errorf("no answer from the service: %w", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("no answer from the service: %w", err)
	}
	if response.StatusCode >= 300 {
		return refusal(response.StatusCode, body)
	}
	return json.Unmarshal(body, reply)
}

func refusal(status int, body []byte) *ServiceError {
	var reply struct {
		Error struct {
			Message string
			Details []struct {
				Metadata struct{ Reason, Explanation string }
			}
		}
	}
	if json.Unmarshal(body, &reply) != nil || len(reply.Error.Details) == 0 {
		return &ServiceError{Status: status}
	}
	details := reply.Error.Details[0].Metadata
	return &ServiceError{status, details.Reason, reply.Error.Message, details.Explanation}
}

func retryable(err error) bool {
	var refused *ServiceError
	return !errors.As(err, &refused) || refused.Status >= 500 ||
		refused.Status == http.StatusRequestTimeout || refused.Status == http.StatusTooManyRequests
}

func hasReason(err error, reason string) bool {
	var refused *ServiceError
	return errors.As(err, &refused) && refused.Reason == reason
}
