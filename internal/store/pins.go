package store

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// A Pin is the recorded definition of one of a server's tools, prompts or resources. The guard
// compares later definitions with it.
type Pin struct {
	Item       string // the item's key, which the guard chooses
	Digest     string
	Definition []byte
	Approved   bool // whether a person approved it; otherwise it is from the first listing
	// Kind and Name describe the item in the audit log. They are not stored with the pin.
	Kind, Name string
}

// Pins returns a server's pins by item, without their definitions. seen reports whether the
// server's first listing has been pinned, which may have had no items.
func (s *Store) Pins(ctx context.Context, server string) (pins map[string]Pin, seen bool, err error) {
	// The server is read before its pins. In the other order, a first listing that is pinned
	// between the two queries would look like a listing with no items.
	servers, err := selectAll(ctx, s, singleColumn[string], `SELECT server FROM pinned_servers WHERE server = $1`, server)
	if err != nil {
		return nil, false, err
	}
	rows, err := selectAll(ctx, s, func(p *Pin) []any { return []any{&p.Item, &p.Digest, &p.Approved} },
		`SELECT item, digest, approved FROM pins WHERE server = $1`, server)
	pins = make(map[string]Pin, len(rows))
	for _, pin := range rows {
		pins[pin.Item] = pin
	}
	return pins, len(servers) > 0, err
}

// PinnedDefinition returns the definition of one pin, or [ErrNotFound].
func (s *Store) PinnedDefinition(ctx context.Context, server, item string) ([]byte, error) {
	return selectOne(ctx, s, singleColumn[[]byte], `SELECT definition FROM pins WHERE server = $1 AND item = $2`, server, item)
}

// PinFirstListing stores the pins of a server's first listing. It does nothing if a first listing
// has already been pinned.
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

// ReplacePins stores pins, replacing any earlier pins of the same items. The audit log records those
// that are approved.
func (s *Store) ReplacePins(ctx context.Context, server string, pins []Pin) error {
	// PostgreSQL refuses a statement that updates a row twice, so only each item's last pin is used.
	last := map[string]Pin{}
	for _, pin := range pins {
		last[pin.Item] = pin
	}
	pins = slices.Collect(maps.Values(last))
	return s.writeAudited(ctx, TopicPins, func(t tx) error {
		for _, pin := range pins {
			if !pin.Approved {
				continue
			}
			if err := t.audit(DefinitionApproved, server+":"+pin.Name, pin.Kind+" with the digest "+pin.Digest); err != nil {
				return err
			}
		}
		return t.insertPins(server, pins, `DO UPDATE SET digest = excluded.digest, definition = excluded.definition, approved = excluded.approved`)
	})
}

// insertPins inserts pins. onConflict is the SQL action for an item that already has one.
func (t tx) insertPins(server string, pins []Pin, onConflict string) error {
	var rows [][]any
	for _, pin := range pins {
		rows = append(rows, []any{server, pin.Item, pin.Digest, pin.Definition, pin.Approved})
	}
	return t.execRows(`INSERT INTO pins VALUES ROWS ON CONFLICT (server, item) `+onConflict, rows)
}

// ForgetServer deletes a server's pins, grants and callers' credentials, so that a new server with the same name does not
// inherit them.
func (s *Store) ForgetServer(ctx context.Context, server string) error {
	return s.write(ctx, TopicPins, func(t tx) error {
		if err := t.bumpRevision(TopicCredentials); err != nil {
			return err
		}
		for _, table := range []string{"pins", "pinned_servers", "grants", "credentials"} {
			if err := t.exec(`DELETE FROM `+table+` WHERE server = $1`, server); err != nil {
				return err
			}
		}
		return nil
	})
}
