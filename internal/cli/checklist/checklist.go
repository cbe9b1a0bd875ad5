// Package checklist is the terminal screen on which a person picks tools. It
// writes nothing: [setup.Editor.Choose] saves what it returns.
package checklist

import (
	"context"
	"errors"
	"os"

	tea "charm.land/bubbletea/v2"

	"github.com/talaria-mcp/talaria/internal/setup"
)

// ErrCancelled means that the person left without saving.
var ErrCancelled = errors.New("cancelled")

// A Terminal is where the checklist is shown.
type Terminal struct {
	In, Out *os.File
	Environ []string
}

// Run shows a page for each offer, of which there must be at least one, and
// returns a choice for each. Nothing else may be reading the terminal.
func Run(ctx context.Context, term Terminal, offers ...setup.Selection) ([]setup.Choice, error) {
	m := newModel(offers)
	_, err := tea.NewProgram(m, tea.WithContext(ctx), tea.WithoutSignalHandler(),
		tea.WithInput(term.In), tea.WithOutput(term.Out), tea.WithEnvironment(term.Environ)).Run()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case !m.saved:
		return nil, ErrCancelled
	}
	var choices []setup.Choice
	for _, p := range m.pages {
		choices = append(choices, p.choice())
	}
	return choices, nil
}
