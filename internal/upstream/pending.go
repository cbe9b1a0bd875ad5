package upstream

import (
	"bytes"
	"encoding/json"
	"strconv"
	"sync"
)

// pendingRequests are the requests that one connection has sent and still waits for. Ids count up
// from 1 and are never reused. The zero value is ready, and is safe for concurrent use.
type pendingRequests struct {
	mu     sync.Mutex // guards the fields below
	lastID int64
	byID   map[int64]*request
}

// add gives r the next id, and keeps it until remove is called.
func (p *pendingRequests) add(r *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID == nil {
		p.byID = map[int64]*request{}
	}
	p.lastID++
	r.id = p.lastID
	p.byID[r.id] = r
}

func (p *pendingRequests) remove(r *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byID, r.id)
}

// find returns the request whose id the server has sent back, or nil.
func (p *pendingRequests) find(id json.RawMessage) *request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byID[parseRequestID(id)]
}

// parseRequestID reads one of our ids, and returns 0 for anything else. Some servers send 7 back
// as "7" or as 7.0.
func parseRequestID(raw json.RawMessage) int64 {
	digits := bytes.TrimSuffix(bytes.Trim(raw, `"`), []byte(".0"))
	id, _ := strconv.ParseInt(string(digits), 10, 64)
	return id
}
