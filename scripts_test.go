package talaria_test

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/talaria-mcp/talaria"
)

// This test binary stands for a program that embeds Talaria: its main function knows nothing of scripts.
func TestAScriptRunsInAProgramThatEmbedsTalaria(t *testing.T) {
	hub, err := talaria.Open(talaria.Options{Scripts: true})
	must(t, err)
	defer hub.Close()
	urls, served := make(chan string, 1), make(chan error, 1)
	go func() {
		served <- hub.ListenAndServe(t.Context(), talaria.HTTPOptions{Address: "127.0.0.1:0", NoAuth: true, Listening: func(url string) { urls <- url }})
	}()
	transport := &mcp.StreamableClientTransport{}
	select {
	case transport.Endpoint = <-urls:
	case err := <-served:
		t.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	must(t, err)
	defer session.Close()

	const code = "return Promise.all([1, 2].map(ms => tools.mcp_demo_sleep({ms})))"
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "tool_script", Arguments: map[string]string{"code": code}})
	must(t, err)
	if got := result.Content[0].(*mcp.TextContent).Text; got != `["done","done"]` {
		t.Errorf("the script returned %s", got)
	}
}
