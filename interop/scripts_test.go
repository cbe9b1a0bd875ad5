package interop

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAScriptJoinsRealServers(t *testing.T) {
	t.Parallel()
	for _, era := range []string{handshakeEra, statelessEra} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			files, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			must(t, os.WriteFile(filepath.Join(files, "order.json"), []byte(`{"id":9007199254740993,"prices":[2,3]}`), 0o600))
			home := newHome(t, "  files:\n"+npmServer(t, "server-filesystem", files)+"  everything:\n"+npmServer(t, "server-everything"))
			gateway := overStdio(t, home)
			gateway.Args = append(gateway.Args, "--scripts")
			c := startTypeScript(t, era, gateway, nil)
			wantText(t, call(t, c, "tool_search", object{"query": "read text file"}), "tools.mcp_files_read_text_file(args: {path: string", "Promise<{content: string}>")

			raw, err := c.request(t, "tools/call", object{"name": "tool_script", "arguments": object{"code": `
				const file = await tools.mcp_files_read_text_file({path: "order.json"})
				const {id, prices: [a, b]} = JSON.parse(file.content)
				const [sum, blocks] = await Promise.all([tools.mcp_everything_get_sum({a, b}), tools.mcp_everything_get_tiny_image()])
				return {id, sum, logo: blocks.find(block => block.type === "image")}`}})
			must(t, err)
			wantText(t, decode[toolResult](t, raw).text(), `{"id":9007199254740993,"sum":"The sum of 2 and 3 is 5.","logo":"[image 1]"}`)
			wantText(t, string(raw), `"mimeType":"image/png"`)
		})
	}
}
