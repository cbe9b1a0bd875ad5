package checklist

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/talaria-mcp/talaria/internal/setup"
)

func selectionOf(server string, tools int) setup.Selection {
	selection := setup.Selection{Server: server}
	for i := range tools {
		selection.Tools = append(selection.Tools, setup.Option{
			Name: fmt.Sprint("tool_", i, strings.Repeat("長", i%40)), Description: strings.Repeat("A wide 説明\n", i%90), Tokens: i * 100, ReadOnly: i%2 == 0,
		})
	}
	return selection
}

func typed(r rune) tea.Msg { return tea.KeyPressMsg{Code: r, Text: string(r)} }

func TestAnyKeysAtAnySizeFitTheScreenAndShowTheCursor(t *testing.T) {
	keys := []tea.Msg{tea.PasteMsg{Content: "1\n"}}
	for _, r := range " anr/jkGg1" {
		keys = append(keys, typed(r))
	}
	for _, code := range []rune{tea.KeyTab, tea.KeyLeft, tea.KeyPgDown, tea.KeyPgUp, tea.KeyBackspace, tea.KeyEscape} {
		keys = append(keys, tea.KeyPressMsg{Code: code})
	}
	random := rand.New(rand.NewPCG(1, 4))
	for range 25 {
		m := newModel([]setup.Selection{selectionOf("one", 50), selectionOf(strings.Repeat("long", 30), 3), selectionOf("empty", 0)})
		size := tea.WindowSizeMsg{Width: 1 + random.IntN(120), Height: 1 + random.IntN(40)}
		m.Update(size)
		for range 20 {
			m.Update(keys[random.IntN(len(keys))])
			screen := m.View().Content
			lines := strings.Split(screen, "\n")
			for _, line := range lines {
				if len(lines) != size.Height || ansi.StringWidth(line) > size.Width {
					t.Fatalf("at %v the screen is\n%s", size, screen)
				}
			}
			if size.Height > frameLines && m.page().current() != nil && !strings.Contains(screen, "❯") {
				t.Fatalf("at %v the cursor is lost:\n%s", size, screen)
			}
		}
	}
}

func TestTheTotalFollowsTheCheckboxes(t *testing.T) {
	m := newModel([]setup.Selection{selectionOf("one", 6)})
	for _, step := range []struct {
		key  rune
		want string
	}{{'a', "6 of 6 tools · ~1,500 tokens"}, {'r', "3 of 6 tools · ~600 tokens"}, {'n', "0 of 6 tools · ~0 tokens"}} {
		m.Update(typed(step.key))
		if title := ansi.Strip(m.title()); !strings.Contains(title, step.want) {
			t.Errorf("after %c the title is %q, want %q", step.key, title, step.want)
		}
	}
}

func BenchmarkKeyPressWith3000Tools(b *testing.B) {
	m := newModel([]setup.Selection{selectionOf("big", 3000)})
	m.Update(typed('/'))
	for b.Loop() {
		m.page().query = ""
		m.Update(typed('7'))
		m.View()
	}
}
