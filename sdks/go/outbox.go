package lasthop

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	mathrand "math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

const (
	maxUnstatedOwners = 100_000
	eventOverhead     = 1024
)

// Loss is an event that the service did not confirm, and that will not be tried again.
type Loss struct {
	TaskID a2a.TaskID
	// Body is what was to be posted to /v1/events. It is empty if JSON cannot express it.
	Body []byte
	// IdempotencyKey queues Body only once, even if an attempt did arrive.
	IdempotencyKey string
	Cause          error
}

// outbox hands events to the service in the background, in order within each task.
type outbox struct {
	service *service
	config  Config
	workers sync.WaitGroup

	mu             sync.Mutex
	lanes          map[a2a.TaskID][]*queuedEvent
	queuedBytes    int
	unstatedOwners map[a2a.TaskID]string
	closed         bool
}

type queuedEvent struct {
	task        a2a.TaskID
	body        []byte
	key         string
	traceparent string
	deadline    time.Time
	settled     chan struct{}
}

func newOutbox(service *service, config Config) *outbox {
	return &outbox{
		service:        service,
		config:         config,
		lanes:          map[a2a.TaskID][]*queuedEvent{},
		unstatedOwners: map[a2a.TaskID]string{},
	}
}

// noteOwner has the service told before it gets any event or callback of this task.
func (o *outbox) noteOwner(task a2a.TaskID, owner string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, noted := o.unstatedOwners[task]; noted {
		return
	}
	if len(o.unstatedOwners) >= maxUnstatedOwners {
		for other := range o.unstatedOwners {
			delete(o.unstatedOwners, other)
			break
		}
	}
	o.unstatedOwners[task] = owner
}

func (o *outbox) stateOwner(ctx context.Context, task a2a.TaskID) error {
	o.mu.Lock()
	owner, unstated := o.unstatedOwners[task]
	o.mu.Unlock()
	if !unstated {
		return nil
	}
	body, err := json.Marshal(map[string][]string{"owners": {owner}})
	if err != nil {
		return err
	}
	// In the owner's name, so that it cannot replace an earlier statement.
	statement := request{method: http.MethodPut, path: []string{"tasks", string(task)}, owner: owner, body: body}
	err = o.service.do(ctx, statement, &struct{}{})
	if err != nil && !hasReason(err, "task_not_found") && !hasReason(err, "other_owners") {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.unstatedOwners, task)
	return nil
}

func (o *outbox) enqueue(task a2a.TaskID, body []byte, traceparent string) {
	event := &queuedEvent{task, body, rand.Text(), traceparent, time.Now().Add(o.config.RetryFor), make(chan struct{})}
	if err := o.admit(event); err != nil {
		o.lose(event, err)
	}
}

// catchUp waits until the task's events so far are with the service or lost, or ctx ends.
func (o *outbox) catchUp(ctx context.Context, task a2a.TaskID) {
	o.mu.Lock()
	lane := o.lanes[task]
	if len(lane) == 0 {
		o.mu.Unlock()
		return
	}
	last := lane[len(lane)-1]
	o.mu.Unlock()
	select {
	case <-last.settled:
	case <-ctx.Done():
	}
}

func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.workers.Wait()
}

func (o *outbox) admit(event *queuedEvent) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return errors.New("the adapter is closed")
	}
	if o.queuedBytes+event.size() > o.config.MaxQueuedBytes {
		return errors.New("MaxQueuedBytes is used up")
	}
	o.queuedBytes += event.size()
	o.lanes[event.task] = append(o.lanes[event.task], event)
	if len(o.lanes[event.task]) == 1 {
		o.workers.Go(func() { o.drain(event) })
	}
	return nil
}

func (o *outbox) drain(first *queuedEvent) {
	var err error
	for event := first; event != nil; event = o.settle(event) {
		// An event that is overdue behind a failure has waited out the same outage.
		if err == nil || !retryable(err) || time.Now().Before(event.deadline) {
			err = o.handOver(event)
		}
		if err != nil {
			o.lose(event, err)
		}
	}
}

func (o *outbox) handOver(event *queuedEvent) error {
	ctx := context.Background()
	post := request{
		method:         http.MethodPost,
		path:           []string{"events"},
		idempotencyKey: event.key,
		traceparent:    event.traceparent,
		body:           event.body,
	}
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := o.stateOwner(ctx, event.task)
		if err == nil {
			err = o.service.do(ctx, post, &struct{}{})
		}
		timeLeft := time.Until(event.deadline)
		if err == nil || !retryable(err) || timeLeft <= 0 {
			return err
		}
		time.Sleep(min(pause/2+mathrand.N(pause/2), timeLeft))
	}
}

// settle removes the first event of its lane, and returns the next.
func (o *outbox) settle(event *queuedEvent) *queuedEvent {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(event.settled)
	o.queuedBytes -= event.size()
	lane := o.lanes[event.task]
	if len(lane) == 1 {
		delete(o.lanes, event.task)
		return nil
	}
	lane[0] = nil
	o.lanes[event.task] = lane[1:]
	return lane[1]
}

func (o *outbox) lose(event *queuedEvent, cause error) {
	o.config.Logger.Error("lasthop: a push notification is lost", "task", event.task, "cause", cause)
	if o.config.OnLoss != nil {
		o.config.OnLoss(Loss{event.task, event.body, event.key, cause})
	}
}

func (e *queuedEvent) size() int { return len(e.body) + eventOverhead }
