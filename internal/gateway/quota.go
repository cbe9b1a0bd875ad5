package gateway

import (
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A reservation is what one HTTP request holds of its caller's quota.
type reservation struct {
	quota *registry.Quota // nil for a caller without limits
	held  registry.Usage
}

// reserve adds to the share, or answers 429.
func (e *endpoint) reserve(w http.ResponseWriter, s *reservation, more registry.Usage, id []byte) bool {
	if s.quota == nil || more == (registry.Usage{}) {
		return true
	}
	if excess := s.quota.Take(more, &e.hub.Config().Limits); excess != nil {
		writeExcess(w, id, excess)
		return false
	}
	s.held = s.held.Plus(more)
	return true
}

func writeExcess(w http.ResponseWriter, id []byte, excess *registry.LimitError) {
	setRetryAfter(w, excess.RetryAfter)
	writeJSON(w, http.StatusTooManyRequests, &wire.Message{ID: id, Error: excess.ProtocolError()})
}

func setRetryAfter(w http.ResponseWriter, wait time.Duration) {
	w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
}

func (s *reservation) release() {
	if s.held != (registry.Usage{}) {
		s.quota.Release(s.held)
	}
}

// demandOf is nothing for answers and cancellations, which only ever free things.
func demandOf(m *wire.Message) registry.Usage {
	if !m.IsRequest() {
		return registry.Usage{}
	}
	if m.Method == wire.Listen {
		return registry.Usage{Streams: 1}
	}
	return registry.Usage{Requests: 1}
}

// reserveBatch admits all of a batch, or answers 429. A client repeats the whole of a
// batch that got that status, so none of it may have run.
func (e *endpoint) reserveBatch(w http.ResponseWriter, s *reservation, caller registry.Caller, batch []json.RawMessage) bool {
	var total registry.Usage
	var methods []string
	for _, data := range batch[:min(len(batch), maxBatch)] {
		m, _ := parse(data) // An invalid message is refused later.
		total, methods = total.Plus(demandOf(&m)), append(methods, m.Method)
	}
	if excess := e.hub.CheckBatch(caller, methods); excess != nil {
		writeExcess(w, nil, excess)
		return false
	}
	return e.reserve(w, s, total, nil)
}
