// Package telegramtest is a Telegram Bot API on loopback, for tests. It has getUpdates
// and sendMessage, and refuses what the API's documentation calls invalid.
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

// Token is the only token that a [Server] takes.
const Token = "123456:fake-Token_for-tests"

// An Object is the open JSON of the API's types.
type Object = map[string]any

// A Failure is what happens to a request in place of its answer.
type Failure int

// The troubles. Only under LostAnswer does the request take effect.
const (
	RateLimit  Failure = iota + 1 // 429, to be tried again after 1 second
	BadGateway                    // 502 from a proxy that quotes the path
	Disconnect
	LostAnswer
)

// A Server is the API, with one bot.
type Server struct {
	URL string

	mu        sync.Mutex    // guards all below
	changed   chan struct{} // closed when a poll should look again
	updates   []Object      // not yet confirmed
	updateID  int64         // the last one given out
	messageID int64         // the last message id
	polls     int           // counts polls; only the newest may wait
	webhook   bool
	chats     map[string]Object // by id and by @username
	moved     map[string]int64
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

// AddChat lets the bot write to a chat. So does a message from there.
func (s *Server) AddChat(chat Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chats[fmt.Sprint(chat["id"])] = chat
	if name, ok := chat["username"].(string); ok {
		s.chats["@"+strings.ToLower(name)] = chat
	}
}

// Say has a user write in a chat, and returns the message's id.
func (s *Server) Say(chat, user int64, text string) int64 {
	return s.Deliver(Object{"chat": Chat(chat), "from": User(user), "text": text})
}

// Reply is [Server.Say] in answer to a message.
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

// ResetUpdateIDs ends the poll that waits, and starts update ids anew and lower, as a quiet week may.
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

// Polls counts the calls of getUpdates that were let in.
func (s *Server) Polls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polls
}

// Fail lines up troubles for the next calls of a method. A zero lets one call pass.
func (s *Server) Fail(method string, troubles ...Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[method] = append(s.failures[method], troubles...)
}

func (s *Server) nextFailure(method string) (trouble Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if queue := s.failures[method]; len(queue) > 0 {
		trouble, s.failures[method] = queue[0], queue[1:]
	}
	return trouble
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
	trouble := s.nextFailure(method)
	switch {
	case !authorized:
		a = response{Code: http.StatusUnauthorized, Description: "Unauthorized"}
	case trouble == Disconnect:
	case trouble == RateLimit:
		a = response{Code: http.StatusTooManyRequests, Description: "Too Many Requests: retry after 1", Parameters: Object{"retry_after": 1}}
	case trouble == BadGateway:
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
	if trouble == Disconnect || trouble == LostAnswer {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(max(a.Code, http.StatusOK))
	_ = json.NewEncoder(w).Encode(a) // the client may have gone
}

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
