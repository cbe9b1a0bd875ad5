package attach

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// resubscribeDelay is how long a subscription is kept that lacks a resource it had before.
const resubscribeDelay = time.Minute

// statelessHeader mirrors a request's body, as HTTP needs and stdio does not.
func statelessHeader(method string, params wire.Object, annotated []wire.ParamHeader) http.Header {
	header := http.Header{}
	wire.SetHeaders(header, method, params, annotated)
	if version := params.Meta().Text(wire.MetaVersion); version != "" { // the gateway says if it is not one of its own
		header.Set(wire.HeaderVersion, version)
	}
	return header
}

// sendStateless learns which of a tool's arguments belong in headers only when
// the gateway refuses a call for the lack of them, which it does before running it.
func (r *relay) sendStateless(q *request) (*wire.Message, error) {
	params := q.params()
	header := func() http.Header {
		r.mu.Lock()
		defer r.mu.Unlock()
		if q.method() != wire.CallTool {
			return statelessHeader(q.method(), params, nil)
		}
		return statelessHeader(q.method(), params, r.paramHeaders[params.Text("name")])
	}
	answer, err := r.exchange(q, header())
	// A server's own error of that code comes after the request had its place.
	if err != nil || q.method() != wire.CallTool || answer.Error == nil || answer.Error.Code != wire.CodeHeaderMismatch || q.isQueued() {
		return answer, err
	}
	if err := r.learnHeaders(q.ctx, params.Meta()); err != nil {
		return nil, unreachableError{err}
	}
	return r.exchange(q, header())
}

func (q *request) isQueued() bool {
	select {
	case <-q.queued:
		return true
	default:
		return false
	}
}

func (r *relay) learnHeaders(ctx context.Context, meta wire.Object) error {
	params := wire.Object{}.With("_meta", meta.JSON())
	answer, _, err := r.roundTrip(ctx, statelessHeader(wire.ListTools, params, nil), ownRequest(wire.ListTools, params.JSON()))
	if err != nil {
		return err
	}
	headers := map[string][]wire.ParamHeader{}
	tools, _ := wire.Elements(wire.Fields(answer.Result).Get("tools"))
	for _, raw := range tools {
		tool := wire.Fields(raw)
		if annotated, _ := wire.ParamHeaders(tool.Get("inputSchema")); annotated != nil { // the gateway checks none of a faulty schema
			headers[tool.Text("name")] = annotated
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paramHeaders = headers
	return nil
}

// listen makes one subscription of the client out of as many of the gateway's
// as it takes. The client sees one acknowledgement, and after each gap the
// notifications that it may have missed.
func (r *relay) listen(q *request) (*wire.Message, error) {
	ctx, cancel := context.WithCancel(q.ctx)
	defer cancel()
	defer context.AfterFunc(r.draining, cancel)()
	id, header := q.parts[0].ID, statelessHeader(wire.Listen, q.params(), nil)
	var promised *wire.Message // the acknowledgement that the client got
	for first, delays := true, (backoff{}); first || delays.wait(ctx); first = false {
		var refusal *wire.Message
		opened := time.Now()
		res, err := r.gateway.do(ctx, http.MethodPost, header, q.data)
		q.markQueued()
		if isRefused(err) && promised == nil {
			return nil, err
		} else if err != nil {
			continue
		}
		_ = receive(res, r.maxReceived(), func(m *wire.Message) bool { // however it ends, it is opened again
			switch {
			case m.Error != nil:
				refusal = m
			case m.Method == wire.Acknowledged:
				if promised == nil {
					promised = m
					r.write(m)
				}
				if !first {
					r.notifySubscription(id, acknowledgedFilter(promised))
				}
				if len(subscribedURIs(acknowledgedFilter(m))) < len(subscribedURIs(acknowledgedFilter(promised))) {
					r.Logger.Warn("a subscription was renewed only in part; trying again later")
					time.AfterFunc(resubscribeDelay, func() { _ = res.Body.Close() })
				}
			case !isAnswer(m):
				r.write(m)
			}
			return !isAnswer(m)
		})
		if refusal != nil {
			return refusal, nil
		}
		if time.Since(opened) > time.Second {
			delays = backoff{}
		}
	}
	result := wire.Object{}.WithText("resultType", wire.ResultComplete).WithMeta(wire.MetaSubscription, id)
	return &wire.Message{ID: id, Result: result.JSON()}, nil
}

func acknowledgedFilter(acknowledgement *wire.Message) wire.Object {
	return wire.Fields(acknowledgement.Params).Object("notifications")
}

func subscribedURIs(filter wire.Object) []json.RawMessage {
	uris, _ := wire.Elements(filter.Get("resourceSubscriptions"))
	return uris
}

// notifySubscription sends each notification that a subscription's filter lets through.
func (r *relay) notifySubscription(id json.RawMessage, filter wire.Object) {
	notify := func(method string, params wire.Object) {
		r.write(&wire.Message{Method: method, Params: params.WithMeta(wire.MetaSubscription, id).JSON()})
	}
	for _, list := range [][2]string{
		{"toolsListChanged", wire.ToolsChanged}, {"promptsListChanged", wire.PromptsChanged}, {"resourcesListChanged", wire.ResourcesChanged},
	} {
		if filter.IsTrue(list[0]) {
			notify(list[1], nil)
		}
	}
	for _, uri := range subscribedURIs(filter) {
		notify(wire.ResourceUpdated, wire.Object{}.With("uri", uri))
	}
}
