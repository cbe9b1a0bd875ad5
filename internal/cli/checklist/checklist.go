// Package checklist is the terminal screen on which a person chooses tools. [Run] shows it and
// returns the choices. It writes no file: [setup.Editor.Choose] saves them.
//
// It is a Bubble Tea program. model.go handles the keys, page.go holds the state of one
// server's list, and view.go draws the screen.
package checklist

import (
	"context"
	"errors"
	"os"

	tea "charm.land/bubbletea/v2"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// ErrCancelled means that the person left without saving.
var ErrCancelled = errors.New("cancelled")

// A Terminal is where the checklist is shown.
type Terminal struct {
	In, Out *os.File
	Environ []string
}

// A Check returns the names that would pass to other tools if the choices were saved. If there are
// any, the checklist asks before it saves.
type Check func([]setup.Choice) []registry.Handover

// Run shows a page for each server's selection, and returns a choice for each. There must be
// at least one selection. Nothing else may read the terminal while it runs. check may be nil.
func Run(ctx context.Context, term Terminal, check Check, selections ...setup.Selection) ([]setup.Choice, error) {
	m := newModel(selections)
	m.check = check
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
	return m.choices(), nil
}
