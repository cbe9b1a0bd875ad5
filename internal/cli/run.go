package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/hub/script"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/textenc"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func (c *cli) runCommand() *cobra.Command {
	var flags toolsetFlags
	peer := &terminalPeer{cli: c}
	cmd := &cobra.Command{
		Use:   "run FILE|-",
		Short: "Run a script that calls tools",
		Long: "Run a script that calls tools, as tool_script does under serve --scripts.\n\n" +
			"The script is the body of an async JavaScript function. What it logs and returns\n" +
			"is printed. With -, it is read from stdin.",
		Example: `  talaria run report.js
  echo 'return await tools.mcp_files_list_directory({path: "/tmp"})' | talaria run -`,
		Args: exactArgs("FILE"),
		RunE: runE(func(ctx context.Context, args []string) error { return c.runScript(ctx, args[0], flags, peer) }),
	}
	peer.addFlags(cmd)
	c.addToolsetFlags(cmd, &flags)
	return c.withJSONFlag(cmd)
}

// runScript runs the script in a file, and prints its result.
func (c *cli) runScript(ctx context.Context, file string, flags toolsetFlags, peer *terminalPeer) error {
	code, err := c.readScript(ctx, file)
	if err != nil {
		return err
	}
	a, _, err := c.openToolsetsWith(ctx, flags, func(options *app.Options) { options.ReloadsAfterApproval = true })
	if err != nil {
		return err
	}
	defer a.Close()
	params := wire.Object{}.WithText("name", registry.ToolScript).With("arguments", wire.Object{}.WithText("code", code).JSON())
	if isTerminal(c.stderr) {
		params = params.WithMeta("progressToken", wire.Quote("run"))
	}
	call := &registry.Call{
		Method: wire.CallTool, Params: params, Caller: app.ShellCaller(), Peer: serverPeer{peer, ""}, ClientName: "talaria run",
		View: registry.View{Mode: registry.SearchTools, Scripts: true}, Claim: a.Hub.NewClaim(peer.Client()),
	}
	defer call.Claim.Release()
	peer.start()
	result, err := a.Hub.Call(ctx, call)
	peer.stop()
	if err != nil {
		return err
	}
	return c.printResult(result)
}

// readScript returns the text of a file, or of stdin if the name is "-".
func (c *cli) readScript(ctx context.Context, file string) (string, error) {
	var in io.Reader = stdinReader{c, ctx}
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return "", fmt.Errorf("read the script: %w", err)
		}
		defer f.Close()
		in = f
	}
	code, err := io.ReadAll(io.LimitReader(in, script.MaxCodeBytes+1))
	if err != nil {
		return "", fmt.Errorf("read the script: %w", err)
	}
	if len(code) > script.MaxCodeBytes {
		return "", fmt.Errorf("the script is longer than the limit of %d bytes", script.MaxCodeBytes)
	}
	return string(textenc.Decode(code)), nil
}
