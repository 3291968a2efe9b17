// Sends pushes with Go's own client, unguarded. src/senders.rs has the protocol.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
)

func main() {
	workers, err := strconv.Atoi(os.Args[1])
	check(err)
	urls := os.Args[2:]
	event, err := os.ReadFile("event.json")
	check(err)
	client := &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: workers,
		DisableCompression:  true,
	}}

	for {
		var count int64
		if _, err := fmt.Scan(&count); err != nil {
			return
		}
		var taken atomic.Int64
		var group sync.WaitGroup
		for range workers {
			group.Add(1)
			go func() {
				defer group.Done()
				for n := taken.Add(1); n <= count; n = taken.Add(1) {
					push(client, urls[int(n)%len(urls)], event)
				}
			}()
		}
		group.Wait()
		fmt.Println()
	}
}

func push(client *http.Client, url string, event []byte) {
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(event))
	check(err)
	request.Header.Set("Content-Type", "application/a2a+json")
	request.Header.Set("A2A-Notification-Token", "bench-token")
	reply, err := client.Do(request)
	check(err)
	_, err = io.Copy(io.Discard, reply.Body)
	check(err)
	check(reply.Body.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
