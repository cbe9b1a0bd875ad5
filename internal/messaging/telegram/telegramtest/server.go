// Package telegramtest is a fake Telegram Bot API on loopback, for tests. It implements getUpdates
// and sendMessage, and refuses requests that the API's documentation calls invalid.
//
// Start it with [New] and point an adapter at it with [Server.Env]. [Server.Say] queues an incoming
// message, and [Server.Sent] returns the bot's messages.
package telegramtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Token is the only bot token that a [Server] accepts.
const Token = "123456:fake-Token_for-tests"

// An Object is one of the API's JSON objects.
type Object = map[string]any

// A Failure is a way in which [Server.Fail] can make a request fail.
type Failure int

// These are the failures. Only with LostAnswer does the request take effect.
const (
	RateLimit  Failure = iota + 1 // 429, to be tried again after 1 second
	BadGateway                    // 502 from a proxy that quotes the path
	Disconnect                    // the connection is closed before the request is handled
	LostAnswer                    // the connection is closed after the request is handled
)

// A Server is a fake Bot API with one bot. It is safe for concurrent use.
type Server struct {
	URL string

	mu        sync.Mutex    // guards the fields below
	changed   chan struct{} // closed and replaced to wake the waiting poll
	updates   []Object      // not yet confirmed
	updateID  int64         // the last update id
	messageID int64         // the last message id
	polls     int           // the number of polls so far; only the newest may wait
	webhook   bool
	chats     map[string]Object // by id and by @username
	moved     map[string]int64  // the new ids of upgraded groups, by old id
	sent      []Post
	failures  map[string][]Failure
}

// New starts a server that ends with the test.
func New(t testing.TB) *Server {
	s := &Server{changed: make(chan struct{}), updateID: 7000, chats: map[string]Object{}, moved: map[string]int64{}, failures: map[string][]Failure{}}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(func() {
		server.Listener.Close()
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Env returns the variables that point an adapter here, as NAME=value.
func (s *Server) Env() []string {
	return []string{"TELEGRAM_BOT_TOKEN=" + Token, "TELEGRAM_API_URL=" + s.URL}
}

// User returns a person, who is named "User ID".
func User(id int64) Object {
	return Object{"id": id, "is_bot": false, "first_name": "User", "last_name": fmt.Sprint(id)}
}

// Chat returns a private chat "User ID", or for a negative id a supergroup "Group ID" without the sign.
func Chat(id int64) Object {
	if id < 0 {
		return Object{"id": id, "type": "supergroup", "title": fmt.Sprint("Group ", -id)}
	}
	return Object{"id": id, "type": "private", "first_name": "User", "last_name": fmt.Sprint(id)}
}

// AddChat lets the bot write to a chat. Delivering a message from a chat adds it too.
func (s *Server) AddChat(chat Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chats[fmt.Sprint(chat["id"])] = chat
	if name, ok := chat["username"].(string); ok {
		s.chats["@"+strings.ToLower(name)] = chat
	}
}

// Say queues a message from a user in a chat, and returns the message's id.
func (s *Server) Say(chat, user int64, text string) int64 {
	return s.Deliver(Object{"chat": Chat(chat), "from": User(user), "text": text})
}

// Reply is like [Server.Say], but the message replies to the one with the id to.
func (s *Server) Reply(chat, user, to int64, text string) int64 {
	return s.Deliver(Object{"chat": Chat(chat), "from": User(user), "text": text, "reply_to_message": Object{"message_id": to, "chat": Chat(chat)}})
}

// Deliver gives a message an id and a date, queues it, and returns the id.
func (s *Server) Deliver(message Object) int64 {
	s.AddChat(message["chat"].(Object))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messageID++
	message["message_id"], message["date"] = s.messageID, time.Now().Unix()
	s.pushLocked("message", message)
	return s.messageID
}

// Push queues an update of any kind.
func (s *Server) Push(kind string, content Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pushLocked(kind, content)
}

func (s *Server) pushLocked(kind string, content Object) {
	s.updateID++
	s.updates = append(s.updates, Object{"update_id": s.updateID, kind: content})
	s.wakeLocked()
}

func (s *Server) wakeLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// ResetUpdateIDs drops the queued updates, ends the waiting poll, and restarts update ids at a
// lower value, as Telegram may after a week without updates.
func (s *Server) ResetUpdateIDs() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.updateID, s.updates = 100, nil
	s.wakeLocked()
}

// SetWebhook makes polls fail, as when another program has set a webhook.
func (s *Server) SetWebhook() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.webhook = true
}

// Upgrade turns a group into a supergroup with another id.
func (s *Server) Upgrade(group, supergroup int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved[fmt.Sprint(group)] = supergroup
}

// Unconfirmed counts the updates that would be delivered again.
func (s *Server) Unconfirmed() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.updates)
}

// Polls returns the number of getUpdates calls that were accepted.
func (s *Server) Polls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polls
}

// Fail queues failures for the next calls of a method, one for each call. A zero lets one call
// through.
func (s *Server) Fail(method string, failures ...Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[method] = append(s.failures[method], failures...)
}

func (s *Server) nextFailure(method string) (failure Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if queue := s.failures[method]; len(queue) > 0 {
		failure, s.failures[method] = queue[0], queue[1:]
	}
	return failure
}

type response struct {
	OK          bool   `json:"ok"`
	Result      any    `json:"result,omitzero"`
	Code        int    `json:"error_code,omitempty"`
	Description string `json:"description,omitempty"`
	Parameters  Object `json:"parameters,omitempty"`
}

func badRequest(why string) response {
	return response{Code: http.StatusBadRequest, Description: "Bad Request: " + why}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	method, authorized := strings.CutPrefix(r.URL.Path, "/bot"+Token+"/")
	var a response
	failure := s.nextFailure(method)
	switch {
	case !authorized:
		a = response{Code: http.StatusUnauthorized, Description: "Unauthorized"}
	case failure == Disconnect:
	case failure == RateLimit:
		a = response{Code: http.StatusTooManyRequests, Description: "Too Many Requests: retry after 1", Parameters: Object{"retry_after": 1}}
	case failure == BadGateway:
		a = response{Code: http.StatusBadGateway, Description: "Bad Gateway: " + r.URL.Path}
	case !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"):
		a = badRequest("this fake reads only JSON")
	case method == "getUpdates":
		a = s.getUpdates(r)
	case method == "sendMessage":
		a = s.sendMessage(r)
	default:
		a = response{Code: http.StatusNotFound, Description: "Not Found"}
	}
	if failure == Disconnect || failure == LostAnswer {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(max(a.Code, http.StatusOK))
	_ = json.NewEncoder(w).Encode(a) // the client may have gone
}

// getUpdates drops the updates that the offset confirms and returns the rest, waiting if there are
// none. As on Telegram, a newer poll ends a waiting one with a conflict.
func (s *Server) getUpdates(r *http.Request) response {
	p := struct{ Offset, Limit, Timeout int64 }{Limit: 100}
	if err := json.NewDecoder(r.Body).Decode(&p); err != nil || p.Limit < 1 || p.Limit > 100 {
		return badRequest("wrong parameters")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.webhook {
		return response{Code: http.StatusConflict, Description: "Conflict: can't use getUpdates method while webhook is active"}
	}
	s.updates = slices.DeleteFunc(s.updates, func(u Object) bool { return u["update_id"].(int64) < p.Offset })
	s.polls++
	s.wakeLocked()
	if len(s.updates) == 0 {
		mine, changed := s.polls, s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-r.Context().Done():
		case <-time.After(time.Duration(p.Timeout) * time.Second):
		}
		s.mu.Lock()
		if s.polls != mine {
			return response{Code: http.StatusConflict, Description: "Conflict: terminated by other getUpdates request"}
		}
	}
	return response{OK: true, Result: append([]Object{}, s.updates[:min(len(s.updates), int(p.Limit))]...)}
}
