// Package lasthop is a push config store and sender for the A2A Go SDK, backed by the
// lasthop service.
//
//	push, err := lasthop.New(lasthop.Config{})
//	if err != nil {
//		return err
//	}
//	defer push.Close()
//	handler := a2asrv.NewHandler(push.Watch(executor), push.HandlerOption())
package lasthop

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

// Config sets up an [Adapter]. The zero value is ready to use.
type Config struct {
	// URL is the service. It defaults to LASTHOP_URL, then http://127.0.0.1:4700.
	URL string
	// Key is an agent key. It defaults to LASTHOP_KEY.
	Key string
	// Owner names a caller, or returns "". It defaults to the authenticated user's name,
	// and must not use the tenant, which clients write.
	Owner func(context.Context) string
	// SharedOwner is the owner of callers who have none. Without it they are refused.
	SharedOwner string
	// RetryFor is how long an event is offered to the service. It defaults to a minute.
	RetryFor time.Duration
	// MaxQueuedBytes is how much may wait for the service. Events past it are lost.
	// It defaults to 64 MiB.
	MaxQueuedBytes int
	// OnLoss is called for each lost event, perhaps from several goroutines at once.
	// The loss is also logged.
	OnLoss func(Loss)
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Transport reaches the service, as with a private certificate authority.
	Transport http.RoundTripper
}

// Adapter connects one request handler to the service. It is safe for concurrent use.
type Adapter struct {
	config  Config
	service *service
	outbox  *outbox
}

// Delivery is one event on its way to one callback. It is for the agent, not the owner.
type Delivery struct {
	ID string `json:"id"`
	// State is pending, delivered, denied, dead or canceled.
	State string `json:"state"`
	// Reason says why it ended undelivered.
	Reason      string `json:"reason"`
	Owner       string `json:"owner"`
	ConfigID    string `json:"config_id"`
	EventID     string `json:"event_id"`
	Destination string `json:"destination"`
	// Attempts holds a receipt for each attempt.
	Attempts []json.RawMessage `json:"attempts"`
}

// New checks config. It does not contact the service.
func New(config Config) (*Adapter, error) {
	config.RetryFor = cmp.Or(config.RetryFor, time.Minute)
	config.MaxQueuedBytes = cmp.Or(config.MaxQueuedBytes, 64<<20)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Owner == nil {
		config.Owner = authenticatedUser
	}
	service, err := newService(config)
	if err != nil {
		return nil, err
	}
	return &Adapter{config, service, newOutbox(service, config)}, nil
}

// HandlerOption installs the store and the sender, which work only as a pair.
func (a *Adapter) HandlerOption() a2asrv.RequestHandlerOption {
	return a2asrv.WithPushNotifications(store{a}, sender{a})
}

// Watch makes executor's failures reach the callbacks. The SDK alone pushes nothing when
// it fails a task for an error, a panic, an invalid event or inactivity.
func (a *Adapter) Watch(executor a2asrv.AgentExecutor) a2asrv.AgentExecutor {
	return &watchedExecutor{AgentExecutor: executor, adapter: a}
}

// Send queues an event that the handler does not see, for every callback of its task.
// It never waits. The only error is an event that cannot be written as JSON.
func (a *Adapter) Send(event a2a.Event) error {
	return a.send(event, "")
}

// Deliveries says what became of a task's pushes, oldest first. It first waits for the
// task's queued events.
func (a *Adapter) Deliveries(ctx context.Context, task a2a.TaskID) ([]Delivery, error) {
	a.outbox.catchUp(ctx, task)
	var deliveries []Delivery
	for query := (url.Values{"task": {string(task)}}); ; {
		var page struct {
			Deliveries []Delivery
			Next       string `json:"next_page_token"`
		}
		list := request{method: http.MethodGet, path: []string{"deliveries"}, query: query}
		if err := a.service.do(ctx, list, &page); err != nil {
			return nil, err
		}
		deliveries = append(deliveries, page.Deliveries...)
		if page.Next == "" {
			slices.Reverse(deliveries)
			return deliveries, nil
		}
		query.Set("pageToken", page.Next)
	}
}

// Close waits until each queued event is with the service, or is reported lost.
func (a *Adapter) Close() {
	a.outbox.close()
	a.service.client.CloseIdleConnections()
}

func (a *Adapter) ownerOf(ctx context.Context) string {
	return cmp.Or(a.config.Owner(ctx), a.config.SharedOwner)
}

func authenticatedUser(ctx context.Context) string {
	if call, ok := a2asrv.CallContextFrom(ctx); ok && call.User != nil && call.User.Authenticated {
		return call.User.Name
	}
	return ""
}
