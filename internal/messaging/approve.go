package messaging

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// maxPostedBytes is the most of a call that is posted. Nobody should allow what
	// was cut, so a larger one can only be denied from a chat.
	maxPostedBytes = 8 << 10
	maxNotices     = 256
	// listenerPatience is how long a post waits for a listener, without which a quick reply could be lost.
	listenerPatience = 10 * time.Second
)

// approvalsChat returns where approvals_to points. It takes no name, which others could give to a chat of theirs.
func (b *Bridge) approvalsChat() (*account, platform.Address, error) {
	name, reference := splitTarget(b.settings().ApprovalsTo.Text)
	a, err := b.account(name)
	if err == nil {
		reference, err = a.orHome(reference)
	}
	if err != nil {
		return nil, platform.Address{}, err
	}
	to, ok := a.Parse(reference)
	if !ok {
		return nil, to, fmt.Errorf("%.100q is not the id of a chat on %s", reference, name)
	}
	return a, to, nil
}

// postedMark names the mark that holds the chat behind an address, which for a person only a post reveals.
func (a *account) postedMark(to platform.Address) string { return "approvals-" + digest(a.id, to.Chat) }

// Ask posts a waiting call to the chat in approvals_to, if there is one. It does not block.
func (b *Bridge) Ask(r store.Request) {
	if b.settings().ApprovalsTo.Text == "" || b.off() != nil {
		return
	}
	b.mu.Lock()
	maps.DeleteFunc(b.asked, func(_ string, expires time.Time) bool { return time.Until(expires) < 0 })
	_, isRetry := b.asked[r.ID]
	b.asked[r.ID] = r.Expires
	b.mu.Unlock()
	if !isRetry {
		b.Sync()
		b.notify("a waiting call was not posted to approvals_to", func(ctx context.Context) error { return b.postRequest(ctx, r) })
	}
}

func (b *Bridge) postRequest(ctx context.Context, r store.Request) error {
	a, to, err := b.approvalsChat()
	if err != nil {
		return err
	}
	b.mu.Lock()
	attended := a.attended
	b.mu.Unlock()
	if attended != nil {
		select {
		case <-attended:
		case <-time.After(listenerPatience):
		}
	}
	if _, err := b.waiting(ctx, r.ID); errors.Is(err, store.ErrNotFound) {
		return nil // it was answered meanwhile
	}
	// The id comes last, so that it is seen only if all before it went out.
	shown, answers := b.describe(r)
	p, err := a.post(ctx, to, fmt.Sprintf("%s asks to call %s\n\nReply within %d minutes with one of:\n%s",
		redact.OneLine(r.Principal, 100), shown, int(time.Until(r.Expires).Round(time.Minute).Minutes()), answers))
	if err != nil || p.to.Chat == to.Chat {
		return err
	}
	return b.options.Store.SetCheckpoint(ctx, a.postedMark(to), p.to.Chat)
}

func (b *Bridge) describe(r store.Request) (shown, answers string) {
	if !fitsInChat(r) {
		return redact.OneLine(r.Server+":"+r.Tool, 200) + "\nIts arguments are too large to show here; see: talaria approvals list", "deny " + r.ID
	}
	r.Arguments = b.options.Redactor.JSON(r.Arguments)
	return approval.Describe(&r), fmt.Sprintf("allow %s\nalways %[1]s\ndeny %[1]s", r.ID)
}

func fitsInChat(r store.Request) bool {
	return len(r.Arguments) <= maxPostedBytes && len(approval.Describe(&r)) <= maxPostedBytes
}

// A receipt tells a person what became of a reply. The zero value is for any other message.
type receipt struct {
	to      platform.Address
	text    string
	decided bool
}

// parseReply takes just a verb and an id, so that "don't allow ID" decides nothing.
func parseReply(text string) (decision store.Decision, id string, ok bool) {
	words := strings.Fields(strings.ToLower(strings.TrimRight(text, ".! \r\n")))
	if len(words) != 2 || len(words[1]) != 8 {
		return "", "", false
	}
	switch words[0] {
	case "allow", "allow-once", "approve", "yes":
		return store.Once, words[1], true
	case "always", "allow-always":
		return store.Always, words[1], true
	case "deny", "no":
		return store.Deny, words[1], true
	}
	return "", "", false
}

// judgeReply decides the request that a message names, if its sender may.
func (b *Bridge) judgeReply(ctx context.Context, from *account, m platform.Message) (receipt, error) {
	decision, id, ok := parseReply(m.Text)
	if !ok || m.Sender.Bot || !from.knows(m.Chat, m.Sender) {
		return receipt{}, nil
	}
	a, to, _ := b.approvalsChat() // posting reports its mistakes
	if a == nil || a.id != from.id {
		return receipt{}, nil
	}
	if m.Chat.Chat != to.Chat {
		if posted, err := b.options.Store.Checkpoint(ctx, a.postedMark(to)); err != nil || posted != m.Chat.Chat {
			return receipt{}, err
		}
	}
	r, err := b.waiting(ctx, id)
	if err == nil && decision != store.Deny && !fitsInChat(r) {
		return receipt{to: m.Chat.Address, text: "That call is too large to be allowed from a chat. Use: talaria approvals allow " + id}, nil
	} else if err == nil {
		err = b.options.Store.Decide(ctx, id, decision)
	}
	if errors.Is(err, store.ErrNotFound) {
		return receipt{to: m.Chat.Address, text: fmt.Sprintf("No call is waiting as %s. It may have been answered, or have expired.", id)}, nil
	} else if err != nil {
		return receipt{}, err
	}
	from.variables.Log().Info("a waiting call was answered", "id", id, "decision", decision.BridgeName(), "by", m.Sender.ID)
	outcome := map[store.Decision]string{store.Once: "Allowed once", store.Always: "Allowed, now and later", store.Deny: "Denied"}[decision]
	return receipt{m.Chat.Address, fmt.Sprintf("%s: %s (%s)", outcome, redact.OneLine(r.Server+":"+r.Tool, 200), id), true}, nil
}

func (b *Bridge) acknowledge(a *account, r receipt) {
	b.notify("a reply to an approval was not acknowledged", func(ctx context.Context) error {
		_, err := a.post(ctx, r.to, r.text)
		return err
	})
}

// notify runs a post that nobody waits for, and logs its failure.
func (b *Bridge) notify(failure string, post func(context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	} else if b.pending == maxNotices {
		b.options.Logger.Error(failure, "error", "too many posts are waiting to go out")
		return
	}
	b.pending++
	b.notices.Go(func() {
		ctx, cancel := context.WithTimeout(b.ctx, approval.Lifetime)
		defer cancel()
		if err := post(ctx); err != nil && b.ctx.Err() == nil {
			b.options.Logger.Error(failure, "error", err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.pending--
	})
}
