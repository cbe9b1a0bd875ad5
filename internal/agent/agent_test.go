package agent_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/agent/anthropic"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// A recordingUser keeps the notices of a conversation.
type recordingUser struct {
	mu      sync.Mutex
	notices []string
}

func (*recordingUser) Text(string)                  {}
func (*recordingUser) CallBegan(*agent.CallReport)  {}
func (*recordingUser) CallEnded(*agent.CallReport)  {}
func (*recordingUser) PeerFor(string) registry.Peer { return nil }

func (u *recordingUser) Notice(text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.notices = append(u.notices, text)
}

// newAgent returns an agent on a real hub that has no tools yet.
func newAgent(t *testing.T, provider agent.Provider) (*agent.Agent, *recordingUser) {
	cfg, err := config.Load(config.Home{Dir: t.TempDir()}, "", nil)
	must(t, err)
	h := hub.Start(cfg, hub.Options{MaxName: registry.DefaultMaxName, Upstream: upstream.Options{Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(nil)}})
	t.Cleanup(func() { h.Close(context.Background()) })
	settings, _ := cfg.Chat()
	user := &recordingUser{}
	return agent.New(agent.Options{
		Hub: h, Caller: registry.LocalUser(), User: user, Search: settings.Search, ResultChars: settings.ResultChars, MaxRounds: 5,
		Model: &agent.Model{Model: config.Model{Name: "scripted", API: config.AnthropicMessages, ContextLength: 128_000}, Client: provider},
	}), user
}

func newClaude(t *testing.T, script ...modeltest.Turn) (*modeltest.Server, agent.Provider) {
	model := modeltest.New(t, modeltest.Anthropic, script...)
	return model, anthropic.New(config.Model{BaseURL: model.URL, Key: modeltest.Key})
}

func addTool(t *testing.T, a *agent.Agent, name string, run func() wire.Object) {
	entry, err := registry.NewBuiltin(registry.Builtin{Name: name, Toolset: "test", Description: "A tool."},
		func(context.Context, *registry.Call, struct{}) (wire.Object, error) { return run(), nil })
	must(t, err)
	must(t, a.Hub.AddBuiltins(registry.Registration{}, entry))
}

func ok() wire.Object { return wire.TextResult("ok") }

func turn(t *testing.T, a *agent.Agent, prompt string) agent.Outcome {
	t.Helper()
	outcome, err := a.Turn(t.Context(), prompt)
	must(t, err)
	return outcome
}

var answer = modeltest.Turn{Text: "Done."}

func TestThinkingLastsAcrossTurns(t *testing.T) {
	model, provider := newClaude(t, modeltest.Calls("look", "{}", "look", "{not json"), answer, answer)
	a, _ := newAgent(t, provider)
	addTool(t, a, "look", ok)
	outcome := turn(t, a, "one")
	wantEqual(t, "usage", outcome.Usage, agent.Usage{Input: 2 * modeltest.InputTokens, Output: 2 * modeltest.OutputTokens})
	turn(t, a, "two")
	wantEqual(t, "refusals", len(model.Refusals()), 0)
	wantEqual(t, "thinking blocks", model.Last().Reasoning, 3)
}

func TestANewToolCostsTheOldThinkingOnce(t *testing.T) {
	model, provider := newClaude(t, modeltest.Calls("grow", "{}"), modeltest.Calls("added", "{}"), answer)
	a, user := newAgent(t, provider)
	addTool(t, a, "grow", func() wire.Object {
		addTool(t, a, "added", ok)
		return ok()
	})
	outcome := turn(t, a, "go")
	wantEqual(t, "the new tool's result", outcome.Calls[1].Result, "ok")
	wantEqual(t, "refusals", len(model.Refusals()), 1)
	wantEqual(t, "notices", len(user.notices), 1)
	wantEqual(t, "thinking blocks", model.Last().Reasoning, 1)
}

func TestRefusedImagesAreDroppedWithTheThinkingAfterThem(t *testing.T) {
	const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
	model, provider := newClaude(t, modeltest.Calls("draw", "{}"), answer, modeltest.Turn{Status: http.StatusBadRequest, Error: "too many images"}, answer)
	a, _ := newAgent(t, provider)
	addTool(t, a, "draw", func() wire.Object { return wire.Fields([]byte(`{"content":[{"type":"image","data":"` + png + `"}]}`)) })
	turn(t, a, "one")
	wantEqual(t, "images", len(model.Last().Images), 1)
	turn(t, a, "two")
	wantEqual(t, "images", len(model.Last().Images), 0)
}

func TestARefusedPromptIsForgotten(t *testing.T) {
	refused := refusal("something about thinking")
	model, provider := newClaude(t, answer, refused, refused, answer)
	a, _ := newAgent(t, provider)
	turn(t, a, "one")
	if _, err := a.Turn(t.Context(), "two"); err == nil {
		t.Fatal("a request was repeated more than once")
	}
	turn(t, a, "three")
	wantEqual(t, "prompts", strings.Join(model.Last().Prompts, " "), "one three")
}

func TestACutOffCallDoesNotRun(t *testing.T) {
	cutOff := modeltest.Calls("look", "{}", "look", "{}")
	cutOff.OutOfTokens = true
	_, provider := newClaude(t, cutOff, answer)
	a, _ := newAgent(t, provider)
	addTool(t, a, "look", ok)
	calls := turn(t, a, "go").Calls
	wantEqual(t, "which calls failed", [2]bool{calls[0].IsError, calls[1].IsError}, [2]bool{false, true})
}

// A providerFunc stands in for a model where a test needs the fake clock, which sockets would stop.
type providerFunc func(*agent.Request) (*agent.Reply, error)

func (f providerFunc) Complete(_ context.Context, request *agent.Request, _ func(string)) (*agent.Reply, error) {
	return f(request)
}

func textReply() *agent.Reply {
	return &agent.Reply{Message: agent.Message{FromModel: true, Content: agent.Content{Text: "Done."}}, Stop: agent.EndTurn}
}

func TestThePrefixOutlastsMidnight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests []agent.Request
		a, _ := newAgent(t, providerFunc(func(request *agent.Request) (*agent.Reply, error) {
			requests = append(requests, *request)
			return textReply(), nil
		}))
		addTool(t, a, "look", ok)
		turn(t, a, "one")
		time.Sleep(24 * time.Hour)
		turn(t, a, "two")
		first, second := requests[0], requests[1]
		wantEqual(t, "the system prompt", second.System, first.System)
		wantEqual(t, "the new prompt", second.Messages[2].Text, "two\n\n[Today is now "+time.Now().Format(time.DateOnly)+".]")
		// The very same bytes show that no schema was repaired again.
		if !slices.EqualFunc(first.Tools, second.Tools, func(a, b agent.Tool) bool { return &a.Schema[0] == &b.Schema[0] }) || len(first.Tools) != 2 {
			t.Errorf("the tools were not reused: %s", second.Tools)
		}
	})
}

func TestOnlyTemporaryRefusalsAreRepeated(t *testing.T) {
	for name, tt := range map[string]struct {
		refusal  agent.APIError
		requests int
		waited   time.Duration
	}{
		"an outage":          {agent.APIError{Status: 503}, 3, 3 * time.Second},
		"a short rate limit": {agent.APIError{Status: 429, RetryAfter: 30 * time.Second}, 3, time.Minute},
		"a long rate limit":  {agent.APIError{Status: 429, RetryAfter: time.Minute}, 1, 0},
		"no credit":          {agent.APIError{Status: 429, Kind: "insufficient_quota"}, 1, 0},
		"a bad request":      {agent.APIError{Status: 400, Message: "temperature stop image thinking"}, 1, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests, started := 0, time.Now()
			a, _ := newAgent(t, providerFunc(func(*agent.Request) (*agent.Reply, error) {
				requests++
				return nil, &tt.refusal
			}))
			if _, err := a.Turn(t.Context(), "go"); !errors.Is(err, &tt.refusal) {
				t.Errorf("%s: got %v", name, err)
			}
			wantEqual(t, name+": requests", requests, tt.requests)
			wantEqual(t, name+": wait", time.Since(started), tt.waited)
		})
	}
}
