// Package modeltest provides scripted stand-ins for the HTTP APIs of model
// providers. A test starts a [Server] with the turns that the model is to take,
// points Talaria at it with [Server.Config], and then inspects [Server.Requests].
//
// A stand-in refuses what the real provider is known to refuse, and streams text
// and arguments in small fragments. It shares no code with Talaria, so that
// neither can hide a fault of the other.
package modeltest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// An API is one provider's wire format and rules.
type API string

// The stand-ins. All but Responses and Anthropic speak Chat Completions.
const (
	OpenAI     API = "openai"
	Responses  API = "responses" // OpenAI's Responses API
	Anthropic  API = "anthropic"
	Gemini     API = "gemini"
	OpenRouter API = "openrouter"
	Ollama     API = "ollama"
	LlamaCpp   API = "llamacpp"
)

// APIs lists the stand-ins for the model makers' own APIs.
func APIs() []API { return []API{OpenAI, Responses, Anthropic, Gemini} }

// Key is the only API key that a [Server] accepts.
const Key = "modeltest-key-0f3a9c"

// A Turn is the answer to one request.
type Turn struct {
	Text  string
	Calls []Call

	OutOfTokens bool // The reply ends at the token limit.
	Hang        bool // After the text, the server is silent until the client gives up.
	BreakOff    bool // After the calls, the stream ends without a stop reason.
	StreamError bool // After the text, the stream carries Error.

	// Status, if set, makes the server refuse the request with Error.
	Status int
	Error  string
	Header map[string]string
}

// A Call is a tool's name with its arguments, which need not be valid JSON.
type Call struct{ Name, Arguments string }

// Calls returns a turn that calls tools, given as pairs of name and arguments.
func Calls(pairs ...string) (turn Turn) {
	for pair := range slices.Chunk(pairs, 2) {
		turn.Calls = append(turn.Calls, Call{pair[0], pair[1]})
	}
	return turn
}

// A Request is what a server was sent, in the same terms for each API.
type Request struct {
	Header http.Header
	Body   string
	// Refused is the provider's message if the request broke one of its rules.
	Refused string

	Model, System string
	MaxTokens     int
	Tools         []string
	Prompts       []string // the user's texts
	Results       []string // the results of all calls so far
	Images        []string // the images, in base64
	Reasoning     int      // how many pieces of reasoning came back intact
}

// A refusal is the answer to a valid request that this model or server can't
// serve. A client has no way to foresee it, so it does not fail the test.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refusef(format string, args ...any) error {
	return &refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// A Server plays a script. The test fails if a request is invalid in the API, or
// if the script has no turn left for it. A refused request uses up no turn.
type Server struct {
	API API
	URL string // the base URL, on loopback

	t        testing.TB
	mu       sync.Mutex // guards the fields below
	script   []Turn
	requests []Request
}

// New starts a server that lasts as long as the test.
func New(t testing.TB, api API, script ...Turn) *Server {
	s := &Server{API: api, t: t, script: script}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	s.URL = listener.URL + "/v1"
	return s
}

// Config returns the model block of a config that uses the server.
func (s *Server) Config() string { return s.ConfigFor("scripted") }

// ConfigFor is like Config, with the name of a model. Some names change what the
// server accepts, as they do at the real provider.
func (s *Server) ConfigFor(model string) string {
	provider := string(s.API)
	switch s.API {
	case OpenAI:
		provider = "custom"
	case Responses:
		provider = "custom, api_mode: codex_responses"
	}
	return fmt.Sprintf("model: {default: %q, provider: %s, base_url: %q, api_key: %s}", model, provider, s.URL, Key)
}

// Requests returns the requests that have come so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Refusals returns the messages with which the server has refused requests so far.
func (s *Server) Refusals() (messages []string) {
	for _, request := range s.Requests() {
		if request.Refused != "" {
			messages = append(messages, request.Refused)
		}
	}
	return messages
}

// Last returns the latest request, and fails the test if there is none.
func (s *Server) Last() Request {
	s.t.Helper()
	requests := s.Requests()
	if len(requests) == 0 {
		s.t.Fatal("the model was never asked")
	}
	return requests[len(requests)-1]
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A partial body is refused as invalid JSON.
	request := Request{Header: r.Header, Body: string(body)}
	path, read, play := "/v1/chat/completions", s.readChatCompletion, s.playChatCompletion
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch s.API {
	case Responses:
		path, read, play = "/v1/responses", readResponse, playResponse
	case Anthropic:
		path, read, play = "/v1/messages", readAnthropic, playAnthropic
		if apiKey := r.Header.Get("X-Api-Key"); apiKey != "" {
			key = apiKey
		}
	}
	err := read(&request)
	if r.URL.Path != path {
		err = &refusal{http.StatusNotFound, "no such path"}
	} else if key != Key {
		err = &refusal{http.StatusUnauthorized, "Incorrect API key provided: " + key}
	}
	turn, serial := s.nextTurn(request, err)

	for name, value := range turn.Header {
		w.Header().Set(name, value)
	}
	if turn.Status != 0 {
		w.WriteHeader(turn.Status)
		_, _ = w.Write(s.errorBody(turn.Status, turn.Error))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	play(&stream{w: w, r: r, request: request, serial: serial, failure: s.errorBody(http.StatusBadRequest, turn.Error)}, turn)
}

// nextTurn records a request, and returns its answer and its number, counted from 1.
func (s *Server) nextTurn(request Request, problem error) (turn Turn, serial int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	serial = len(s.requests) + 1
	turn.Status = http.StatusBadRequest
	refused, isRefusal := errors.AsType[*refusal](problem)
	switch {
	case isRefusal:
		turn.Status, turn.Error = refused.status, refused.message
		request.Refused = refused.message
	case problem != nil:
		turn.Error, request.Refused = problem.Error(), problem.Error()
		s.t.Errorf("%s refuses request %d: %v\n%.3000s", s.API, serial, problem, request.Body)
	case len(s.script) == 0:
		s.t.Errorf("the script has no turn for request %d:\n%.3000s", serial, request.Body)
	default:
		turn, s.script = s.script[0], s.script[1:]
	}
	s.requests = append(s.requests, request)
	return turn, serial
}

func (s *Server) errorBody(status int, message string) []byte {
	if s.API == OpenRouter {
		// OpenRouter hides the cause in its metadata, as the upstream provider's whole body.
		raw := encode(object{"type": "error", "error": object{"type": "invalid_request_error", "message": message}})
		return encode(object{"error": object{"code": status, "message": "Provider returned error", "metadata": object{"raw": string(raw), "provider_name": "Upstream"}}})
	}
	return encode(object{"type": "error", "error": object{"type": "api_error", "message": message}})
}
