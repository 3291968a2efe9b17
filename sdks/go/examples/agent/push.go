package main

import (
	"fmt"
	"net/http"
	"os"

	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"

	"lasthop"
	"lasthop/proxy"
)

// newHandler builds the request handler in one of three ways. Call flush before exiting.
func newHandler(executor a2asrv.AgentExecutor, auth a2asrv.RequestHandlerOption) (handler a2asrv.RequestHandler, flush func(), err error) {
	stock := func(config *push.HTTPSenderConfig) (a2asrv.RequestHandler, func(), error) {
		option := a2asrv.WithPushNotifications(push.NewInMemoryStore(), push.NewHTTPPushSender(config))
		return a2asrv.NewHandler(executor, auth, option), func() {}, nil
	}
	switch wiring := os.Getenv("AGENT_PUSH"); wiring {
	case "", "lasthop":
		adapter, err := lasthop.New(lasthop.Config{})
		if err != nil {
			return nil, nil, err
		}
		return a2asrv.NewHandler(adapter.Watch(executor), auth, adapter.HandlerOption()), adapter.Close, nil
	case "stock":
		return stock(nil)
	case "proxy":
		// The stock sender takes no client. With its own guard off, it uses the default transport.
		if http.DefaultTransport, err = proxy.NewTransport(os.Getenv("LASTHOP_PROXY")); err != nil {
			return nil, nil, err
		}
		return stock(&push.HTTPSenderConfig{AllowPrivateNetworks: true})
	default:
		return nil, nil, fmt.Errorf("AGENT_PUSH is %q: use lasthop, stock or proxy", wiring)
	}
}
