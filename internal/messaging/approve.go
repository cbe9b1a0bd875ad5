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
	// maxPostedBytes limits the size of a call that is shown in a chat. Nobody should allow a call
	// that they can't see in full, so from a chat a larger one can only be denied.
	maxPostedBytes = 8 << 10
	// maxBackgroundPosts limits the messages about approvals that are being posted at one time.
	maxBackgroundPosts = 256
	// listenerTimeout is how long a request waits for the account's listener to connect before it
	// is posted anyway. Without a listener, a quick reply could be lost.
	listenerTimeout = 10 * time.Second
)

// approvalsChat returns the account and chat that the approvals_to setting names. The setting must
// give the chat's id, not its name, because someone else could give their chat the same name.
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

// approvalsCheckpoint returns the name of the checkpoint that stores the id of the chat to which
// requests for an address were really posted. If the address is a person, the id of the direct chat
// with them is known only after a post.
func (a *account) approvalsCheckpoint(to platform.Address) string {
	return "approvals-" + digest(a.id, to.Chat)
}

// PostApprovalRequest posts a waiting call to the chat in approvals_to, if that is set. The post is
// sent in the background, and only once for each request id.
func (b *Bridge) PostApprovalRequest(r store.Request) {
	if b.settings().ApprovalsTo.Text == "" || b.checkEnabled() != nil {
		return
	}
	b.mu.Lock()
	maps.DeleteFunc(b.postedRequests, func(_ string, expires time.Time) bool { return time.Until(expires) < 0 })
	_, isRetry := b.postedRequests[r.ID]
	b.postedRequests[r.ID] = r.Expires
	b.mu.Unlock()
	if !isRetry {
		b.SyncListeners()
		b.postInBackground("a waiting call was not posted to approvals_to", func(ctx context.Context) error { return b.postRequest(ctx, r) })
	}
}

// postRequest waits for the account's listener, and then posts a request with the replies that
// would answer it.
func (b *Bridge) postRequest(ctx context.Context, r store.Request) error {
	a, to, err := b.approvalsChat()
	if err != nil {
		return err
	}
	b.mu.Lock()
	receiving := a.receiving
	b.mu.Unlock()
	if receiving != nil {
		select {
		case <-receiving:
		case <-time.After(listenerTimeout):
		}
	}
	if _, err := b.waitingRequest(ctx, r.ID); errors.Is(err, store.ErrNotFound) {
		return nil // it has been answered in the meantime
	}
	// The id is at the end of the text, so that nobody can reply unless all earlier parts were
	// sent.
	shown, answers := b.describeRequest(r)
	p, err := a.post(ctx, to, fmt.Sprintf("%s asks to call %s\n\nReply within %d minutes with one of:\n%s",
		approval.Origin(&r), shown, int(time.Until(r.Expires).Round(time.Minute).Minutes()), answers))
	if err != nil || p.to.Chat == to.Chat {
		return err
	}
	return b.options.Store.SetCheckpoint(ctx, a.approvalsCheckpoint(to), p.to.Chat)
}

// describeRequest returns the text that shows a call, with secrets redacted, and the replies that
// are possible, one on each line.
func (b *Bridge) describeRequest(r store.Request) (shown, answers string) {
	if !fitsInChat(r) {
		return redact.OneLine(r.Server+":"+r.Tool, 200) + "\nIts arguments are too large to show here; see: talaria approvals list", "deny " + r.ID
	}
	r.Arguments = b.options.Redactor.JSON(r.Arguments)
	if r.Concern != "" {
		r.Concern = b.options.Redactor.String(r.Concern)
		return approval.Describe(&r), fmt.Sprintf("allow %s\ndeny %[1]s", r.ID)
	}
	return approval.Describe(&r), fmt.Sprintf("allow %s\nalways %[1]s\ndeny %[1]s", r.ID)
}

func fitsInChat(r store.Request) bool {
	return len(r.Arguments) <= maxPostedBytes && len(approval.Describe(&r)) <= maxPostedBytes
}

// An acknowledgement is the response to a person's reply to an approval request. The zero value
// means that a message was no such reply, and gets no response.
type acknowledgement struct {
	to      platform.Address
	text    string
	decided bool // whether the reply decided a request
}

// parseReply parses a reply such as "allow ID". It accepts exactly one verb and one id, so that
// "don't allow ID" decides nothing.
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

// handleApprovalReply decides the request that a message names, and returns the response to post.
// It does nothing unless the message is such a reply, was written in the approvals chat, and comes
// from a person whom an allow-list names.
func (b *Bridge) handleApprovalReply(ctx context.Context, from *account, m platform.Message) (acknowledgement, error) {
	decision, id, ok := parseReply(m.Text)
	if !ok || m.Sender.Bot || !from.listsSender(m.Chat, m.Sender) {
		return acknowledgement{}, nil
	}
	a, to, _ := b.approvalsChat() // a mistake in the setting is reported when a request is posted
	if a == nil || a.id != from.id {
		return acknowledgement{}, nil
	}
	if m.Chat.Chat != to.Chat {
		if posted, err := b.options.Store.Checkpoint(ctx, a.approvalsCheckpoint(to)); err != nil || posted != m.Chat.Chat {
			return acknowledgement{}, err
		}
	}
	var note string
	r, err := b.waitingRequest(ctx, id)
	if err == nil && decision != store.Deny && !fitsInChat(r) {
		return acknowledgement{to: m.Chat.Address, text: "That call is too large to be allowed from a chat. Use: talaria approvals allow " + id}, nil
	} else if err == nil {
		decision, note, err = approval.Answer(store.WithActor(ctx, actorOf(from, m.Sender)), b.options.Store, id, decision)
	}
	if errors.Is(err, store.ErrNotFound) {
		return acknowledgement{to: m.Chat.Address, text: fmt.Sprintf("No call is waiting as %s. It may have been answered, or have expired.", id)}, nil
	} else if err != nil {
		return acknowledgement{}, err
	}
	from.variables.Log().Info("a waiting call was answered", "id", id, "decision", decision.BridgeName(), "by", m.Sender.ID)
	outcome := map[store.Decision]string{store.Once: "Allowed once", store.Always: "Allowed, now and later", store.Deny: "Denied"}[decision]
	text := strings.TrimSpace(fmt.Sprintf("%s: %s (%s)\n%s", outcome, redact.OneLine(r.Server+":"+r.Tool, 200), id, note))
	return acknowledgement{m.Chat.Address, text, true}, nil
}

// actorOf names a message's sender for the audit log. It uses their id, because anyone can take a name.
func actorOf(from *account, sender platform.Sender) store.Actor {
	return store.Actor{Name: from.kind.Name + ":" + sender.ID, Via: "a reply in the chat"}
}

// acknowledge posts an acknowledgement in the background.
func (b *Bridge) acknowledge(a *account, r acknowledgement) {
	b.postInBackground("a reply to an approval was not acknowledged", func(ctx context.Context) error {
		_, err := a.post(ctx, r.to, r.text)
		return err
	})
}

// postInBackground runs post in a goroutine. If post fails, or too many are running already, the
// error is logged with failure as the message.
func (b *Bridge) postInBackground(failure string, post func(context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	} else if b.pendingPosts == maxBackgroundPosts {
		b.options.Logger.Error(failure, "error", "too many posts are waiting to go out")
		return
	}
	b.pendingPosts++
	b.backgroundPosts.Go(func() {
		ctx, cancel := context.WithTimeout(b.ctx, approval.Lifetime)
		defer cancel()
		if err := post(ctx); err != nil && b.ctx.Err() == nil {
			b.options.Logger.Error(failure, "error", err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.pendingPosts--
	})
}
