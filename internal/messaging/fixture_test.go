package messaging

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A scripted adapter has numbers for ids, and "@name" for the person in chat 77.
type scripted struct {
	limit    int
	channels []platform.Chat
	receive  func(context.Context, string, platform.Sink) error

	mu       sync.Mutex // guards the fields below
	outcomes []error    // the results of the next calls of Send
	attempts []platform.Part
}

func (s *scripted) Account() string       { return "bot" }
func (s *scripted) CanReceive() error     { return nil }
func (s *scripted) Fits(text string) bool { return len(text) <= s.limit }

func (s *scripted) Channels(context.Context) ([]platform.Chat, error) { return s.channels, nil }

func (s *scripted) Receive(ctx context.Context, cursor string, sink platform.Sink) error {
	if s.receive != nil {
		return s.receive(ctx, cursor, sink)
	}
	if err := sink.Store(ctx, platform.Batch{}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func (s *scripted) Parse(reference string) (platform.Address, bool) {
	chat, thread, _ := strings.Cut(reference, ":")
	return platform.Address{Chat: chat, Thread: thread}, regexp.MustCompile(`^(-?\d+|@\w+)$`).MatchString(chat)
}

func (s *scripted) Send(_ context.Context, part platform.Part) (sent platform.Sent, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts = append(s.attempts, part)
	if len(s.outcomes) > 0 {
		err, s.outcomes = s.outcomes[0], s.outcomes[1:]
	}
	sent.ID = fmt.Sprint("sent", len(s.attempts))
	if strings.HasPrefix(part.To.Chat, "@") {
		sent.To.Chat = "77"
	}
	return sent, err
}

func (s *scripted) tried() []platform.Part {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.attempts)
}

// A fixture is a bridge on a real home and store, whose platforms share one scripted adapter.
type fixture struct {
	*Bridge
	t       testing.TB
	dir     string
	adapter *scripted
	cfg     atomic.Pointer[config.Config]
	tools   []*registry.Entry
}

// newFixture takes the inside of talaria.messaging, and NAME=value. Discord is set up.
func newFixture(t testing.TB, settings string, environ ...string) *fixture {
	return fixtureIn(t, t.TempDir(), settings, environ...)
}

func fixtureIn(t testing.TB, dir, settings string, environ ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: dir, adapter: &scripted{limit: 2000}}
	f.configure(settings, environ...)
	var kinds []platform.Kind
	for _, name := range []string{"telegram", "discord", "signal", "matrix"} {
		token := strings.ToUpper(name) + "_BOT_TOKEN"
		kinds = append(kinds, platform.Kind{Name: name, EnablingVariables: []string{token}, SecretVariables: []string{token}, New: func(platform.Settings) (platform.Adapter, error) {
			return f.adapter, nil
		}})
	}
	s := store.SQLite(filepath.Join(dir, "talaria", "talaria.db"))
	t.Cleanup(s.Close)
	f.Bridge = New(Options{Config: f.cfg.Load, Kinds: kinds, Store: s, Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(f.cfg.Load().Secrets)})
	t.Cleanup(f.Close)
	var err error
	f.tools, err = f.Tools()
	must(t, err)
	return f
}

func (f *fixture) configure(settings string, environ ...string) {
	f.t.Helper()
	f.write("config.yaml", "talaria: {messaging: {"+settings+"}}")
	cfg, err := config.Load(config.Home{Dir: f.dir}, "", append([]string{"DISCORD_BOT_TOKEN=hermes-bot-token"}, environ...))
	must(f.t, err)
	f.cfg.Store(cfg)
}

func (f *fixture) write(name, text string) {
	f.t.Helper()
	must(f.t, os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o700))
	must(f.t, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600))
}

// receive passes a batch to Discord's sink.
func (f *fixture) receive(batch platform.Batch) {
	f.t.Helper()
	a, err := f.account("discord")
	must(f.t, err)
	must(f.t, (&listener{bridge: f.Bridge, account: a, markReceiving: func() {}, loggedIgnored: map[string]bool{}}).Store(f.t.Context(), batch))
}

func batchOf(id, chat, sender, text string) platform.Batch {
	return platform.Batch{Messages: []platform.Message{{ID: id, Chat: chatNamed(chat, "room"+chat, ""), Sender: platform.Sender{ID: sender}, Text: text}}}
}

func chatNamed(id, name, guild string) platform.Chat {
	return platform.Chat{Address: platform.Address{Chat: id}, Type: platform.Group, Name: name, Guild: guild}
}

// callAs returns a tool's text, with "isError " before a failure's.
func (f *fixture) callAs(caller registry.Caller, tool, arguments string) string {
	f.t.Helper()
	entry := f.tools[slices.IndexFunc(f.tools, func(e *registry.Entry) bool { return e.Name == tool })]
	raw, err := entry.Handler(f.t.Context(), &registry.Call{Caller: caller, Params: wire.Object{}.With("arguments", json.RawMessage(arguments))})
	must(f.t, err)
	var result struct {
		IsError bool
		Content []struct{ Text string }
	}
	must(f.t, json.Unmarshal(raw, &result))
	if result.IsError {
		return "isError " + result.Content[0].Text
	}
	return result.Content[0].Text
}

func (f *fixture) call(tool, arguments string) string {
	f.t.Helper()
	return f.callAs(registry.LocalUser(), tool, arguments)
}

func (f *fixture) sendTo(target, text string) string {
	f.t.Helper()
	return f.call("messages_send", fmt.Sprintf(`{"target":%q,"message":%q}`, target, text))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// want checks that text has the parts in their order. A part that begins with ! must be nowhere.
func want(t testing.TB, text string, parts ...string) {
	t.Helper()
	rest, found := text, false
	for _, part := range parts {
		if unwanted, ok := strings.CutPrefix(part, "!"); ok {
			found = !strings.Contains(text, unwanted)
		} else {
			_, rest, found = strings.Cut(rest, part)
		}
		if !found {
			t.Errorf("want %s in %.3000s", part, text)
			return
		}
	}
}
