package agent

import (
	"encoding/json"
	"slices"
)

// Limits on what a [replayCache] holds.
const (
	maxCachedReplies = 64
	maxCachedBytes   = 4 << 20
)

// A replayCache keeps the reasoning and signatures of the latest sampling replies
// that called tools. MCP has no place for them, but providers require them when the
// server sends those calls back in its next request. The zero value is empty.
type replayCache struct {
	replies []cachedReply // oldest first
	bytes   int
}

type cachedReply struct {
	model      string
	text       string // as the server was given it
	callIDs    []string
	signatures []json.RawMessage // one for each call
	reasoning  json.RawMessage
	size       int
}

// add remembers a reply, and drops the oldest ones beyond the limits. text is the reply's text
// as the server received it.
func (c *replayCache) add(model, text string, reply Message) {
	cached := cachedReply{model: model, text: text, reasoning: reply.Reasoning, size: len(text) + len(reply.Reasoning)}
	for _, call := range reply.Calls {
		cached.callIDs = append(cached.callIDs, call.ID)
		cached.signatures = append(cached.signatures, call.Signature)
		cached.size += len(call.ID) + len(call.Signature)
	}
	c.replies = append(c.replies, cached)
	c.bytes += cached.size
	for len(c.replies) > maxCachedReplies || c.bytes > maxCachedBytes {
		c.bytes -= c.replies[0].size
		c.replies = slices.Delete(c.replies, 0, 1)
	}
}

// restore gives calls their signatures back, by call id. A message gets its
// reasoning back only if the server has left its text and its set of calls as they were.
func (c *replayCache) restore(model string, messages []Message) {
	for i := range messages {
		m := &messages[i]
		for _, cached := range c.replies {
			if cached.model != model {
				continue
			}
			for n := range m.Calls {
				if at := slices.Index(cached.callIDs, m.Calls[n].ID); at >= 0 {
					m.Calls[n].Signature = cached.signatures[at]
				}
			}
			sameCalls := slices.EqualFunc(m.Calls, cached.callIDs, func(call ToolCall, id string) bool { return call.ID == id })
			if sameCalls && m.Text == cached.text {
				m.Reasoning = cached.reasoning
			}
		}
	}
}
