package mcptest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

// A session is one client's connection.
type session struct {
	*instance
	push           func(frame string) // sends a message that belongs to no request
	subscriber     *subscriber        // the session's subscriptions, in the handshake era
	initialized    atomic.Bool
	frozen         atomic.Bool  // set by the freeze tool
	lastRequestID  atomic.Int64 // numbers the server requests
	running        sync.Map     // maps the id of a client's request to its context.CancelFunc
	awaitingAnswer sync.Map     // maps the id of a server request to a chan message
}

func (c *instance) newSession(push func(string)) *session {
	s := &session{instance: c, push: push}
	s.subscriber = &subscriber{tools: true, send: func(method string, params object) { push(c.framed(notification(method, params))) }}
	return s
}

// framed wraps a message in an array if the Spec asks for batches.
func (c *instance) framed(frame string) string {
	if c.Batches {
		return "[" + frame + "]"
	}
	return frame
}

// A request is one request being served.
type request struct {
	*session
	message
	params    params
	ctx       context.Context
	stateless bool
	send      func(frame string) // sends a message that belongs to this request
	task      *task              // the task that the request runs as, or nil
}

// receive records a message in the journal. It handles answers and cancellations itself, and
// returns a request for the caller to serve. It returns nil for anything else.
func (s *session) receive(ctx context.Context, raw []byte, header http.Header) *request {
	m := decode[message](raw)
	p := decode[params](m.Params)
	entry := Entry{Event: cmp.Or(m.Method, Response), Raw: string(raw), Header: header}
	if m.Method == "tools/call" {
		entry.Tool = p.Name
	}
	s.journal.write(entry)
	switch {
	case s.frozen.Load():
	case m.Method == "":
		if answer, ok := s.awaitingAnswer.LoadAndDelete(string(m.ID)); ok {
			answer.(chan message) <- m
		}
	case m.Method == "notifications/cancelled":
		if cancel, ok := s.running.Load(string(p.RequestID)); ok {
			cancel.(context.CancelFunc)()
		}
	case m.ID != nil:
		ctx, cancel := context.WithCancel(ctx)
		s.running.Store(string(m.ID), cancel)
		stateless := p.Meta[reservedPrefix+"protocolVersion"] != nil && slices.Contains(s.versions(), Stateless)
		return &request{session: s, message: m, params: p, ctx: ctx, stateless: stateless}
	}
	return nil
}

// serve answers the request through send.
func (r *request) serve(send func(string)) {
	r.send = func(frame string) { send(r.framed(frame)) }
	if answer := r.answer(); answer != "" {
		r.send(answer.frame(r.ID))
	}
}

// answer runs the request and returns its reply.
func (r *request) answer() reply {
	defer r.running.Delete(string(r.ID))
	if reaction, ok := r.On[r.Method]; ok {
		return r.react(reaction)
	}
	if !r.stateless {
		return r.handshakeMethod()
	}
	if version := decode[string](r.params.Meta[reservedPrefix+"protocolVersion"]); version != Stateless {
		return r.unsupported(version)
	}
	if r.params.Meta[reservedPrefix+"clientCapabilities"] == nil {
		return failure(-32602, "_meta lacks the client's capabilities")
	}
	return r.statelessMethod().with(`"resultType":"complete"`).with(`"_meta":` + encode(object{reservedPrefix + "serverInfo": r.info()}))
}

// react carries out a [Reaction]. The empty one is the usual "method not found".
func (r *request) react(reaction Reaction) reply {
	switch reaction {
	case "":
		return failure(-32601, "method not found")
	case Exit:
		r.crash()
		return ""
	case Silence:
		<-r.ctx.Done()
		return ""
	}
	return reply(reaction)
}

func (r *request) unsupported(version string) reply {
	data := object{"supported": r.versions(), "requested": version}
	return reply(`"error":` + encode(object{"code": -32022, "message": "unsupported protocol version", "data": data}))
}

func (r *request) notify(method string, params any) { r.send(notification(method, params)) }

// askByRequest sends a server request to a client of the handshake era. It returns the
// client's result and true, or its error and false.
func (r *request) askByRequest(q serverRequest) (json.RawMessage, bool) {
	id, answer := fmt.Sprintf("ask-%d", r.lastRequestID.Add(1)), make(chan message, 1)
	r.awaitingAnswer.Store(encode(id), answer)
	r.send(encode(object{"jsonrpc": "2.0", "id": id, "method": q.Method, "params": q.Params}))
	select {
	case m := <-answer:
		if m.Error != nil {
			return m.Error, false
		}
		return m.Result, true
	case <-r.ctx.Done():
		return nil, false
	}
}

// A subscriber receives change notifications. It is a session of the handshake era, or one
// subscriptions/listen request.
type subscriber struct {
	send  func(method string, params object)
	tools bool     // whether it wants changes to the tool list
	uris  sync.Map // the set of resources that it subscribed to
}

func (c *instance) addSubscriber(l *subscriber) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers[l] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.subscribers, l)
	}
}

// notifyChange notifies the subscribers that the resource at uri has changed. An empty uri
// stands for the tool list.
func (c *instance) notifyChange(uri string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for l := range c.subscribers {
		if _, subscribed := l.uris.Load(uri); subscribed {
			l.send("notifications/resources/updated", object{"uri": uri})
		} else if uri == "" && l.tools {
			l.send("notifications/tools/list_changed", object{})
		}
	}
}
