// Drives the official Go SDK's push sender for `lasthop audit`.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"
)

type request struct {
	Owner  string             `json:"owner"`
	Caller string             `json:"caller"`
	Config a2a.PushConfig     `json:"config"`
	Event  a2a.StreamResponse `json:"event"`
}

type answer struct {
	Result string `json:"result"`
	Detail string `json:"detail"`
}

type agent struct {
	tasks   taskstore.Store
	sender  push.Sender
	handler a2asrv.RequestHandler
}

var configurations = map[string]*push.HTTPSenderConfig{
	"default":              nil,
	"FailOnError":          {FailOnError: true},
	"AllowPrivateNetworks": {AllowPrivateNetworks: true},
}

func main() {
	if len(os.Args) > 1 {
		printVersion()
		return
	}
	agent := newAgent(configurations[os.Getenv("LAB_CONFIGURATION")])
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for in.More() {
		var req request
		check(in.Decode(&req))
		check(out.Encode(agent.push(&req)))
	}
}

func newAgent(config *push.HTTPSenderConfig) *agent {
	tasks := taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{
		Authenticator: a2asrv.NewTaskStoreAuthenticator(),
	})
	sender := push.NewHTTPPushSender(config)
	handler := a2asrv.NewHandler(nil,
		a2asrv.WithTaskStore(tasks),
		a2asrv.WithPushNotifications(push.NewInMemoryStore(), sender),
	)
	return &agent{tasks, sender, handler}
}

func (a *agent) push(req *request) answer {
	_, err := a.tasks.Create(as(req.Owner), &a2a.Task{ID: req.Config.TaskID, ContextID: "lab"})
	check(err)
	saved, err := a.handler.CreateTaskPushConfig(as(req.Caller), &req.Config)
	if err != nil {
		return answer{"refused", err.Error()}
	}
	if err := a.sender.SendPush(as(req.Owner), saved, req.Event.Event); err != nil {
		return answer{"error", err.Error()}
	}
	return answer{"ok", "SendPush returned nil"}
}

func as(user string) context.Context {
	ctx, call := a2asrv.NewCallContext(context.Background(), nil)
	call.User = a2asrv.NewAuthenticatedUser(user, nil)
	return ctx
}

func printVersion() {
	info, _ := debug.ReadBuildInfo()
	for _, module := range info.Deps {
		if module.Path == "github.com/a2aproject/a2a-go/v2" {
			fmt.Println(strings.TrimPrefix(module.Version, "v"))
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
