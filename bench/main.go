// Command bench compares Talaria's speed and memory with those of a relay that parses nothing.
// docs/performance.md explains the method.
//
//	go run ./bench [flags]     build Talaria, measure and report
//	bench stub [TOOLS]         the stdio server behind each gateway
//	bench floor TOOLS          the relay, on HTTP, in front of such a server
//	bench line-relay TOOLS     a relay on stdio in front of such a server
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"
)

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

const (
	defaultRows = "throughput,latency,text,objects,list,memory,start,scale,sharing,rules,sandbox,accounts,scripts,soak"
	allRows     = defaultRows + ",tokens" // The tokens rows need the packages of bench/package.json.
	allModes    = "http,http-stateless,stdio,stdio-stateless"
)

// A mode is a transport and an era, as in allModes.
type mode string

func (m mode) stdio() bool     { return strings.HasPrefix(string(m), "stdio") }
func (m mode) stateless() bool { return strings.HasSuffix(string(m), "stateless") }

// options holds the values of the flags.
type options struct {
	rounds      int
	span, soak  time.Duration // how long one gateway is loaded in a round, and how long the soak lasts
	rows        []string
	modes       []mode
	shrink      int // divides the sizes of the start, scale and soak rows
	binary      string
	nodeModules string     // the folder with the npm servers of the sharing rows, or "" to use stubs
	others      []endpoint // the gateways given with -gateway
}

// roles returns the subcommands with which this program runs itself as a child process.
func roles() map[string]func(tools int) error {
	return map[string]func(int) error{
		"stub":       func(tools int) error { return serveStub(os.Stdin, os.Stdout, tools) },
		"floor":      serveFloor,
		"line-relay": serveLineRelay,
	}
}

func run(args []string, stdout, stderr io.Writer) (err error) {
	if len(args) > 0 && roles()[args[0]] != nil {
		tools := 0
		if len(args) > 1 {
			tools, err = strconv.Atoi(args[1])
			if err != nil {
				return fmt.Errorf("%s takes a number of tools: %w", args[0], err)
			}
		}
		return roles()[args[0]](tools)
	}

	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&o.rounds, "rounds", 20, "rounds of each row")
	flags.DurationVar(&o.span, "for", 250*time.Millisecond, "how long each gateway is loaded in a round")
	flags.DurationVar(&o.soak, "soak", 10*time.Minute, "how long the soak lasts")
	flags.IntVar(&o.shrink, "shrink", 1, "divide the numbers of servers, tools and clients in the start, scale and soak rows by `N`, at most 10")
	rows := flags.String("only", defaultRows, "measure these `rows`, or tokens")
	modes := flags.String("modes", allModes, "call in these `ways`; stateless is protocol 2026-07-28")
	flags.StringVar(&o.binary, "talaria", "", "measure this `binary` in place of a fresh build")
	flags.StringVar(&o.nodeModules, "node-modules", "", "in the sharing and tokens rows, run the npm servers in this `folder` in place of stubs")
	asJSON := flags.Bool("json", false, "report as JSON, with every round's figure")
	flags.Func("gateway", "also measure `NAME=URL`, a gateway on loopback in front of bench stub; BENCH_TOKEN is its token", func(value string) error {
		other, err := parseGateway(value, os.Getenv("BENCH_TOKEN"))
		o.others = append(o.others, other)
		return err
	})
	if err := flags.Parse(args); err != nil {
		return err
	}
	o.rows = strings.Split(*rows, ",")
	for name := range strings.SplitSeq(*modes, ",") {
		o.modes = append(o.modes, mode(name))
	}
	if flags.NArg() > 0 || o.rounds < 1 || o.shrink < 1 || o.shrink > 10 || !allListed(o.rows, allRows) || !allListed(o.modes, allModes) {
		return errors.New("a flag's value is out of range, or names no row or mode; -h lists them")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	r, err := measure(ctx, o, stderr)
	if err != nil {
		return err
	}
	return r.write(stdout, *asJSON)
}

// allListed reports whether every chosen name is in the comma-separated list all.
func allListed[Name ~string](chosen []Name, all string) bool {
	return !slices.ContainsFunc(chosen, func(name Name) bool { return !slices.Contains(strings.Split(all, ","), string(name)) })
}

// measure runs the chosen benchmarks, and writes the name of each to progress as it starts.
func measure(ctx context.Context, o options, progress io.Writer) (*report, error) {
	rn, err := newRunner(ctx, o.binary)
	if err != nil {
		return nil, err
	}
	defer rn.close()
	r := newReport(o)
	for _, m := range o.modes {
		rows, err := rn.compareAll(o, m, progress)
		if err != nil {
			return nil, err
		}
		r.Rows = append(r.Rows, rows...)
	}
	for _, part := range []struct {
		key     string
		measure func(options) ([]row, error)
	}{
		{"memory", rn.measureIdleMemory}, {"start", rn.measureStartup}, {"scale", rn.measureScaling},
		{"sharing", rn.measureSharing}, {"rules", rn.measureRules}, {"sandbox", rn.measureSandbox}, {"accounts", rn.measureAccounts},
		{"scripts", rn.measureScripts}, {"tokens", rn.measureTokens}, {"soak", rn.soak},
	} {
		if slices.Contains(o.rows, part.key) {
			fmt.Fprintln(progress, "measuring:", part.key)
			rows, err := part.measure(o)
			rn.stopAll()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", part.key, err)
			}
			r.Rows = append(r.Rows, rows...)
		}
	}
	return r, nil
}
