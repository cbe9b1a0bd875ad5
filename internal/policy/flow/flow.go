// Package flow is the flow guard. It remembers which clients have received private results and untrusted
// results. A client that has both could have been told by a stranger to send the user's data away, so each
// of its outbound calls must wait for a person.
//
// The hub calls [Guard.Concern] before an outbound call, and [Guard.Note] before it returns a labelled result.
// The state is in the store, so every process sees it. [List] shows it to people.
package flow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// maxSources limits the receipts of one label in a flow. Further results change nothing but its expiry.
	maxSources = 5
	// maxSourceRunes limits the name of a receipt's source.
	maxSourceRunes = 200
)

// A Guard keeps the state in a store. It is safe for concurrent use.
type Guard struct {
	Store *store.Store
	// Idle returns how long the state lasts after a client's last labelled call.
	Idle func() time.Duration
}

// idOf returns the id of the flow to which a caller's calls belong.
func idOf(caller registry.Caller) string {
	sum := sha256.Sum256([]byte(caller.Owner()))
	return hex.EncodeToString(sum[:8])
}

// Concern returns why an outbound call must wait for a person, or "" if it need not.
func (g *Guard) Concern(ctx context.Context, call *registry.Call) (string, error) {
	receipts, err := g.Store.Receipts(ctx, idOf(call.Caller))
	if err != nil || !hasBoth(receipts) {
		return "", err
	}
	return fmt.Sprintf("This call can send data out, and its client has received private data from %s, and untrusted text from %s.",
		describe(receipts, "private"), describe(receipts, "untrusted")), nil
}

func hasBoth(receipts []store.Receipt) bool {
	return len(withLabel(receipts, "private")) > 0 && len(withLabel(receipts, "untrusted")) > 0
}

func withLabel(receipts []store.Receipt, label string) []store.Receipt {
	return slices.DeleteFunc(slices.Clone(receipts), func(r store.Receipt) bool { return r.Label != label })
}

func describe(receipts []store.Receipt, label string) string {
	var calls []string
	for _, r := range withLabel(receipts, label) {
		calls = append(calls, fmt.Sprintf("%s (call %s)", r.Source, cmp.Or(r.CallID, "not recorded")))
	}
	return strings.Join(calls, ", ")
}

// Note records that a call's client is about to receive a result with those labels from a source, and puts
// off the expiry of its state. If it fails, the result must not be returned.
func (g *Guard) Note(ctx context.Context, call *registry.Call, labels config.Labels, source string) error {
	id := idOf(call.Caller)
	receipts, err := g.Store.Receipts(ctx, id)
	if err != nil {
		return err
	}
	source = redact.OneLine(source, maxSourceRunes)
	var added []store.Receipt
	for _, label := range (labels &^ config.Outbound).Names() {
		known := withLabel(receipts, label)
		if len(known) < maxSources && !slices.ContainsFunc(known, func(r store.Receipt) bool { return r.Source == source }) {
			added = append(added, store.Receipt{Owner: describeOwner(call), Label: label, Source: source, CallID: call.ID})
		}
	}
	// The state is stored for a twentieth longer than it must last, so that most calls need not write.
	idle := g.Idle()
	if added == nil && (len(receipts) == 0 || time.Until(receipts[0].Expires) >= idle) {
		return nil
	}
	return g.Store.ExtendFlow(ctx, id, time.Now().Add(idle+idle/20), added)
}

func describeOwner(call *registry.Call) string {
	if call.Caller.Process == "" {
		return "the caller " + call.Caller.Principal
	}
	process, _, _ := strings.Cut(call.Caller.Process, ";")
	return fmt.Sprintf("the client %q (%s)", call.ClientName, process)
}

// A State is what one client or caller has received.
type State struct {
	ID    string `json:"id"`
	Owner string `json:"owner"`
	// Restricted means that it has both labels, so that its outbound calls wait for a person.
	Restricted bool            `json:"restricted"`
	Expires    time.Time       `json:"expires"`
	Received   []store.Receipt `json:"received"`
}

// List returns the state of each client and caller that has one, oldest first.
func List(ctx context.Context, s *store.Store) ([]*State, error) {
	receipts, err := s.AllReceipts(ctx)
	states, byID := []*State{}, map[string]*State{}
	for _, r := range receipts {
		state := byID[r.FlowID]
		if state == nil {
			state = &State{ID: r.FlowID, Owner: r.Owner, Expires: r.Expires.UTC()}
			states, byID[r.FlowID] = append(states, state), state
		}
		r.Time = r.Time.UTC()
		state.Received = append(state.Received, r)
		state.Restricted = hasBoth(state.Received)
	}
	return states, err
}
