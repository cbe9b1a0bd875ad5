package messaging

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	// maxFailures is the number of failed attempts after which a part is given up.
	maxFailures = 3
	// maxRateLimits is the number of rate limits after which a part is given up.
	maxRateLimits = 5
	// maxRateLimitWait is the longest rate limit that is waited out.
	maxRateLimitWait = 30 * time.Second
)

// A postResult is what became of one text.
type postResult struct {
	parts []string
	ids   []string         // of the parts that went out, which are the first
	to    platform.Address // as the platform names the chat
	// unsure says that the next part may have gone out too.
	unsure bool
}

// post sends a text in parts, and stops at the first that fails.
func (a *account) post(ctx context.Context, to platform.Address, text string) (p postResult, err error) {
	p = postResult{parts: split(text, a.Fits), to: to}
	l, leave, err := a.sendLocks.acquire(ctx, to.Chat)
	if err != nil {
		return p, err
	}
	defer leave()
	for _, part := range p.parts {
		var sent platform.Sent
		if sent, p.unsure, err = a.postPart(ctx, l, platform.Part{To: to, Text: part, Key: rand.Text()[:24]}); err != nil {
			return p, err
		}
		p.ids = append(p.ids, sent.ID)
		if sent.To.Chat != "" {
			p.to = sent.To
		}
	}
	return p, nil
}

// postPart repeats an attempt only if that can't double the message.
func (a *account) postPart(ctx context.Context, l *sendLock, part platform.Part) (sent platform.Sent, unsure bool, err error) {
	var pause time.Duration
	for failures, limits := 0, 0; ; {
		wait := time.Until(l.limitedUntil)
		if wait > maxRateLimitWait || limits == maxRateLimits {
			return sent, unsure, fmt.Errorf("the platform's rate limit was reached; try again in %v", max(wait, time.Second).Round(time.Second))
		}
		if err := platform.Sleep(ctx, max(wait, pause)); err != nil || ctx.Err() != nil {
			return sent, unsure, context.Cause(ctx)
		}
		if sent, err = a.Send(ctx, part); err == nil {
			return sent, false, nil
		}
		fault, retryAfter := platform.FaultOf(err)
		if fault == platform.RateLimited {
			limits++
			if retryAfter == 0 {
				retryAfter = time.Duration(limits) * time.Second
			}
			l.limitedUntil = time.Now().Add(retryAfter)
			pause = 0
			continue
		}
		unsure = unsure || fault == platform.Unknown
		failures++
		couldDuplicate := unsure && !a.kind.Idempotent
		if failures == maxFailures || fault == platform.Refused || couldDuplicate {
			return sent, unsure, err
		}
		pause = time.Duration(failures) * time.Second / 2
	}
}
