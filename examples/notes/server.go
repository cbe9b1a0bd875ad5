package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const allNotesURI = "notes://all"

// The SDK derives each tool's schemas from these types.
type (
	addInput struct {
		Text string `json:"text" jsonschema:"what to write down"`
	}
	searchInput struct {
		Query string `json:"query" jsonschema:"text to look for, in any case"`
	}
	deleteInput struct {
		ID int `json:"id" jsonschema:"the id that list_notes shows"`
	}
	noteList struct {
		Notes []note `json:"notes"`
	}
)

// newServer returns a server with four tools, a resource and a prompt, which share one
// notebook.
func newServer() *mcp.Server {
	book := newNotebook()
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{
		Name:        "add_note",
		Description: "Write a new note.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false)},
	}, book.addNote)
	mcp.AddTool(server, &mcp.Tool{
		Name:        "list_notes",
		Description: "List all notes, oldest first.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, book.listNotes)
	mcp.AddTool(server, &mcp.Tool{
		Name:        "search_notes",
		Description: "Find the notes that contain some text.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, book.searchNotes)
	mcp.AddTool(server, &mcp.Tool{
		Name:        "delete_note",
		Description: "Delete a note for good.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)},
	}, book.deleteNote)
	server.AddResource(&mcp.Resource{
		URI:         allNotesURI,
		Name:        "all-notes",
		Description: "All notes, one to a line.",
		MIMEType:    "text/plain",
	}, book.readAll)
	server.AddPrompt(&mcp.Prompt{
		Name:        "summarize_notes",
		Description: "Ask for a summary of the notes.",
		Arguments:   []*mcp.PromptArgument{{Name: "topic", Description: "Use only the notes that mention this."}},
	}, book.summarize)
	return server
}

func (b *notebook) addNote(_ context.Context, _ *mcp.CallToolRequest, in addInput) (*mcp.CallToolResult, note, error) {
	added, err := b.add(in.Text)
	if err != nil {
		return nil, note{}, err
	}
	return textResult(fmt.Sprintf("Added note %d.", added.ID)), added, nil
}

func (b *notebook) listNotes(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, noteList, error) {
	return b.searchNotes(ctx, req, searchInput{})
}

func (b *notebook) searchNotes(_ context.Context, _ *mcp.CallToolRequest, in searchInput) (*mcp.CallToolResult, noteList, error) {
	found := b.search(in.Query)
	return textResult(format(found)), noteList{found}, nil
}

func (b *notebook) deleteNote(_ context.Context, _ *mcp.CallToolRequest, in deleteInput) (*mcp.CallToolResult, note, error) {
	removed, err := b.remove(in.ID)
	if err != nil {
		return nil, note{}, err
	}
	return textResult(fmt.Sprintf("Deleted note %d.", removed.ID)), removed, nil
}

func (b *notebook) readAll(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{
		{URI: allNotesURI, MIMEType: "text/plain", Text: format(b.search(""))},
	}}, nil
}

func (b *notebook) summarize(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	text := "Summarize these notes in a sentence or two:\n\n" + format(b.search(req.Params.Arguments["topic"]))
	return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{
		{Role: "user", Content: &mcp.TextContent{Text: text}},
	}}, nil
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// format returns the notes as text, one on each line.
func format(notes []note) string {
	lines := make([]string, len(notes))
	for i, n := range notes {
		lines[i] = fmt.Sprintf("%d. %s", n.ID, n.Text)
	}
	return cmp.Or(strings.Join(lines, "\n"), "No notes found.")
}
