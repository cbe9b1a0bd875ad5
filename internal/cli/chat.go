package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/textenc"
)

// maxPromptBytes bounds a prompt that is read from stdin.
const maxPromptBytes = 8 << 20

type chatFlags struct {
	toolsetFlags
	model     config.ModelChoice
	query     string
	maxRounds int
}

func (c *cli) chatCommand() *cobra.Command {
	var flags chatFlags
	peer := &terminalPeer{cli: c}
	cmd := &cobra.Command{
		Use: "chat", Short: "Let a model use the tools",
		Args: func(cmd *cobra.Command, args []string) error {
			if err := exactArgs()(cmd, args); err != nil {
				return fmt.Errorf(`%w; give a prompt in quotes, as -q "PROMPT"`, err)
			}
			return nil
		},
		Example: `  talaria chat
  talaria chat -q "Which of my issues are still open?" --toolsets github
  talaria chat --model qwen3 --base-url http://127.0.0.1:11434/v1`,
	}
	cmd.RunE = runE(func(ctx context.Context, _ []string) error {
		// A prompt from --query or from a pipe gets one answer. Otherwise the chat is interactive.
		once := cmd.Flags().Changed("query") || !c.interactive()
		if flags.query == "-" || once && !cmd.Flags().Changed("query") {
			text, err := c.readAll(ctx, maxPromptBytes)
			if err != nil {
				return err
			}
			flags.query = string(textenc.Decode(text))
		}
		switch {
		case once && strings.TrimSpace(flags.query) == "":
			return usageErrorf("the prompt is empty; pass -q PROMPT, or run it in a terminal")
		case c.json && !once:
			return usageErrorf("--json needs -q")
		case flags.maxRounds < 1:
			return usageErrorf("--max-rounds must be at least 1")
		}
		if err := checkPairs(peer.answers); err != nil {
			return err
		}
		return c.chat(ctx, flags, peer)
	})
	set := cmd.Flags()
	set.StringVarP(&flags.query, "query", "q", "", "answer this one `prompt` and end; - reads it from stdin")
	set.StringVarP(&flags.model.Name, "model", "m", "", "the model's `name` (default model.default)")
	set.StringVar(&flags.model.Provider, "provider", "", "the provider's `name`, such as openrouter, anthropic or ollama (default model.provider)")
	set.StringVar(&flags.model.BaseURL, "base-url", "", "the `URL` of the model's API (default model.base_url)")
	set.IntVar(&flags.maxRounds, "max-rounds", agent.DefaultMaxRounds, "ask the model at most `N` times for one prompt")
	peer.addFlags(cmd)
	c.addToolsetFlags(cmd, &flags.toolsetFlags)
	return c.withJSONFlag(cmd)
}

// A conversation is the state of one run of talaria chat. One goroutine uses it.
type conversation struct {
	*cli
	app     *app.App
	agent   *agent.Agent
	printer *chatPrinter
}

// chat connects to the model and the servers, and then answers the one prompt or reads prompts
// from the terminal.
func (c *cli) chat(ctx context.Context, flags chatFlags, peer *terminalPeer) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	options, err := flags.options(cfg)
	if err != nil {
		return err
	}
	chosen, err := cfg.Model(flags.model)
	if err != nil {
		return err
	}
	model, err := app.ConnectModel(ctx, chosen, c.environ, c.redactor)
	if err != nil {
		return err
	}
	settings, problems := cfg.Chat()
	cfg.Problems = append(cfg.Problems, problems...)
	c.printProblemsFor(cfg, options)

	options.Model, options.SampleForAllServers = flags.model, true
	a := c.openApp(cfg, options)
	defer a.Close()
	a.Redactor.Add(model.Secrets...)
	if err := c.awaitServers(ctx, a.Hub, a.Hub.IsReady); err != nil {
		return err
	}
	c.printStartupWarnings(a.Hub)
	conv := &conversation{cli: c, app: a, printer: &chatPrinter{terminalPeer: peer, streams: isTerminal(c.stdout) && !c.json}}
	conv.agent = agent.New(agent.Options{
		Hub: a.Hub, Caller: app.OwnCaller(), User: conv.printer, Model: model,
		Search: settings.Search, ResultChars: settings.ResultChars, MaxRounds: flags.maxRounds,
	})
	if flags.query != "" {
		return conv.turn(ctx, flags.query)
	}
	return conv.runInteractive(ctx)
}

// turn sends one prompt to the model, lets it call tools, and prints the answer.
func (conv *conversation) turn(ctx context.Context, prompt string) error {
	conv.printer.start()
	outcome, err := conv.agent.Turn(ctx, prompt)
	conv.printer.endLine()
	conv.printer.stop()
	switch {
	case conv.json:
		report := struct {
			agent.Outcome
			Error string `json:"error,omitempty"`
		}{Outcome: outcome}
		if err != nil {
			report.Error = conv.redactor.String(err.Error())
		}
		return cmp.Or(conv.printJSON(report), err)
	case err == nil && !conv.printer.streams && outcome.Answer != "":
		_, err = fmt.Fprintln(conv.stdout, strings.TrimSuffix(outcome.Answer, "\n"))
	}
	return err
}

const chatHelp = `  /tools        list what the model is offered
  /reload-mcp   read the config again
  /clear        forget the conversation
  /exit         leave, as Ctrl-D does
Ctrl-C cancels a turn. End a line with \ to go on in the next.`

// runInteractive reads prompts and slash commands from the terminal until the person leaves.
func (conv *conversation) runInteractive(ctx context.Context) error {
	// Detach from the command's context, so that Ctrl-C ends only a turn and not the program.
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Nothing reads this channel. It keeps an interrupt between turns from ending the process.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, os.Interrupt)
	defer signal.Stop(caught)

	conv.eprintf("%s, with %s. /help lists the commands, and Ctrl-D leaves.", conv.agent.Model.Name, pluralize(len(conv.visibleTools()), "tool"))
	lines := conv.newLineEditor(ctx)
	lines.ctrlCDiscards = true
	for {
		text, err := lines.readMessage()
		switch {
		case errors.Is(err, io.EOF), text == "/exit", text == "/quit":
			return nil
		case errors.Is(err, errLineTooLong): // It is reported below, and the chat continues.
		case err != nil:
			return err
		case text != "":
			turnCtx, endTurn := signal.NotifyContext(ctx, os.Interrupt)
			err = conv.handleInput(turnCtx, text)
			if turnCtx.Err() != nil {
				err = errors.New("the turn was cancelled")
			}
			endTurn()
		}
		if err != nil {
			conv.eprintf("talaria: %v", err)
		}
	}
}

// visibleTools returns the names of the tools that the model may call, directly or through
// tool search.
func (conv *conversation) visibleTools() (names []string) {
	for e := range conv.app.Hub.Snapshot().Visible(registry.Tool, conv.agent.Caller.Scope) {
		names = append(names, e.Name)
	}
	return names
}

// handleInput runs a slash command, or sends any other text to the model as a prompt.
func (conv *conversation) handleInput(ctx context.Context, text string) error {
	switch text {
	case "/help":
		conv.eprintf(chatHelp)
	case "/clear":
		conv.agent.Clear()
		conv.eprintf("The conversation is forgotten.")
	case "/tools":
		conv.listTools(ctx)
	case "/reload-mcp":
		if err := conv.app.Reload(ctx); err != nil {
			return err
		}
		conv.printProblems(conv.app.Hub.Config(), anyServer)
		if err := conv.awaitServers(ctx, conv.app.Hub, nil); err != nil {
			return err
		}
		conv.printStartupWarnings(conv.app.Hub)
		conv.eprintf("Reloaded: %s.", pluralize(len(conv.visibleTools()), "tool"))
	default:
		command, _, _ := strings.Cut(text, " ")
		if strings.HasPrefix(command, "/") && strings.Contains(chatHelp, "  "+command+" ") {
			return fmt.Errorf("%s takes nothing after it", command)
		}
		// A single word after a slash is a mistyped command, unless it looks like a path.
		if strings.HasPrefix(text, "/") && !strings.ContainsAny(text[1:], "/. \n") {
			return fmt.Errorf("there is no command %s; /help lists them", text)
		}
		return conv.turn(ctx, text)
	}
	return nil
}

// listTools prints the tools that the model is offered, and those that are withheld from it.
func (conv *conversation) listTools(ctx context.Context) {
	offer := conv.agent.ToolList(ctx)
	rows := [][]string{{"TOOL", "DESCRIPTION"}}
	for _, tool := range offer.Tools {
		rows = append(rows, []string{tool.Name, tool.Description})
	}
	for _, withheld := range offer.Withheld {
		rows = append(rows, []string{withheld.Tool, "WITHHELD: " + withheld.Reason})
	}
	conv.printTable(rows)
	if offer.View.Mode == registry.SearchTools {
		conv.eprintf("Through these the model finds: %s", strings.Join(conv.visibleTools(), ", "))
	}
}
