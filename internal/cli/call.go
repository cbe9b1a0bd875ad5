package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/wire"
)

type callFlags struct {
	toolsetFlags
	dryRun bool
}

func (c *cli) callCommand() *cobra.Command {
	var flags callFlags
	peer := &terminalPeer{cli: c}
	cmd := &cobra.Command{
		Use:   "call TOOL [JSON | - | key=value ...]",
		Short: "Call one tool",
		Long: "Call one tool. Only the servers that could own it are started.\n\n" +
			"Give the arguments as one JSON object, as - to read that from stdin, or as\n" +
			"key=value pairs, which are typed by the tool's schema.",
		Example: `  talaria call mcp_files_read_file path=README.md
  talaria call github:list_issues '{"owner": "golang", "repo": "go"}' --json`,
		Args:              minimumArgs("TOOL"),
		ValidArgsFunction: c.completeTool,
		RunE:              runE(func(ctx context.Context, args []string) error { return c.call(ctx, args[0], args[1:], flags, peer) }),
	}
	peer.addFlags(cmd)
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only show the final arguments, and whether the call would run")
	c.addToolsetFlags(cmd, &flags.toolsetFlags)
	return c.withJSONFlag(cmd)
}

// call calls one tool and prints its result. The words are the tool's arguments, as JSON or as
// key=value pairs.
func (c *cli) call(ctx context.Context, name string, words []string, flags callFlags, peer *terminalPeer) error {
	arguments, err := c.jsonArguments(ctx, words)
	if err == nil && arguments == nil {
		err = checkPairs(words)
	}
	if err := cmp.Or(err, checkPairs(peer.answers)); err != nil {
		return err
	}
	return c.withTool(ctx, name, flags.toolsetFlags, func(a *app.App, e *registry.Entry) error {
		if e.Hidden != "" {
			return unknownErrorf("the tool %q is not offered: %s", name, e.Hidden)
		}
		if arguments == nil { // Pairs can be parsed only now, since their types come from the tool's schema.
			fields := form.Fields(e.Definition(true).Object("inputSchema"))
			values, err := form.ParsePairs(fields, words)
			if err != nil {
				return exitError{err, exitUsage}
			}
			arguments = form.WithRequiredDefaults(values, fields).JSON()
		}
		params := wire.Object{}.WithText("name", e.Name).With("arguments", arguments)
		if isTerminal(c.stderr) {
			params = params.WithMeta("progressToken", wire.Quote("call"))
		}
		call := &registry.Call{Method: wire.CallTool, Params: params, Caller: app.ShellCaller(), Peer: serverPeer{peer, e.Server}, ClientName: "talaria call"}
		if flags.dryRun {
			return c.dryRun(ctx, a, call)
		}
		peer.start()
		result, err := a.Hub.Call(ctx, call)
		peer.stop()
		if refusal, ok := errors.AsType[*wire.Error](err); ok {
			return fmt.Errorf("the call failed with error %d: %s", refusal.Code, strings.TrimSpace(refusal.Message+" "+string(refusal.Data)))
		} else if err != nil {
			return err
		}
		if slices.Contains(call.Guarded, registry.ResultCut) {
			c.eprintf("note: results.max_chars of %q cut this result. Only a gateway that keeps running can give the rest.", e.Server)
		}
		return c.printResult(result)
	})
}

// maxArgumentBytes bounds the arguments that are read from stdin.
const maxArgumentBytes = 64 << 20

// jsonArguments returns the tool's arguments if they are given as JSON, on the command line or
// on stdin. It returns nil if they are not.
func (c *cli) jsonArguments(ctx context.Context, words []string) (json.RawMessage, error) {
	if len(words) == 0 {
		return nil, nil
	}
	first := strings.TrimSpace(words[0])
	if words[0] != "-" && !strings.HasPrefix(first, "{") && !strings.HasPrefix(first, "[") {
		return nil, nil
	}
	if len(words) > 1 {
		return nil, usageErrorf("give the arguments as one JSON object, in quotes, or as key=value pairs")
	}
	text := []byte(words[0])
	if words[0] == "-" {
		var err error
		text, err = c.readAll(ctx, maxArgumentBytes)
		if err != nil {
			return nil, err
		}
	}
	arguments, err := form.ParseArguments(text)
	if err != nil {
		return nil, exitError{err, exitUsage}
	}
	return arguments, nil
}

// checkPairs returns a usage error unless every word has the form key=value.
func checkPairs(pairs []string) error {
	for _, pair := range pairs {
		if name, _, ok := strings.Cut(pair, "="); !ok || name == "" {
			return usageErrorf("%.60q is not of the form key=value", pair)
		}
	}
	return nil
}

// printResult prints a tool's result. If the tool failed, the text goes to stderr and the
// command fails.
func (c *cli) printResult(raw json.RawMessage) error {
	result := wire.Fields(raw)
	var err error
	text := resultText(result)
	switch {
	case c.json:
		err = c.printJSON(raw)
	case result.IsTrue("isError"):
		c.eprintf("%s", cmp.Or(strings.TrimSuffix(text, "\n"), "The tool failed, and gave no reason."))
	case isTerminal(c.stdout):
		_, err = io.WriteString(c.stdout, redact.Printable(text))
	default: // A pipe gets the text unchanged.
		_, err = io.WriteString(c.stdout, text)
	}
	if err == nil && result.IsTrue("isError") {
		return errReported
	}
	return err
}

// resultText returns a result's content blocks as text, each starting on a new line. If there
// are none, it returns the structured content.
func resultText(result wire.Object) string {
	var text strings.Builder
	for block := range wire.EachElement(result.Get("content")) {
		text.WriteString(strings.TrimSuffix(blockText(block), "\n") + "\n")
	}
	if structured := result.Get("structuredContent"); text.Len() == 0 && structured != nil {
		return string(structured) + "\n"
	}
	return text.String()
}

// blockText returns a content block's text, or a line that describes what is not text.
func blockText(raw json.RawMessage) string {
	block := wire.DecodeContentBlock(raw)
	describeData := func(label string) string {
		return fmt.Sprintf("[%s, %s; --json has the data]", label, pluralize(block.Size(), "byte"))
	}
	switch block.Kind {
	case wire.TextBlock:
		return block.Text
	case wire.MediaBlock:
		return describeData(cmp.Or(block.MIMEType, block.Type))
	case wire.BlobBlock:
		return describeData(block.URI)
	case wire.LinkBlock:
		return "[link to " + block.URI + "]"
	default:
		return string(wire.Fields(raw).JSON())
	}
}
