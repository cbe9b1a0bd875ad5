package talaria_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/talaria-mcp/talaria"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	hub, err := talaria.Open(talaria.Options{}) // the user's config, here with a server named demo
	check(err)
	defer hub.Close()

	ctx := context.Background()
	tools, err := hub.Tools(ctx)
	check(err)
	for _, tool := range tools {
		fmt.Println(tool.Toolset, tool.Name)
	}
	result, err := hub.Call(ctx, "mcp_demo_sleep", map[string]int{"ms": 1})
	check(err)
	fmt.Println(result.Text(), result.IsError)
	// Output:
	// mcp-demo mcp_demo_sleep
	// done false
}

func ExampleRegister() {
	hub, err := talaria.Open(talaria.Options{})
	check(err)
	defer hub.Close()

	type arguments struct {
		Text  string `json:"text" jsonschema:"what to repeat"`
		Times uint8  `json:"times,omitempty"`
	}
	check(talaria.Register(hub, talaria.Func{Name: "repeat", Description: "Repeat a text", ReadOnly: true},
		func(_ context.Context, in arguments) (string, error) {
			return strings.Repeat(in.Text, max(1, int(in.Times))), nil
		}))

	result, err := hub.Call(context.Background(), "repeat", arguments{Text: "ha", Times: 3})
	check(err)
	fmt.Println(result.Text())
	result, err = hub.Call(context.Background(), "repeat", map[string]int{"text": 7})
	check(err)
	fmt.Println(result.IsError)
	// Output:
	// hahaha
	// true
}

func ExampleRegister_override() {
	hub, err := talaria.Open(talaria.Options{AllowOverride: []string{"french"}})
	check(err)
	defer hub.Close()

	greet := func(plugin, greeting string) error {
		return talaria.Register(hub, talaria.Func{Name: "greet", Description: "Say hello", Plugin: plugin, Override: true},
			func(context.Context, struct{}) (string, error) { return greeting, nil })
	}
	check(greet("", "Hello"))
	check(greet("french", "Bonjour"))
	fmt.Println(errors.Is(greet("pirate", "Ahoy"), talaria.ErrNameTaken))

	result, err := hub.Call(context.Background(), "greet", nil)
	check(err)
	fmt.Println(result.Text())
	// Output:
	// true
	// Bonjour
}

func ExampleHub_ServeStdio() {
	hub, err := talaria.Open(talaria.Options{})
	check(err)
	defer hub.Close()

	client := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\n") // in place of os.Stdin
	check(hub.ServeStdio(context.Background(), client, os.Stdout))
	// Output: {"jsonrpc":"2.0","id":1,"result":{}}
}

func ExampleHub_ListenAndServe() {
	hub, err := talaria.Open(talaria.Options{ToolSearch: true})
	check(err)
	defer hub.Close()

	ctx, urls := context.Background(), make(chan string)
	go func() {
		check(hub.ListenAndServe(ctx, talaria.HTTPOptions{Address: "127.0.0.1:0", NoAuth: true, Listening: func(url string) { urls <- url }}))
	}()

	client := mcp.NewClient(&mcp.Implementation{Name: "example", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: <-urls}, nil)
	check(err)
	defer session.Close()
	for tool, err := range session.Tools(ctx, nil) {
		check(err)
		fmt.Println(tool.Name)
	}
	// Output:
	// tool_search
	// tool_describe
	// tool_call
}
