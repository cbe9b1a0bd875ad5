package store

import (
	"context"
	"errors"
)

// A Pin is the definition of one of a server's items that others are compared with.
type Pin struct {
	Item       string // a key for it, of the caller's making
	Digest     string
	Definition []byte
	Approved   bool // by a person, rather than only seen first
}

// Pins returns a server's pins by item, without their definitions, and whether
// it has had its first sight.
func (s *Store) Pins(ctx context.Context, server string) (pins map[string]Pin, seen bool, err error) {
	// In this order, a first sight in between can't look like one without pins.
	sights, err := selectAll(ctx, s, singleColumn[string], `SELECT server FROM pinned_servers WHERE server = $1`, server)
	if err != nil {
		return nil, false, err
	}
	rows, err := selectAll(ctx, s, func(p *Pin) []any { return []any{&p.Item, &p.Digest, &p.Approved} },
		`SELECT item, digest, approved FROM pins WHERE server = $1`, server)
	pins = make(map[string]Pin, len(rows))
	for _, pin := range rows {
		pins[pin.Item] = pin
	}
	return pins, len(sights) > 0, err
}

// PinnedDefinition returns the definition of one pin.
func (s *Store) PinnedDefinition(ctx context.Context, server, item string) ([]byte, error) {
	return selectOne(ctx, s, singleColumn[[]byte], `SELECT definition FROM pins WHERE server = $1 AND item = $2`, server, item)
}

// PinFirstListing stores all that a server has, unless it has been seen before.
func (s *Store) PinFirstListing(ctx context.Context, server string, pins []Pin) error {
	err := s.write(ctx, TopicPins, func(t tx) error {
		if err := t.execChange(`INSERT INTO pinned_servers VALUES ($1) ON CONFLICT DO NOTHING`, server); err != nil {
			return err
		}
		return t.insertPins(server, pins, `DO NOTHING`)
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// ReplacePins stores pins in place of the items' earlier ones.
func (s *Store) ReplacePins(ctx context.Context, server string, pins []Pin) error {
	return s.write(ctx, TopicPins, func(t tx) error {
		return t.insertPins(server, pins, `DO UPDATE SET digest = excluded.digest, definition = excluded.definition, approved = excluded.approved`)
	})
}

func (t tx) insertPins(server string, pins []Pin, onConflict string) error {
	insert, err := t.PrepareContext(t.ctx, `INSERT INTO pins VALUES ($1, $2, $3, $4, $5) ON CONFLICT (server, item) `+onConflict)
	if err != nil {
		return err
	}
	defer insert.Close()
	for _, pin := range pins {
		if _, err := insert.ExecContext(t.ctx, server, pin.Item, pin.Digest, pin.Definition, pin.Approved); err != nil {
			return err
		}
	}
	return nil
}

// ForgetServer drops a server's pins and grants, so that another may take its name.
func (s *Store) ForgetServer(ctx context.Context, server string) error {
	return s.write(ctx, TopicPins, func(t tx) error {
		for _, table := range []string{"pins", "pinned_servers", "grants"} {
			if err := t.exec(`DELETE FROM `+table+` WHERE server = $1`, server); err != nil {
				return err
			}
		}
		return nil
	})
}
