package config

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"
)

// These tests hold the manual's examples and docs/config.schema.json to the loader.

const schemaPath = "../../docs/config.schema.json"

// readJSON decodes a file into v.
func readJSON(t *testing.T, path string, v any) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// validateWithSchema checks a config's text as an editor would.
func validateWithSchema(t *testing.T, text string) error {
	t.Helper()
	var schema jsonschema.Schema
	readJSON(t, schemaPath, &schema)
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	var document map[string]any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return err
	}
	return resolved.Validate(document)
}

func TestEachExampleInTheManualLoadsAndFitsTheSchema(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md") // The pattern is valid.
	block, variable := regexp.MustCompile("(?s)```yaml\n(.*?)```"), regexp.MustCompile(`\$\{([A-Z_]+)\}`)
	loaded := 0
	for _, page := range append(pages, "../../README.md") {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range block.FindAllStringSubmatch(string(content), -1) {
			text := match[1]
			if strings.HasPrefix(text, "manifest_version:") || strings.HasPrefix(text, "display_information:") {
				continue // These are a catalog's manifest and a Slack app's.
			}
			loaded++
			if err := validateWithSchema(t, text); err != nil {
				t.Errorf("%s: %v in:\n%s", page, err, text)
			}
			if strings.Contains(text, "oidc:") { // Its roles name servers that it does not show.
				text += "mcp_servers: {github: {command: a}, wiki: {command: b}}"
			}
			cfg := loadExample(t, text, variable.FindAllStringSubmatch(text, -1))
			for _, problem := range cfg.Problems {
				if problem.Severity != Note {
					t.Errorf("%s: %v in:\n%s", page, problem, text)
				}
			}
		}
	}
	if loaded < 20 {
		t.Errorf("only %d examples were found", loaded)
	}
}

// loadExample loads a config for the project ~/code/shop, with a value for each of its variables.
func loadExample(t *testing.T, text string, variables [][]string) *Config {
	t.Helper()
	if strings.HasPrefix(text, "# /etc/hermes/config.yaml") {
		return loadWithLayer(t, "mcp_servers: {shell: {command: a}, github: {command: b}}", text)
	}
	home := Home{Dir: t.TempDir()}
	project := filepath.Join(home.Dir, "code", "shop")
	write(t, filepath.Join(project, "README"), "")
	write(t, home.ConfigPath(), text)
	environ := []string{"HOME=" + home.Dir, "USERPROFILE=" + home.Dir}
	for _, v := range variables {
		environ = append(environ, v[1]+"=a-value")
	}
	cfg, err := LoadFor(project, home, "", environ)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return cfg
}

func TestTheSchemaAndTheLoaderRefuseTheSameMistakes(t *testing.T) {
	for _, text := range []string{
		"mcp_servers: {a: {command: x, tools: {exclud: b}}}",
		"mcp_servers: {a: {command: x, isolate: person}}",
		"mcp_servers: {a: {command: x, labels: [secret]}}",
		"mcp_servers: {a: {command: x, sandbox: maybe}}",
		"mcp_servers: {a: {command: x, timeout: soon}}",
		"talaria: {limits: {scripts: many}}",
	} {
		if err, problems := validateWithSchema(t, text), loadExample(t, text, nil).Problems; err == nil || len(problems) == 0 {
			t.Errorf("for %s, the schema gave %v and the loader %v", text, err, problems)
		}
	}
}

func TestTheSchemaHasTheKeysOfEachBlock(t *testing.T) {
	var schema any
	readJSON(t, schemaPath, &schema)
	inSchema := map[string]bool{}
	addClosedObjects(inSchema, schema)
	same(t, slices.Sorted(maps.Keys(keysOfBlocks(t))), slices.Sorted(maps.Keys(inSchema)))
}

func sortedWords(words []string) string {
	return strings.Join(slices.Sorted(slices.Values(words)), " ")
}

// addClosedObjects adds the sorted keys of each object in a schema that allows no others.
func addClosedObjects(found map[string]bool, schema any) {
	switch schema := schema.(type) {
	case []any:
		for _, item := range schema {
			addClosedObjects(found, item)
		}
	case map[string]any:
		if properties, ok := schema["properties"].(map[string]any); ok && schema["additionalProperties"] == false {
			found[sortedWords(slices.Collect(maps.Keys(properties)))] = true
		}
		addClosedObjects(found, slices.Collect(maps.Values(schema)))
	}
}

// keysOfBlocks returns the sorted keys of each block that the loader reads. It finds them in the calls of
// [sectionReader.block] and its variants in this package's source.
func keysOfBlocks(t *testing.T) map[string]bool {
	t.Helper()
	blocks := map[string]bool{sortedWords(strings.Fields(projectKeys)): true} // A project's block is read key by key.
	constants := map[string]ast.Expr{}
	var arguments []ast.Expr
	files, _ := filepath.Glob("*.go") // The pattern is valid.
	for _, path := range slices.DeleteFunc(files, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ValueSpec:
				if len(node.Values) == 1 {
					constants[node.Names[0].Name] = node.Values[0]
				}
			case *ast.CallExpr:
				if method, ok := node.Fun.(*ast.SelectorExpr); ok && inWordList(method.Sel.Name, "block enabledBlock strictBlock") {
					arguments = append(arguments, node.Args[len(node.Args)-1])
				}
			}
		}
	}
	for _, argument := range arguments {
		if keys := constantText(argument, constants); keys != "" {
			blocks[sortedWords(strings.Fields(keys))] = true
		}
	}
	return blocks
}

// constantText returns the value of a constant string expression, or "" for a variable.
func constantText(e ast.Expr, constants map[string]ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value) // A literal that is not a string gives "".
		return text
	case *ast.BinaryExpr:
		return constantText(e.X, constants) + constantText(e.Y, constants)
	case *ast.Ident:
		return constantText(constants[e.Name], constants)
	}
	return ""
}
