// Package hermes reads the conversations and channels that a Hermes gateway keeps in a home. Its
// entry points are the methods of [Home].
//
// It never writes to Hermes's files and caches nothing, so each result is current even if Hermes
// has replaced or migrated a file since the last call.
package hermes

import (
	"cmp"
	"context"
	"time"
)

// A Home is the path of the folder that contains Hermes's state.db. Missing files are treated as
// empty. Its methods are safe for concurrent use.
type Home string

// A Conversation is the most recent Hermes session with a given session key.
type Conversation struct {
	Key, SessionID                         string
	Platform, ChatType, ChatID, ThreadID   string
	DisplayName, ChatName, UserName        string
	Created, Updated                       time.Time
	InputTokens, OutputTokens, TotalTokens int64
}

// origin is Hermes's JSON description of the chat that a session's messages come from.
type origin struct {
	Platform lenientString
	ChatID   lenientString `json:"chat_id"`
	ChatName lenientString `json:"chat_name"`
	ChatType lenientString `json:"chat_type"`
	ThreadID lenientString `json:"thread_id"`
	UserName lenientString `json:"user_name"`
}

// fillFrom completes c from its origin. The origin takes precedence for the ids and names, but not
// for the platform and the chat type.
func (c *Conversation) fillFrom(o origin) {
	c.Platform = cmp.Or(c.Platform, string(o.Platform))
	c.ChatType = cmp.Or(c.ChatType, string(o.ChatType))
	c.ChatID = cmp.Or(string(o.ChatID), c.ChatID)
	c.ThreadID = cmp.Or(string(o.ThreadID), c.ThreadID)
	c.ChatName = cmp.Or(string(o.ChatName), c.DisplayName)
	c.UserName = string(o.UserName)
}

// A Filter restricts a list of conversations. The zero value matches all of them.
type Filter struct {
	// Key, if not empty, selects the conversation with that session key.
	Key string
	// Newest, if not 0, says that only that many of the most recently updated conversations are
	// needed. More may be returned.
	Newest int
}

// Conversations returns the conversations that have not ended, in no particular order. They come
// from state.db, or from sessions.json if the database has no session keys. If some entries of that
// file can't be read, the others are returned together with the error.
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
