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
	// maxRateLimitWait is the longest wait for a rate limit. A longer one fails the send.
	maxRateLimitWait = 30 * time.Second
)

// A postResult records how much of a text was sent.
type postResult struct {
	parts []string
	ids   []string         // the message ids of the parts that were sent, which are the first len(ids) parts
	to    platform.Address // the chat, as the platform identifies it
	// unsure means that the first part without an id may have been sent too.
	unsure bool
}

// post splits a text into parts and sends them in order. It stops at the first part that fails. The
// result is valid even if there is an error.
func (a *account) post(ctx context.Context, to platform.Address, text string) (p postResult, err error) {
	p = postResult{parts: split(text, a.Fits), to: to}
	lock, release, err := a.sendLocks.acquire(ctx, to.Chat)
	if err != nil {
		return p, err
	}
	defer release()
	for _, part := range p.parts {
		var sent platform.Sent
		sent, p.unsure, err = a.postPart(ctx, lock, platform.Part{To: to, Text: part, Key: rand.Text()[:24]})
		if err != nil {
			return p, err
		}
		p.ids = append(p.ids, sent.ID)
		if sent.To.Chat != "" {
			p.to = sent.To
		}
	}
	return p, nil
}

// postPart sends one part. It waits for short rate limits to end, and retries a failure only if
// that can't duplicate the message. unsure reports that the part may have been sent despite the
// error. The caller must have acquired lock.
func (a *account) postPart(ctx context.Context, lock *sendLock, part platform.Part) (sent platform.Sent, unsure bool, err error) {
	var pause time.Duration
	for failures, rateLimits := 0, 0; ; {
		wait := time.Until(lock.limitedUntil)
		if wait > maxRateLimitWait || rateLimits == maxRateLimits {
			return sent, unsure, fmt.Errorf("the platform's rate limit was reached; try again in %v", max(wait, time.Second).Round(time.Second))
		}
		if err := platform.Sleep(ctx, max(wait, pause)); err != nil || ctx.Err() != nil {
			return sent, unsure, context.Cause(ctx)
		}
		sent, err = a.Send(ctx, part)
		if err == nil {
			return sent, false, nil
		}
		fault, retryAfter := platform.FaultOf(err)
		if fault == platform.RateLimited {
			rateLimits++
			if retryAfter == 0 {
				retryAfter = time.Duration(rateLimits) * time.Second
			}
			lock.limitedUntil = time.Now().Add(retryAfter)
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
