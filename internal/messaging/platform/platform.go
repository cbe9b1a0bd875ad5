// Package platform is what a chat platform's adapter implements, and the little
// that adapters share. An adapter speaks its platform's protocol and nothing else:
// allow-lists, home channels, storage, duplicates, splitting, retries and the
// one-listener lock belong to package messaging.
package platform

import (
	"context"
	"time"
)

// A Kind describes a platform. Variables are named as Hermes names them.
type Kind struct {
	// Name is the platform in targets and conversation keys, such as "telegram" or
	// "whatsapp_cloud". In upper case it begins the variables that the bridge reads
	// itself: _ALLOWED_USERS and the other lists, _HOME_CHANNEL and _PROXY.
	Name string
	// EnablingVariables are the variables of which any one turns the platform on. If one is
	// set with the prefix TALARIA_, then [Settings.Getenv] sees only prefixed variables.
	EnablingVariables []string
	// SecretVariables are the variables whose values are kept out of logs and errors.
	SecretVariables []string
	// Idempotent says that the platform drops a second send with the same
	// [Part.Key], so that a send whose outcome is unknown may be repeated.
	Idempotent bool
	// New does no I/O and starts no goroutine. Its error names the variable that is
	// missing or wrong, by [Settings.FullName]. It returns [ErrOff] for a value such as
	// WHATSAPP_ENABLED=false.
	New func(Settings) (Adapter, error)
}

// An Adapter is one account on one platform. Its methods may run at the same time,
// and Send and Channels must work in a process that never calls Receive.
// No error may hold a token.
type Adapter interface {
	// Account identifies the account, without I/O. It keys the one-listener lock, the
	// cursor and the dropping of duplicates, so prefer what outlasts a change of token
	// (a bot's id, a phone number). It is stored only as a hash, and may hold a secret.
	Account() string

	// CanReceive says, without I/O, why Receive could not work, such as a missing
	// SLACK_APP_TOKEN. Receive is called only if it returns nil.
	CanReceive() error

	// Receive hands what arrives to sink until ctx ends or the connection fails, and
	// leaves no goroutine or port behind. It runs in one process per account.
	//
	// cursor is the last [Batch.Cursor] stored, by any process. If there is none, it
	// takes what the platform has queued for the bot, but does not read history.
	//
	// It need not reconnect. After any return it is called again with the newest cursor,
	// after a pause that doubles from 1 second to 2 minutes, and is at least an error's
	// [Error.RetryAfter]. After [Refused] (a bad token) the pause is 5 minutes.
	Receive(ctx context.Context, cursor string, sink Sink) error

	// Parse reads, without I/O, what follows "platform:" in a target or stands in a
	// home channel's variable. It reports false for all but the platform's direct forms;
	// the rest is looked up as a name. It accepts each [Address.String] that the adapter
	// gives out, and gives one address for all spellings of a chat where it can.
	// A person (@name, U123) stays in [Address.Chat], for Send to resolve.
	Parse(reference string) (Address, bool)

	// Fits reports whether text can go out as one message, measured as the platform
	// measures (UTF-16 units, bytes) and after the escaping that Send does.
	// If a text fits, so does each beginning of it. No text over 64 KiB is asked about.
	Fits(text string) bool

	// Send makes one attempt to post one part, which fits and is not blank, as inert
	// text: no markup, no mentions, no previews, no files. It neither waits out a rate
	// limit nor retries. An error that is not an [*Error] counts as [Unknown], so a failure
	// before the post itself (opening a direct chat, signing in) must pass through [MarkNotSent].
	// An encrypted room is [Refused].
	Send(ctx context.Context, part Part) (Sent, error)

	// Channels lists the chats that the account is in, through all pages, up to
	// [MaxChannels]. They become writable by default. A platform with no such call
	// returns nil, nil. It may wait out a short rate limit between pages; see [RetryRateLimits].
	Channels(ctx context.Context) ([]Chat, error)
}

// MaxChannels bounds a list of channels.
const MaxChannels = 10_000

// A Sink takes what an adapter receives. It is safe for concurrent use.
type Sink interface {
	// Store keeps a batch's messages, chats and cursor in one durable step. Only after
	// it returns nil may the adapter acknowledge them (an offset, an ack, a 200).
	// After an error nothing was kept: don't acknowledge, and return the error.
	// It drops duplicates, and the messages of those who are not allowed.
	//
	// Call it once as soon as the platform is known to deliver, with an empty batch
	// if need be: the first call is what logs "listening". An empty batch costs nothing.
	Store(ctx context.Context, batch Batch) error

	// Allows reports whether the allow-lists admit a sender in a chat. It is for
	// decisions of the adapter's own, such as whether to accept an invitation.
	Allows(chat Chat, sender Sender) bool
}

// A Batch is what arrived together.
type Batch struct {
	// Messages are in the order of arrival. The account's own messages, edits,
	// reactions and receipts are left out.
	Messages []Message
	// Chats are news of chats apart from messages: one that was joined, renamed or found
	// to be encrypted. They become writable by default, so give only those that
	// Channels would list, or that someone whom [Sink.Allows] added the bot to.
	Chats []Chat
	// Cursor is where to go on after this batch, in any form that the adapter likes
	// but with no token in it. Empty keeps the last one.
	Cursor string
}

// An Address is a chat, or a thread in one, in the ids of Hermes's targets. For
// Signal's groups Chat is "group:ID". In a Discord thread, Chat is the parent channel.
type Address struct {
	Chat   string
	Thread string
}

// String gives the address as a target has it after "platform:".
func (a Address) String() string {
	if a.Thread == "" {
		return a.Chat
	}
	return a.Chat + ":" + a.Thread
}

// A ChatType is a kind of chat, in Hermes's words.
type ChatType string

// The kinds of chat. A thread has the type of the chat that it is in.
const (
	Direct  ChatType = "dm"
	Group   ChatType = "group"
	Channel ChatType = "channel"
)

// A Chat is a place where messages are written.
type Chat struct {
	Address
	Type ChatType
	// Name has no leading #. Empty keeps the name that is known.
	Name string
	// Guild is the Discord server's name, for targets such as "Guild/channel".
	Guild string
	// Encrypted marks a room whose messages Talaria can't read. It is never unset.
	Encrypted bool
}

// A Sender is who wrote a message.
type Sender struct {
	// ID and Aliases are compared with the allow-lists exactly, except for a leading +.
	// Aliases are other ids that the platform vouches for, such as Signal's UUID beside
	// the number. A name that anyone could take is not one.
	ID      string
	Aliases []string
	// Roles are the ids of the sender's Discord roles.
	Roles []string
	Name  string
	// Bot marks another program's message, or a Matrix notice. It can't answer an approval.
	Bot bool
}

// A Message is one that someone else wrote.
type Message struct {
	// ID is unique within Chat.Chat, and the same when the message is delivered again.
	ID     string
	Chat   Chat
	Sender Sender
	Time   time.Time // zero means now
	// Text is the text or caption as the person typed it: with the platform's escaping
	// undone, and without the quotation that a reply may carry.
	Text string
	// ReplyTo is the ID of the message that this one answers, if any.
	ReplyTo     string
	Attachments []Attachment
	// Encrypted marks a message that could not be read. It has no Text, and is shown as such.
	Encrypted bool
}

// An Attachment describes a file. Nothing is downloaded.
type Attachment struct {
	Type string `json:"type"` // image, audio, video, sticker or file
	Name string `json:"name,omitempty"`
	MIME string `json:"mime_type,omitempty"`
	Size int64  `json:"size,omitempty"`
	// URL is left empty where it would hold a token, as Telegram's would.
	URL string `json:"url,omitempty"`
	// ID is the platform's name for the file.
	ID string `json:"id,omitempty"`
}

// A Part is one message to post.
type Part struct {
	To   Address
	Text string
	// Key is 24 letters and digits: the same for each attempt at this part, and for no other.
	Key string
}

// Sent is a part that the platform took.
type Sent struct {
	ID string
	// To is where it went, as a message from there would give it: for a person, the
	// direct chat. The zero value means [Part.To].
	To Address
}
