package slack

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	pt "github.com/talaria-mcp/talaria/internal/messaging/platform/platformtest"
)

const (
	botToken = "xoxb-1-2-not_a_real_secret"
	appToken = "xapp-1-A1-2-not_a_real_secret"
	ticket   = "one-time-ticket"
	general  = "C00000000"
	ann      = "U00000001"
)

// A fake is Slack's Web API and Socket Mode, as its documentation has them.
type fake struct {
	*pt.Server

	mu       sync.Mutex // guards the fields below
	channels int
	noGroups bool // the app lacks the scope groups:read
	posts    []url.Values
	lookups  []string
	serial   int
	unacked  []pt.Object // sent again on each new socket
	conn     pt.Socket
	sockets  int // opened so far
	others   int // sockets of another program
}

func start(t *testing.T) (*fake, *pt.Account) {
	t.Parallel()
	f := &fake{}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /link", f.link)
	mux.HandleFunc("POST /{method}", func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		answer := f.call(r)
		answer["ok"] = answer["error"] == nil
		pt.JSON(w, http.StatusOK, answer)
	})
	f.Server = pt.Serve(t, mux)
	return f, f.open(t)
}

func (f *fake) open(t *testing.T, env ...string) *pt.Account {
	return pt.Open(t, Kind(), append([]string{"SLACK_BOT_TOKEN=" + botToken, "SLACK_APP_TOKEN=" + appToken, "SLACK_API_URL=" + f.URL}, env...)...)
}

// locked reads or changes the fake under its lock.
func locked[T any](f *fake, do func() T) T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return do()
}

func (f *fake) sent() []url.Values {
	return locked(f, func() []url.Values { return slices.Clone(f.posts) })
}
func (f *fake) waiting() int      { return locked(f, func() int { return len(f.unacked) }) }
func (f *fake) socket() pt.Socket { return locked(f, func() pt.Socket { return f.conn }) }

func person(id, name, displayName string) pt.Object {
	return pt.Object{"id": id, "name": name, "profile": pt.Object{"display_name": displayName}}
}

func (f *fake) call(r *http.Request) pt.Object {
	method, token := r.PathValue("method"), botToken
	if method == "apps.connections.open" {
		token = appToken
	}
	if r.Header.Get("Authorization") != "Bearer "+token {
		return pt.Object{"error": "invalid_auth"}
	}
	switch method {
	case "auth.test":
		return pt.Object{"user_id": "U0000BOT0", "bot_id": "B0000BOT0"}
	case "apps.connections.open":
		return pt.Object{"url": "ws" + strings.TrimPrefix(f.URL, "http") + "/link?ticket=" + ticket}
	case "users.info":
		f.lookups = append(f.lookups, r.FormValue("user"))
		return pt.Object{"user": person(r.FormValue("user"), "ann", "Annie")}
	case "conversations.info":
		return pt.Object{"channel": pt.Object{"id": r.FormValue("channel"), "name": "general"}}
	case "conversations.open":
		return pt.Object{"channel": pt.Object{"id": "D" + r.FormValue("users")[1:]}}
	case "users.list":
		return page(r, "members", 1, []pt.Object{person("U00000002", "bob", ""), person("U00000003", "eve", "Bob"), person(ann, "ann", "Annie")})
	case "users.conversations":
		if f.noGroups && strings.Contains(r.FormValue("types"), "private_channel") {
			return pt.Object{"error": "missing_scope", "needed": "groups:read"}
		}
		var all []pt.Object
		for i := range f.channels {
			all = append(all, pt.Object{"id": fmt.Sprintf("C%08d", i), "name": strconv.Itoa(i)})
		}
		return page(r, "channels", 150, all)
	case "chat.postMessage":
		if c := r.FormValue("channel"); c != general && !strings.HasPrefix(c, "D") {
			return pt.Object{"error": "not_in_channel"}
		}
		f.posts = append(f.posts, r.PostForm)
		return pt.Object{"channel": r.FormValue("channel"), "ts": stamp(len(f.posts))}
	}
	return pt.Object{"error": "unknown_method"}
}

// page gives fewer entries than were asked for, as Slack may.
func page(r *http.Request, key string, size int, all []pt.Object) pt.Object {
	from, _ := strconv.Atoi(strings.TrimSuffix(r.FormValue("cursor"), "="))
	to, next := min(from+size, len(all)), ""
	if to < len(all) {
		next = fmt.Sprint(to, "=")
	}
	return pt.Object{key: all[from:to], "response_metadata": pt.Object{"next_cursor": next}}
}

func stamp(n int) string { return fmt.Sprintf("1767225600.%06d", n) }

func (f *fake) link(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("ticket") != ticket {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	conn := pt.Accept(w, r)
	defer conn.Cut()
	f.mu.Lock()
	f.conn = conn
	f.sockets++
	conn.WriteFrame(pt.Object{"type": "hello", "num_connections": 1 + f.others})
	for _, envelope := range f.unacked {
		envelope["retry_attempt"] = 1
		conn.WriteFrame(envelope)
	}
	f.mu.Unlock()
	for ack := (pt.Object{}); conn.ReadFrame(&ack); clear(ack) {
		f.mu.Lock()
		f.unacked = slices.DeleteFunc(f.unacked, func(e pt.Object) bool { return e["envelope_id"] == ack["envelope_id"] })
		f.mu.Unlock()
	}
}

// say has Ann write in the channel. The nth event has the id stamp(n).
func (f *fake) say(text string, more pt.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serial++
	event := pt.Object{"type": "message", "channel": general, "channel_type": "channel", "user": ann, "text": text, "ts": stamp(f.serial)}
	maps.Copy(event, more)
	envelope := pt.Object{"type": "events_api", "envelope_id": fmt.Sprint(f.serial), "payload": pt.Object{"type": "event_callback", "event": event}}
	f.unacked = append(f.unacked, envelope)
	f.conn.WriteFrame(envelope)
}
