package discord

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/coder/websocket"

	pt "github.com/talaria-mcp/talaria/internal/messaging/platform/platformtest"
)

const (
	token   = "Ym90.time.not-a-real-secret"
	botID   = "900000000000000000"
	guildID = "100000000000000000"
	general = "200000000000000001"
	thread  = "200000000000000002"
	forum   = "200000000000000003"
	direct  = "200000000000000004"
)

// A fake is Discord's REST API and gateway, version 10, as its developer documentation has them.
type fake struct {
	*pt.Server

	mu               sync.Mutex // guards the fields below
	guilds           int        // the number of guilds, of which only the last has channels
	posts            []posted
	starts           int         // the session starts that are left today
	interval         int         // between heartbeats, in milliseconds
	heartbeats       int         // the number of heartbeats received
	ignoreHeartbeats bool        // whether heartbeats go unanswered
	identifies       int         // the number of sessions started, which is also the current session's id
	expired          bool        // the session can't be resumed
	events           []pt.Object // the session's events; an event's sequence number is its index + 1
	conn             pt.Socket
}

type posted struct {
	Channel, Content string
	Pings, Embeds    bool
	nonce            string
}

func channels() map[string]pt.Object {
	return map[string]pt.Object{
		general: {"id": general, "type": 0, "name": "general", "parent_id": "200000000000000009"},
		thread:  {"id": thread, "type": 11, "name": "plans", "parent_id": general},
		forum:   {"id": forum, "type": 15, "name": "help", "parent_id": nil},
		direct:  {"id": direct, "type": 1},
	}
}

func start(t *testing.T) (*fake, *pt.Account) {
	t.Parallel()
	f := &fake{guilds: 1, starts: 1000, interval: 3_600_000}
	mux := http.NewServeMux()
	mux.HandleFunc("/socket", f.gateway)
	for pattern, handle := range map[string]func(*http.Request) (int, any){
		"GET /gateway/bot": func(*http.Request) (int, any) {
			return 200, pt.Object{"url": f.socketURL(), "shards": 1, "session_start_limit": pt.Object{"total": 1000, "remaining": f.starts, "reset_after": 7_200_000}}
		},
		"GET /users/@me/guilds": f.listGuilds,
		"GET /guilds/{id}":      func(r *http.Request) (int, any) { return 200, pt.Object{"id": r.PathValue("id"), "name": "Home"} },
		"GET /guilds/{id}/channels": func(r *http.Request) (int, any) {
			return 200, inGuild(r, general, forum)
		},
		"GET /guilds/{id}/threads/active": func(r *http.Request) (int, any) { return 200, pt.Object{"threads": inGuild(r, thread)} },
		"GET /channels/{id}": func(r *http.Request) (int, any) {
			if c, ok := channels()[r.PathValue("id")]; ok {
				return 200, c
			}
			return 404, pt.Object{"code": 10003, "message": "Unknown Channel"}
		},
		"POST /channels/{id}/messages": f.createMessage,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bot "+token || !strings.HasPrefix(r.UserAgent(), "DiscordBot (") {
				pt.JSON(w, http.StatusUnauthorized, pt.Object{"code": 0, "message": "401: Unauthorized"})
				return
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			status, body := handle(r)
			pt.JSON(w, status, body)
		})
	}
	f.Server = pt.Serve(t, mux)
	return f, f.open(t, token)
}

// open returns an adapter with empty caches, like that of a new process.
func (f *fake) open(t *testing.T, token string) *pt.Account {
	return pt.Open(t, Kind(), "DISCORD_BOT_TOKEN="+token, "DISCORD_API_URL="+f.URL)
}

func (f *fake) socketURL() string { return "ws" + strings.TrimPrefix(f.URL, "http") + "/socket" }

// with runs a function under the fake's lock.
func (f *fake) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) sent() (posts []posted) {
	f.with(func() { posts = slices.Clone(f.posts) })
	return posts
}

func (f *fake) sessions() (n int) {
	f.with(func() { n = f.identifies })
	return n
}

func inGuild(r *http.Request, ids ...string) []pt.Object {
	list := []pt.Object{}
	for _, id := range ids {
		if r.PathValue("id") == guildID {
			list = append(list, channels()[id])
		}
	}
	return list
}

func (f *fake) listGuilds(r *http.Request) (int, any) {
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	after, _ := strconv.Atoi(r.FormValue("after"))
	last, _ := strconv.Atoi(guildID)
	page := []pt.Object{}
	for id := max(last-f.guilds, after) + 1; id <= last && len(page) < min(limit, 200); id++ {
		page = append(page, pt.Object{"id": strconv.Itoa(id), "name": "Home"})
	}
	return 200, page
}

func (f *fake) createMessage(r *http.Request) (int, any) {
	var p struct {
		Content, Nonce string
		Enforce        bool `json:"enforce_nonce"`
		Flags          int
		Mentions       *struct{ Parse, Users, Roles []string } `json:"allowed_mentions"`
	}
	if json.NewDecoder(r.Body).Decode(&p) != nil || p.Content == "" || utf8.RuneCountInString(p.Content) > 2000 || len(p.Nonce) > 25 {
		return 400, pt.Object{"code": 50035, "message": "Invalid Form Body"}
	}
	i := slices.IndexFunc(f.posts, func(old posted) bool { return p.Enforce && old.nonce == p.Nonce })
	if i < 0 {
		pings := p.Mentions == nil || len(p.Mentions.Parse)+len(p.Mentions.Users)+len(p.Mentions.Roles) > 0
		i, f.posts = len(f.posts), append(f.posts, posted{r.PathValue("id"), p.Content, pings, p.Flags&4 == 0, p.Nonce})
	}
	return 200, pt.Object{"id": fmt.Sprint(i + 1), "channel_id": r.PathValue("id")}
}

func (f *fake) gateway(w http.ResponseWriter, r *http.Request) {
	conn := pt.Accept(w, r)
	defer conn.Cut()
	if r.FormValue("v") != "10" || r.FormValue("encoding") != "json" {
		conn.Close(4012, "Invalid API version")
		return
	}
	f.with(func() {
		conn.WriteFrame(pt.Object{"op": 10, "d": pt.Object{"heartbeat_interval": f.interval}, "s": nil, "t": nil})
	})
	for {
		var frame struct {
			Op int
			D  json.RawMessage
		}
		if !conn.ReadFrame(&frame) {
			return
		}
		if code := f.react(conn, frame.Op, frame.D); code != 0 {
			conn.Close(code, "")
		}
	}
}

// react returns the code to close the socket with, if any.
func (f *fake) react(conn pt.Socket, op int, data []byte) websocket.StatusCode {
	f.mu.Lock()
	defer f.mu.Unlock()
	var d struct {
		Token   string
		Session string `json:"session_id"`
		Seq     int
		Intents int
	}
	switch {
	case op == 1:
		f.heartbeats++
		if !f.ignoreHeartbeats {
			conn.WriteFrame(pt.Object{"op": 11})
		}
	case json.Unmarshal(data, &d) != nil:
		return 4002
	case d.Token != token:
		return 4004
	case op == 2 && d.Intents != 37377: // guilds, their messages, direct messages and content
		return 4013
	case op == 2:
		f.conn, f.events, f.expired = conn, nil, false
		f.identifies++
		f.dispatchLocked("READY", pt.Object{"session_id": fmt.Sprint(f.identifies), "resume_gateway_url": f.socketURL(), "user": pt.Object{"id": botID}})
	case op != 6:
		return 4001
	case f.expired || d.Session != fmt.Sprint(f.identifies):
		conn.WriteFrame(pt.Object{"op": 9, "d": false})
	case d.Seq > len(f.events):
		return 4007
	default:
		f.conn = conn
		for _, event := range f.events[d.Seq:] {
			conn.WriteFrame(event)
		}
		f.dispatchLocked("RESUMED", nil)
	}
	return 0
}

func (f *fake) dispatchLocked(name string, data pt.Object) {
	f.events = append(f.events, pt.Object{"op": 0, "t": name, "s": len(f.events) + 1, "d": data})
	f.conn.WriteFrame(f.events[len(f.events)-1])
}

// say has user 7 write in a channel. The text is the message's id too.
func (f *fake) say(channel, text string, more pt.Object) {
	m := pt.Object{
		"id": text, "type": 0, "channel_id": channel, "content": text, "timestamp": "2026-01-02T03:04:05.299000+00:00",
		"author": pt.Object{"id": "7", "username": "ann", "global_name": nil},
	}
	if channel != direct {
		m["guild_id"] = guildID
	}
	maps.Copy(m, more)
	f.with(func() { f.dispatchLocked("MESSAGE_CREATE", m) })
}

func (f *fake) socket() (conn pt.Socket) {
	f.with(func() { conn = f.conn })
	return conn
}
