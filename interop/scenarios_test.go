package interop

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A scenarioContext is what the suite tells its client about one scenario.
type scenarioContext struct {
	ToolCalls    []toolCall
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
}

type toolCall struct {
	Name      string
	Arguments json.RawMessage
}

// A scenarioPlan is what the suite expects its client to do in one scenario.
type scenarioPlan struct {
	calls []toolCall
	// useAll makes the client use every tool, resource and prompt that is listed.
	useAll bool
	// settings are further lines for the server's config entry.
	settings string
	// signsIn makes the client a single talaria call command, which opens the browser whenever the server asks.
	signsIn bool
}

func planFor(scenario string, given scenarioContext) (scenarioPlan, error) {
	switch scenario {
	case "initialize", "json-schema-ref-no-deref":
		return scenarioPlan{}, nil
	case "request-metadata":
		return scenarioPlan{settings: "    roots: true\n"}, nil
	case "tools_call":
		return scenarioPlan{calls: []toolCall{{"add_numbers", json.RawMessage(`{"a":19,"b":23}`)}}}, nil
	case "elicitation-sep1034-client-defaults":
		return scenarioPlan{calls: []toolCall{{Name: "test_client_elicitation_defaults"}}}, nil
	case "sse-retry":
		return scenarioPlan{calls: []toolCall{{Name: "test_reconnection"}}}, nil
	case "sep-2322-client-request-state":
		return scenarioPlan{calls: []toolCall{{Name: "test_mrtr_echo_state"}, {Name: "test_mrtr_no_state"}, {Name: "test_mrtr_unrelated"}, {Name: "test_mrtr_no_result_type"}}}, nil
	case "http-custom-headers":
		return scenarioPlan{calls: given.ToolCalls}, nil
	case "http-standard-headers", "http-invalid-tool-headers":
		return scenarioPlan{useAll: true}, nil
	case "auth/basic-cimd":
		return signInPlan("client_metadata_url: https://conformance-test.local/client-metadata.json"), nil
	case "auth/pre-registration":
		return signInPlan(fmt.Sprintf("client_id: %q, client_secret: %q", given.ClientID, given.ClientSecret)), nil
	case "auth/client-credentials-basic":
		return signInPlan(fmt.Sprintf("flow: client_credentials, client_id: %q, client_secret: %q", given.ClientID, given.ClientSecret)), nil
	}
	if strings.HasPrefix(scenario, "auth/") {
		return signInPlan(""), nil
	}
	return scenarioPlan{}, fmt.Errorf("there is no scenarioPlan for the scenario %s", scenario)
}

func signInPlan(oauth string) scenarioPlan {
	return scenarioPlan{signsIn: true, settings: "    auth: oauth\n    oauth: {" + oauth + "}\n"}
}

// runScenario is the conformance suite's client. The suite's server is contacted only
// by talaria. The client in front of that is of the handshake era, so that
// headers, _meta and retries are all Talaria's own work.
func runScenario(scenario, url string) error {
	var given scenarioContext
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv("MCP_CONFORMANCE_CONTEXT"), "{}")), &given); err != nil {
		return err
	}
	p, err := planFor(scenario, given)
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "talaria-scenario-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	protocol := protocolSetting(os.Getenv("MCP_CONFORMANCE_PROTOCOL_VERSION"))
	if err := writeConfig(home, fmt.Sprintf("  suite:\n    url: %q\n    tool_name: \"{tool}\"\n    protocol: %s\n%s", url, protocol, p.settings)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	if p.signsIn {
		cmd := withBrowser(ctx, home, "call", "suite:test-tool")
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	}

	cmd := exec.Command(program("talaria"), "--home", home, "serve")
	cmd.Stderr = os.Stderr
	client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1.0.0"}, &mcp.ClientOptions{ElicitationHandler: acceptForm})
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: handshakeEra})
	if err != nil {
		return err
	}
	return errors.Join(p.perform(ctx, session), session.Close())
}

// acceptForm leaves a form as it is, and the SDK then fills in its defaults.
func acceptForm(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	return &mcp.ElicitResult{Action: "accept", Content: object{}}, nil
}

func (p scenarioPlan) perform(ctx context.Context, session *mcp.ClientSession) error {
	listed, err := session.ListTools(ctx, nil)
	if err != nil {
		return err
	}
	if p.useAll {
		for _, tool := range listed.Tools {
			if !isWrapper(tool.Name) {
				p.calls = append(p.calls, toolCall{tool.Name, json.RawMessage(`{"region":"arcadia"}`)})
			}
		}
		if err := useResourcesAndPrompts(ctx, session); err != nil {
			return err
		}
	}
	for _, c := range p.calls {
		params := &mcp.CallToolParams{Name: c.Name}
		if c.Arguments != nil {
			params.Arguments = c.Arguments
		}
		result, err := session.CallTool(ctx, params)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		if result.IsError {
			content, _ := json.Marshal(result.Content)
			return fmt.Errorf("%s failed: %s", c.Name, content)
		}
	}
	return nil
}

func isWrapper(tool string) bool {
	return tool == "list_resources" || tool == "read_resource" || tool == "list_prompts" || tool == "get_prompt"
}

func useResourcesAndPrompts(ctx context.Context, session *mcp.ClientSession) error {
	for resource, err := range session.Resources(ctx, nil) {
		if err == nil {
			_, err = session.ReadResource(ctx, &mcp.ReadResourceParams{URI: resource.URI})
		}
		if err != nil {
			return err
		}
	}
	for prompt, err := range session.Prompts(ctx, nil) {
		if err == nil {
			_, err = session.GetPrompt(ctx, &mcp.GetPromptParams{Name: prompt.Name})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
