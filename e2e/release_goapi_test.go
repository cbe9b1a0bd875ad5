package e2e

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	api "github.com/talaria-mcp/talaria"
)

// These stand for type parameters. They have no methods and are not comparable, so
// a constraint that is narrower than any does not compile.
type (
	typeParameterIn  struct{ _ func() }
	typeParameterOut struct{ _ func() }
)

// The exported names of the root package. Reflection can't enumerate them, so
// TestRecordRelease checks that none is left out.
var (
	publicTypes = map[string]reflect.Type{
		"Func":        reflect.TypeFor[api.Func](),
		"HTTPOptions": reflect.TypeFor[api.HTTPOptions](),
		"Hub":         reflect.TypeFor[api.Hub](),
		"Options":     reflect.TypeFor[api.Options](),
		"RPCError":    reflect.TypeFor[api.RPCError](),
		"Result":      reflect.TypeFor[api.Result](),
		"Tool":        reflect.TypeFor[api.Tool](),
	}
	publicValues = map[string]reflect.Type{
		"ErrClosed":      variableType(&api.ErrClosed),
		"ErrNameTaken":   variableType(&api.ErrNameTaken),
		"ErrUnknownTool": variableType(&api.ErrUnknownTool),
		"Open":           reflect.TypeOf(api.Open),
		"Register":       reflect.TypeOf(api.Register[typeParameterIn, typeParameterOut]),
	}
)

// variableType returns the declared type of a variable, and not that of its present value.
func variableType[T any](*T) reflect.Type { return reflect.TypeFor[T]() }

// listGoAPI lists the root package's functions, variables, types, fields and methods.
func listGoAPI(*testing.T) []string {
	var lines []string
	for name, typ := range publicValues {
		lines = append(lines, name+" "+typeText(typ))
	}
	for name, typ := range publicTypes {
		lines = append(lines, name+" type "+typ.Kind().String())
		if typ.Comparable() {
			lines = append(lines, name+" is comparable")
		}
		if typ.Kind() == reflect.Struct {
			for _, field := range reflect.VisibleFields(typ) {
				if field.IsExported() {
					lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s.%s field %s %s", name, field.Name, typeText(field.Type), field.Tag)))
				}
			}
		}
		// A method's first parameter is its receiver, so a change of receiver shows.
		for _, receiver := range []reflect.Type{typ, reflect.PointerTo(typ)} {
			for method := range receiver.Methods() {
				lines = append(lines, name+"."+method.Name+" method "+typeText(method.Type))
			}
		}
	}
	return lines
}

// typeText writes a type as a user of the package would. A public type has its
// public name, also if that is an alias of an internal type.
func typeText(typ reflect.Type) string {
	for name, public := range publicTypes {
		if typ == public {
			return name
		}
	}
	switch typ {
	case reflect.TypeFor[typeParameterIn]():
		return "In"
	case reflect.TypeFor[typeParameterOut]():
		return "Out"
	case reflect.TypeFor[any]():
		return "any"
	case reflect.TypeFor[json.RawMessage](): // It is an alias in some builds of Go.
		return "json.RawMessage"
	}
	if typ.Name() != "" {
		return typ.String()
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return "*" + typeText(typ.Elem())
	case reflect.Slice:
		return "[]" + typeText(typ.Elem())
	case reflect.Map:
		return "map[" + typeText(typ.Key()) + "]" + typeText(typ.Elem())
	case reflect.Func:
		return signatureText(typ)
	default:
		return typ.String()
	}
}

func signatureText(typ reflect.Type) string {
	var parameters, results []string
	for parameter := range typ.Ins() {
		parameters = append(parameters, typeText(parameter))
	}
	if typ.IsVariadic() {
		last := len(parameters) - 1
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	for result := range typ.Outs() {
		results = append(results, typeText(result))
	}
	resultText := strings.Join(results, ", ")
	if len(results) > 1 {
		resultText = "(" + resultText + ")"
	}
	return strings.TrimSpace("func(" + strings.Join(parameters, ", ") + ") " + resultText)
}

// wantAllGoNamesListed checks publicTypes and publicValues against the root package's source.
func wantAllGoNamesListed(t *testing.T) {
	paths, err := filepath.Glob("../*.go")
	must(t, err)
	wantListed := func(name *ast.Ident, listed map[string]reflect.Type) {
		if name.IsExported() && listed[name.Name] == nil {
			t.Errorf("add %s to publicTypes or publicValues", name.Name)
		}
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		must(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.File, *ast.GenDecl:
				return true
			case *ast.FuncDecl:
				if node.Recv == nil {
					wantListed(node.Name, publicValues)
				}
			case *ast.TypeSpec:
				wantListed(node.Name, publicTypes)
			case *ast.ValueSpec:
				for _, name := range node.Names {
					wantListed(name, publicValues)
				}
			}
			return false
		})
	}
}
