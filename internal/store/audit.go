package store

import (
	"cmp"
	"context"
	"time"
)

// Limits on the audit log.
const (
	// MaxAuditEntries is the number of entries that are kept. Older ones are deleted.
	MaxAuditEntries = 100_000
	// maxAuditTextBytes limits each text of an entry.
	maxAuditTextBytes = 4 << 10
)

// An Actor is whoever makes a change that the audit log records. The command, page or message that
// begins the change puts it in the context with [WithActor].
type Actor struct {
	Name string // a principal, a user of this machine, or a chat's member
	Via  string // the command, page or client that was used
	// Warn, if set, is told when a change outside the store was made, but could not be recorded.
	Warn func(error)
}

type actorKey struct{}

// WithActor returns a context in which changes are recorded as those of actor.
func WithActor(ctx context.Context, actor Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// ActorOf returns the actor of a context. Its name is "unknown" if none was set.
func ActorOf(ctx context.Context) Actor {
	actor, _ := ctx.Value(actorKey{}).(Actor)
	actor.Name = cmp.Or(actor.Name, "unknown")
	return actor
}

// An Action is a kind of change in the audit log.
type Action string

// The actions. Their names are stored, and so must not change.
const (
	TokenCreated       Action = "token-created"
	TokenRevoked       Action = "token-revoked"
	ClientSignedIn     Action = "client-signed-in"
	ClientSignedOut    Action = "client-signed-out"
	CallAllowed        Action = "call-allowed"
	CallAllowedAlways  Action = "call-allowed-always"
	CallDenied         Action = "call-denied"
	GrantRevoked       Action = "grant-revoked"
	DefinitionApproved Action = "definition-approved"
	ConfigChanged      Action = "config-changed"
	FlowCleared        Action = "flow-cleared"
	CredentialSet      Action = "credential-set"
	CredentialRemoved  Action = "credential-removed"
)

// Actions returns every action.
func Actions() []Action {
	return []Action{TokenCreated, TokenRevoked, ClientSignedIn, ClientSignedOut, CallAllowed, CallAllowedAlways, CallDenied, GrantRevoked, DefinitionApproved, ConfigChanged, FlowCleared, CredentialSet, CredentialRemoved}
}

// An AuditEntry says who made a change. It holds no secret, and none of a call's arguments.
type AuditEntry struct {
	Time    time.Time `json:"time"`
	Actor   string    `json:"actor"`
	Via     string    `json:"via"`
	Action  Action    `json:"action"`
	Subject string    `json:"subject"` // the token, SERVER:TOOL or file that was acted on
	Detail  string    `json:"detail"`
}

// audit records an action by the actor of the transaction's context.
func (t tx) audit(action Action, subject, detail string) error {
	bounded := func(text string) []byte { return []byte(text[:min(len(text), maxAuditTextBytes)]) }
	actor := ActorOf(t.ctx)
	return t.exec(`INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		time.Now().UnixMicro(), newID(), bounded(actor.Name), bounded(actor.Via), string(action), bounded(subject), bounded(detail))
}

// writeAudited is like [Store.write] for work that adds to the audit log. It then deletes the entries
// that are too old to keep.
func (s *Store) writeAudited(ctx context.Context, topic Topic, work func(tx) error) error {
	return s.write(ctx, topic, func(t tx) error {
		if err := work(t); err != nil {
			return err
		}
		return t.exec(`DELETE FROM audit WHERE created <= (SELECT created FROM audit ORDER BY created DESC LIMIT 1 OFFSET $1)`, MaxAuditEntries)
	})
}

// Audit records a change that the actor of ctx has made outside the store. The store's own methods
// record theirs in the transaction that makes them.
func (s *Store) Audit(ctx context.Context, action Action, subject, detail string) error {
	return s.writeAudited(ctx, "", func(t tx) error { return t.audit(action, subject, detail) })
}

// AuditEntries returns the entries that were made since a time, oldest first.
func (s *Store) AuditEntries(ctx context.Context, since time.Time) ([]AuditEntry, error) {
	type row struct {
		AuditEntry
		created int64
	}
	rows, err := selectAll(ctx, s, func(r *row) []any { return []any{&r.created, &r.Actor, &r.Via, &r.Action, &r.Subject, &r.Detail} },
		`SELECT created, actor, via, action, subject, detail FROM audit WHERE created >= $1 ORDER BY created, id`, since.UnixMicro())
	entries := make([]AuditEntry, len(rows))
	for i, r := range rows {
		entries[i] = r.AuditEntry
		entries[i].Time = time.UnixMicro(r.created)
	}
	return entries, err
}
