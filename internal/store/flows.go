package store

import (
	"context"
	"time"
)

// A Receipt records, for the flow guard, that a client has received a labelled result. There is one for each
// label and source, which is that of the first such result.
type Receipt struct {
	FlowID  string    `json:"-"`     // identifies the client or caller, and is short enough to type
	Owner   string    `json:"-"`     // describes that client or caller for people
	Label   string    `json:"label"` // "private" or "untrusted"
	Source  string    `json:"source"`
	CallID  string    `json:"call_id,omitempty"` // the id of the call's activity record
	Time    time.Time `json:"time"`
	Expires time.Time `json:"-"`
}

func receiptFields(r *Receipt) []any {
	return []any{&r.FlowID, &r.Owner, &r.Label, &r.Source, &r.CallID, millis{&r.Time}, millis{&r.Expires}}
}

const selectReceipts = `SELECT flow_id, owner, label, source, call_id, created, expires FROM receipts WHERE expires > $1`

// Receipts returns the unexpired receipts of one flow, oldest first.
func (s *Store) Receipts(ctx context.Context, flowID string) ([]Receipt, error) {
	return selectAll(ctx, s, receiptFields, selectReceipts+` AND flow_id = $2 ORDER BY created, label, source`, time.Now().UnixMilli(), flowID)
}

// AllReceipts returns the unexpired receipts of all flows, oldest first.
func (s *Store) AllReceipts(ctx context.Context) ([]Receipt, error) {
	return selectAll(ctx, s, receiptFields, selectReceipts+` ORDER BY created, label, source`, time.Now().UnixMilli())
}

// ExtendFlow adds receipts to a flow, and makes all of that flow's receipts last until expires. It deletes
// the receipts of any flow that have expired.
func (s *Store) ExtendFlow(ctx context.Context, flowID string, expires time.Time, added []Receipt) error {
	now := time.Now().UnixMilli()
	var rows [][]any
	for _, r := range added {
		rows = append(rows, []any{flowID, r.Label, []byte(r.Source), []byte(r.Owner), r.CallID, now, expires.UnixMilli()})
	}
	return s.write(ctx, topicFlows, func(t tx) error {
		if err := t.exec(`DELETE FROM receipts WHERE expires <= $1`, now); err != nil {
			return err
		}
		if err := t.execRows(`INSERT INTO receipts VALUES ROWS ON CONFLICT DO NOTHING`, rows); err != nil {
			return err
		}
		return t.exec(`UPDATE receipts SET expires = $1 WHERE flow_id = $2`, expires.UnixMilli(), flowID)
	})
}

// ClearFlow deletes a flow's receipts. It returns [ErrNotFound] if it has none.
func (s *Store) ClearFlow(ctx context.Context, flowID string) error {
	return s.writeAudited(ctx, topicFlows, func(t tx) error {
		var owner string
		if err := t.row(`SELECT owner FROM receipts WHERE flow_id = $1 AND expires > $2 LIMIT 1`, flowID, time.Now().UnixMilli()).Scan(&owner); err != nil {
			return err
		}
		if err := t.exec(`DELETE FROM receipts WHERE flow_id = $1`, flowID); err != nil {
			return err
		}
		return t.audit(FlowCleared, flowID, owner)
	})
}

// topicFlows is not watched. It makes the writers of receipts take turns, so that they can't deadlock.
const topicFlows Topic = "flows"
