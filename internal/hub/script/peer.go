package script

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A callPeer is the [registry.Peer] of one call of a script. It passes messages on to the script's client, and
// is also a [registry.OrderedPeer] and a [registry.TimedPeer].
type callPeer struct {
	registry.Peer
	name     string // of the tool
	clock    *clock
	progress *progress
	queued   func()
}

// Capabilities presents the client as one of the handshake era. A script can't take a task or an
// input_required result, and this way the server's requests arrive through Ask.
func (p *callPeer) Capabilities() wire.Capabilities {
	capabilities := p.Peer.Capabilities()
	capabilities.Stateless = false
	return capabilities
}

func (p *callPeer) Notify(method string, params wire.Object) {
	switch method {
	case wire.Progress:
		amount := ""
		if total := params.Get("total"); total != nil {
			amount = fmt.Sprintf(" %s of %s", params.Get("progress"), total)
		}
		p.progress.report(strings.TrimSpace(p.name + ":" + amount + " " + params.Text("message")))
	case wire.TaskStatus: // The client does not know of a task that Talaria waits for on its behalf.
	default:
		p.Peer.Notify(method, params)
	}
}

func (p *callPeer) Ask(ctx context.Context, method string, params wire.Object) (json.RawMessage, error) {
	defer p.PauseForPerson()()
	return p.Peer.Ask(ctx, method, params.WithoutMeta(wire.MetaRelatedTask))
}

func (p *callPeer) Queued() { p.queued() }

func (p *callPeer) PauseForPerson() (resume func()) {
	p.clock.addWaiting(1)
	return func() { p.clock.addWaiting(-1) }
}

// A progress merges the progress of a script's calls into that of the script. Its value counts the reports,
// because it must increase, and the calls each have their own scale. It is safe for concurrent use.
type progress struct {
	peer  registry.Peer
	token json.RawMessage // nil if the client asked for no progress

	mu      sync.Mutex // guards reports, and keeps the notifications in order
	reports int
}

func (p *progress) report(text string) {
	if p.token == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reports++
	value := json.RawMessage(strconv.Itoa(p.reports))
	p.peer.Notify(wire.Progress, wire.Object{}.With("progressToken", p.token).With("progress", value).WithText("message", text))
}
