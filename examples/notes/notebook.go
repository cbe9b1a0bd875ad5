package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

const (
	maxNotes     = 1000
	maxNoteBytes = 10_000
)

type note struct {
	ID   int    `json:"id"`
	Text string `json:"text"`
}

// A notebook holds the notes in memory, oldest first. It is safe for concurrent use.
type notebook struct {
	mu     sync.Mutex // guards the fields below
	notes  []note
	lastID int
}

func newNotebook() *notebook {
	notes := []note{
		{1, "Talaria offers the tools of many MCP servers as one."},
		{2, "A filter in examples/config.yaml hides this server's delete_note tool."},
		{3, "Buy wax for the winged sandals."},
	}
	return &notebook{notes: notes, lastID: len(notes)}
}

func (b *notebook) add(text string) (note, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return note{}, errors.New("the note is empty; give it some text")
	case len(text) > maxNoteBytes:
		return note{}, fmt.Errorf("the note is over %d bytes; shorten it", maxNoteBytes)
	case len(b.notes) >= maxNotes:
		return note{}, fmt.Errorf("the notebook is full at %d notes; delete one first", maxNotes)
	}
	b.lastID++
	added := note{b.lastID, text}
	b.notes = append(b.notes, added)
	return added, nil
}

// search returns the notes that contain query, ignoring case. An empty query finds every note.
func (b *notebook) search(query string) []note {
	b.mu.Lock()
	defer b.mu.Unlock()
	query = strings.ToLower(query)
	found := []note{}
	for _, n := range b.notes {
		if strings.Contains(strings.ToLower(n.Text), query) {
			found = append(found, n)
		}
	}
	return found
}

func (b *notebook) remove(id int) (note, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.notes, func(n note) bool { return n.ID == id })
	if i < 0 {
		return note{}, fmt.Errorf("there is no note %d; list_notes shows the ids", id)
	}
	removed := b.notes[i]
	b.notes = slices.Delete(b.notes, i, i+1)
	return removed, nil
}
