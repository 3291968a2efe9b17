package lasthop

import (
	"context"
	"encoding/json"
	"iter"
	"regexp"
	"strings"
	"sync"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

// Callers write a traceparent, and it must not spoil the event's request. The service parses it.
var fitForAHeader = regexp.MustCompile(`^[!-~]{1,256}$`)

// sender is the SDK's push.Sender, which only enqueues.
type sender struct{ *Adapter }

// SendPush gets the store's stand-in config. It returns no error, since one fails the task.
func (s sender) SendPush(ctx context.Context, config *a2a.PushConfig, event a2a.Event) error {
	switch typed := event.(type) {
	case *a2a.Task:
		// A task begins with this event, before its caller has learned the id.
		if owner := s.ownerOf(ctx); owner != "" {
			s.outbox.noteOwner(typed.ID, owner)
		}
	case *a2a.Message:
		// The service finds the callbacks by the task id, which a reply may lack.
		reply := *typed
		reply.TaskID = config.TaskID
		event = &reply
	}
	s.sendOrLose(ctx, event)
	return nil
}

func (a *Adapter) sendOrLose(ctx context.Context, event a2a.Event) {
	if err := a.send(event, traceparentOf(ctx)); err != nil {
		a.outbox.lose(&queuedEvent{task: event.TaskInfo().TaskID}, err)
	}
}

func (a *Adapter) send(event a2a.Event, traceparent string) error {
	body, err := json.Marshal(a2a.StreamResponse{Event: event})
	if err != nil {
		return err
	}
	a.outbox.enqueue(event.TaskInfo().TaskID, body, traceparent)
	return nil
}

// traceparentOf gives the W3C trace context of the A2A call, or "".
func traceparentOf(ctx context.Context) string {
	call, ok := a2asrv.CallContextFrom(ctx)
	if !ok {
		return ""
	}
	values, _ := call.ServiceParams().Get("traceparent")
	return fitForAHeader.FindString(strings.Join(values, ","))
}

type watchedExecutor struct {
	a2asrv.AgentExecutor
	adapter *Adapter
	// ownFailures holds the executions that yielded a failed state, which the SDK pushes.
	ownFailures sync.Map
}

func (w *watchedExecutor) Execute(ctx context.Context, execution *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		for event, err := range w.AgentExecutor.Execute(ctx, execution) {
			if err == nil && isFailure(event) {
				w.ownFailures.Store(execution, true)
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

// Cleanup implements [a2asrv.AgentExecutionCleaner]. It follows the execution's last push.
func (w *watchedExecutor) Cleanup(ctx context.Context, execution *a2asrv.ExecutorContext, result a2a.SendMessageResult, err error) {
	_, pushed := w.ownFailures.LoadAndDelete(execution)
	isCancellation := execution.Message == nil
	if task, ok := result.(*a2a.Task); ok && isFailure(task) && !pushed && !isCancellation {
		w.adapter.sendOrLose(ctx, &a2a.TaskStatusUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Status: task.Status})
	}
	if cleaner, ok := w.AgentExecutor.(a2asrv.AgentExecutionCleaner); ok {
		cleaner.Cleanup(ctx, execution, result, err)
	}
}

func isFailure(event a2a.Event) bool {
	switch event := event.(type) {
	case *a2a.Task:
		return event != nil && event.Status.State == a2a.TaskStateFailed
	case *a2a.TaskStatusUpdateEvent:
		return event != nil && event.Status.State == a2a.TaskStateFailed
	}
	return false
}
