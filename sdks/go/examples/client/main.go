// Gives an agent a task with a callback, and prints the task's id and state.
//
//	AGENT_TOKEN=token-a CALLBACK_TOKEN=... go run ./examples/client AGENT_URL CALLBACK_URL TEXT
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: client AGENT_URL CALLBACK_URL TEXT")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, agentURL, callbackURL, text string) error {
	card, err := agentcard.DefaultResolver.Resolve(ctx, agentURL)
	if err != nil {
		return err
	}
	client, err := a2aclient.NewFromCard(ctx, card)
	if err != nil {
		return err
	}
	ctx = a2aclient.AttachServiceParams(ctx, a2aclient.ServiceParams{
		"Authorization": {"Bearer " + os.Getenv("AGENT_TOKEN")},
	})
	reply, err := client.SendMessage(ctx, &a2a.SendMessageRequest{
		Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text)),
		Config: &a2a.SendMessageConfig{
			PushConfig: &a2a.PushConfig{URL: callbackURL, Token: os.Getenv("CALLBACK_TOKEN")},
		},
	})
	if task, ok := reply.(*a2a.Task); ok && err == nil {
		fmt.Println(task.ID, task.Status.State)
	}
	return err
}
