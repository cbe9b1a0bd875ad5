package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

func TestChatReadsAndWritesAFile(t *testing.T) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			files, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			note, copied := filepath.Join(files, "note.txt"), filepath.Join(files, "copy.txt")
			must(t, os.WriteFile(note, []byte("winged sandals ☤"), 0o600))
			read, _ := json.Marshal(object{"path": note})
			write, _ := json.Marshal(object{"path": copied, "content": "one \"quoted\"\nline ☤"})
			model := modeltest.New(t, api,
				modeltest.Calls("mcp_files_read_text_file", string(read)), modeltest.Calls("mcp_files_write_file", string(write)), modeltest.Turn{Text: "Copied."})
			home := newHome(t, "  files:\n"+npmServer(t, "server-filesystem", files)+model.Config()+"\n")

			chat := command(stepContext(t), program("talaria"), "chat", "-q", "Copy the note.", "--home", home)
			chat.Stderr = newTranscript(t, "chat")
			answer, err := chat.Output()
			must(t, err)
			wantEqual(t, "answer", string(answer), "Copied.\n")
			wantText(t, model.Last().Results[0], "winged sandals ☤")
			written, err := os.ReadFile(copied)
			must(t, err)
			wantEqual(t, "the new file", string(written), "one \"quoted\"\nline ☤")
		})
	}
}
