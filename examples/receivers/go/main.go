// Receives signed A2A pushes. docs/receiving.md lists its environment variables.
package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const maxBody = 16 << 20

type receiver struct {
	webhook                              *standardwebhooks.Webhook
	keys                                 keyfunc.Keyfunc
	issuer, audience, agent, owner, task string
}

// verify fails unless the push is authentic, fresh, for us and about our task.
func (r *receiver) verify(headers http.Header, body []byte) error {
	if r.webhook != nil {
		if err := r.webhook.Verify(body, headers); err != nil {
			return err
		}
	}
	if r.keys != nil {
		token := strings.TrimPrefix(headers.Get("Authorization"), "Bearer ")
		claims := jwt.MapClaims{}
		_, err := jwt.ParseWithClaims(token, claims, r.keys.Keyfunc,
			jwt.WithValidMethods([]string{"ES256"}),
			jwt.WithIssuer(r.issuer), jwt.WithAudience(r.audience),
			jwt.WithExpirationRequired(), jwt.WithIssuedAt(), jwt.WithLeeway(time.Minute))
		if err != nil {
			return err
		}
		digest := sha256.Sum256(body)
		for name, value := range map[string]string{
			"agent":      r.agent,
			"owner":      r.owner,
			"taskId":     r.task,
			"bodySha256": base64.RawURLEncoding.EncodeToString(digest[:]),
		} {
			if claims[name] != value {
				return fmt.Errorf("wrong %s", name)
			}
		}
	}
	if taskOf(body) != r.task {
		return errors.New("unexpected task")
	}
	return nil
}

// A2A 1.0 wraps the payload in an object named for its kind; 0.3 does not.
func taskOf(body []byte) string {
	type payload struct{ ID, TaskID string }
	var event struct {
		payload
		Task, StatusUpdate, ArtifactUpdate, Message payload
	}
	if json.Unmarshal(body, &event) != nil {
		return ""
	}
	return cmp.Or(event.Task.ID, event.StatusUpdate.TaskID, event.ArtifactUpdate.TaskID,
		event.Message.TaskID, event.TaskID, event.ID)
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxBody))
	if err != nil {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		return
	}
	switch err := r.verify(request.Header, body); {
	case errors.Is(err, keyfunc.ErrKeyfunc):
		log.Printf("no key, so the sender should retry: %q", err)
		w.WriteHeader(http.StatusServiceUnavailable)
	case err != nil:
		log.Printf("refused: %q", err)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		fmt.Println("accepted")
		w.WriteHeader(http.StatusNoContent)
	}
}

func main() {
	r := &receiver{task: required("TASK")}
	if secret := os.Getenv("WEBHOOK_SECRET"); secret != "" {
		r.webhook = must(standardwebhooks.NewWebhook(secret))
	}
	if url := os.Getenv("JWKS_URL"); url != "" {
		r.keys = must(keyfunc.NewDefault([]string{url}))
		r.issuer, r.audience = required("ISSUER"), required("AUDIENCE")
		r.agent, r.owner = required("AGENT"), required("OWNER")
	}
	if r.webhook == nil && r.keys == nil {
		log.Fatal("set WEBHOOK_SECRET or JWKS_URL")
	}
	listener := must(net.Listen("tcp", "127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "4800")))
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal((&http.Server{Handler: r, ReadTimeout: 15 * time.Second}).Serve(listener))
}

func required(name string) string {
	if os.Getenv(name) == "" {
		log.Fatalf("set %s", name)
	}
	return os.Getenv(name)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
