// Package hermes reads the conversations and channels that a Hermes gateway keeps
// in a home. It writes to none of Hermes's files and remembers nothing, so each
// answer is as of now, whatever Hermes has replaced or migrated meanwhile.
package hermes

import (
	"cmp"
	"context"
	"time"
)

// A Home is the folder of state.db. Files that are missing count as empty.
type Home string

// A Conversation is the current session under one key.
type Conversation struct {
	Key, SessionID                         string
	Platform, ChatType, ChatID, ThreadID   string
	DisplayName, ChatName, UserName        string
	Created, Updated                       time.Time
	InputTokens, OutputTokens, TotalTokens int64
}

// origin says where a session's messages come from.
type origin struct {
	Platform lenientString
	ChatID   lenientString `json:"chat_id"`
	ChatName lenientString `json:"chat_name"`
	ChatType lenientString `json:"chat_type"`
	ThreadID lenientString `json:"thread_id"`
	UserName lenientString `json:"user_name"`
}

func (c *Conversation) fillFrom(o origin) {
	c.Platform = cmp.Or(c.Platform, string(o.Platform))
	c.ChatType = cmp.Or(c.ChatType, string(o.ChatType))
	c.ChatID = cmp.Or(string(o.ChatID), c.ChatID)
	c.ThreadID = cmp.Or(string(o.ThreadID), c.ThreadID)
	c.ChatName = cmp.Or(string(o.ChatName), c.DisplayName)
	c.UserName = string(o.UserName)
}

// A Filter narrows a list of conversations. The zero value admits all.
type Filter struct {
	Key string
	// Newest, if not 0, lets all but that many be left out.
	Newest int
}

// Conversations returns those that have not ended, in no order.
func (h Home) Conversations(ctx context.Context, f Filter) (all []Conversation, err error) {
	keyed := false
	err = h.withDatabase(ctx, func(db *database) (err error) {
		keyed, err = db.hasSessionKeys(ctx)
		if keyed {
			all, err = db.conversations(ctx, f)
		}
		return err
	})
	if err != nil || keyed {
		return all, err
	}
	return h.conversationsFromJSON(f.Key)
}
