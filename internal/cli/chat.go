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
)

// maxPromptBytes bounds a prompt that is read from stdin.
const maxPromptBytes = 8 << 20

type chatFlags struct {
	selection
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
			if err := needs()(cmd, args); err != nil {
				return fmt.Errorf(`%w; give a prompt in quotes, as -q "PROMPT"`, err)
			}
			return nil
		},
		Example: `  talaria chat
  talaria chat -q "Which of my issues are still open?" --toolsets github
  talaria chat --model qwen3 --base-url http://127.0.0.1:11434/v1`,
	}
	cmd.RunE = run(func(ctx context.Context, _ []string) error {
		once := cmd.Flags().Changed("query") || !c.interactive()
		if flags.query == "-" || once && !cmd.Flags().Changed("query") {
			text, err := c.readAll(ctx, maxPromptBytes)
			if flags.query = string(text); err != nil {
				return err
			}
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
	c.addSelection(cmd, &flags.selection)
	return c.reporting(cmd)
}

// A conversation is a chat under way.
type conversation struct {
	*cli
	app   *app.App
	agent *agent.Agent
	view  *chatView
}

func (c *cli) chat(ctx context.Context, flags chatFlags, peer *terminalPeer) error {
	cfg, err := c.load()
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
	c.sayProblemsOf(cfg, options)

	options.Model, options.SampleForAllServers = flags.model, true
	a := c.open(cfg, options)
	defer a.Close()
	a.Redactor.Add(model.Secrets...)
	if err := c.awaitServers(ctx, a.Hub, a.Hub.IsReady); err != nil {
		return err
	}
	c.sayTrouble(a.Hub)
	talk := &conversation{cli: c, app: a, view: &chatView{terminalPeer: peer, streams: isTerminal(c.stdout) && !c.json}}
	talk.agent = agent.New(agent.Options{
		Hub: a.Hub, Caller: registry.LocalUser(), User: talk.view, Model: model,
		Search: settings.Search, ResultChars: settings.ResultChars, MaxRounds: flags.maxRounds,
	})
	if flags.query != "" {
		return talk.turn(ctx, flags.query)
	}
	return talk.converse(ctx)
}

func (talk *conversation) turn(ctx context.Context, prompt string) error {
	talk.view.start()
	outcome, err := talk.agent.Turn(ctx, prompt)
	talk.view.endLine()
	talk.view.stop()
	switch {
	case talk.json:
		report := struct {
			agent.Outcome
			Error string `json:"error,omitempty"`
		}{Outcome: outcome}
		if err != nil {
			report.Error = talk.redactor.String(err.Error())
		}
		return cmp.Or(talk.printJSON(report), err)
	case err == nil && !talk.view.streams && outcome.Answer != "":
		_, err = fmt.Fprintln(talk.stdout, strings.TrimSuffix(outcome.Answer, "\n"))
	}
	return err
}

const chatHelp = `  /tools        list what the model is offered
  /reload-mcp   read the config again
  /clear        forget the conversation
  /exit         leave, as Ctrl-D does
Ctrl-C cancels a turn. End a line with \ to go on in the next.`

func (talk *conversation) converse(ctx context.Context) error {
	// From here on Ctrl-C ends a turn, not the program.
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, os.Interrupt)
	defer signal.Stop(caught)

	talk.say("%s, with %s. /help lists the commands, and Ctrl-D leaves.", talk.agent.Model.Name, count(len(talk.visibleTools()), "tool"))
	lines := talk.newEditor(ctx)
	lines.clears = true
	for {
		text, err := lines.readMessage()
		switch {
		case errors.Is(err, io.EOF), text == "/exit", text == "/quit":
			return nil
		case errors.Is(err, errLineTooLong):
		case err != nil:
			return err
		case text != "":
			turn, endTurn := signal.NotifyContext(ctx, os.Interrupt)
			if err = talk.take(turn, text); turn.Err() != nil {
				err = errors.New("the turn was cancelled")
			}
			endTurn()
		}
		if err != nil {
			talk.say("talaria: %v", err)
		}
	}
}

func (talk *conversation) visibleTools() (names []string) {
	for e := range talk.app.Hub.Snapshot().Visible(registry.Tool, talk.agent.Caller.Scope) {
		names = append(names, e.Name)
	}
	return names
}

func (talk *conversation) take(ctx context.Context, text string) error {
	switch text {
	case "/help":
		talk.say(chatHelp)
	case "/clear":
		talk.agent.Clear()
		talk.say("The conversation is forgotten.")
	case "/tools":
		talk.listTools(ctx)
	case "/reload-mcp":
		if err := talk.app.Reload(ctx); err != nil {
			return err
		}
		talk.sayProblems(talk.app.Hub.Config(), everyServer)
		if err := talk.awaitServers(ctx, talk.app.Hub, nil); err != nil {
			return err
		}
		talk.sayTrouble(talk.app.Hub)
		talk.say("Reloaded: %s.", count(len(talk.visibleTools()), "tool"))
	default:
		if command, _, _ := strings.Cut(text, " "); strings.Contains(chatHelp, "  "+command+" ") && strings.HasPrefix(command, "/") {
			return fmt.Errorf("%s takes nothing after it", command)
		}
		// A prompt may begin with a path.
		if strings.HasPrefix(text, "/") && !strings.ContainsAny(text[1:], "/. \n") {
			return fmt.Errorf("there is no command %s; /help lists them", text)
		}
		return talk.turn(ctx, text)
	}
	return nil
}

func (talk *conversation) listTools(ctx context.Context) {
	offer := talk.agent.ToolList(ctx)
	rows := [][]string{{"TOOL", "DESCRIPTION"}}
	for _, tool := range offer.Tools {
		rows = append(rows, []string{tool.Name, tool.Description})
	}
	for _, withheld := range offer.Withheld {
		rows = append(rows, []string{withheld.Tool, "WITHHELD: " + withheld.Reason})
	}
	if talk.printTable(rows); offer.View.Mode == registry.SearchTools {
		talk.say("Through these the model finds: %s", strings.Join(talk.visibleTools(), ", "))
	}
}
