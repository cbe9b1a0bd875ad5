package rules

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxDepth limits how deeply an argument with a schema may nest.
const maxDepth = 32

// validatorPrefixes matches what the validator puts before its reasons, which would only distract a model.
var validatorPrefixes = regexp.MustCompile(`validating root: |validating /\S*: `)

// checkSchema returns an error that says why a value does not match a rule's schema.
func checkSchema(rule registry.Rule, value json.RawMessage) error {
	var names []string
	if wire.IsObject(value) || wire.IsArray(value) {
		if wire.Depth(value) > maxDepth {
			return fmt.Errorf("it nests deeper than %d levels", maxDepth)
		}
		names = propertyNames(rule.Schema)
	}
	if err := checkUnambiguous(value, names); err != nil {
		return err
	}
	validator, err := rule.Validator()
	if err != nil {
		return errors.New("that schema can't be used")
	}
	var instance any
	if err := json.Unmarshal(value, &instance); err != nil {
		return errors.New("it can't be decoded")
	}
	if err := validator.Validate(instance); err != nil {
		return fmt.Errorf("it does not (%.300s)", validatorPrefixes.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

// propertyNames returns the names of the properties that a schema mentions, at any depth.
func propertyNames(schema json.RawMessage) (names []string) {
	for keyword := range wire.EachMember(schema) {
		if keyword.Name == "required" {
			names = append(names, wire.Texts(keyword.Value)...)
		}
		for _, subschema := range wire.Subschemas(keyword) {
			if keyword.Name == "properties" {
				names = append(names, subschema.Name)
			}
			names = append(names, propertyNames(subschema.Value)...)
		}
	}
	return names
}

// checkUnambiguous returns an error for a part of a value that a server could decode differently from the
// validator. names are the keys that the schema mentions.
func checkUnambiguous(value json.RawMessage, names []string) error {
	switch wire.TypeOf(value) {
	case "integer", "number":
		if n, err := strconv.ParseFloat(string(value), 64); err != nil || math.Abs(n) >= 1<<53 {
			return fmt.Errorf("the number %.40s is too large to compare exactly", value)
		}
	case "string":
		if !bytes.Equal(wire.ValidUnicode(value), value) {
			return errors.New("it holds text that is not valid Unicode")
		}
	case "array":
		for element := range wire.EachElement(value) {
			if err := checkUnambiguous(element, names); err != nil {
				return err
			}
		}
	case "object":
		seen := map[string]bool{}
		for m := range wire.EachMember(value) {
			if seen[m.Name] {
				return fmt.Errorf("it has the key %.80q twice", m.Name)
			}
			seen[m.Name] = true
			if name := lookalikeOf(m.Name, names); name != "" {
				return fmt.Errorf("its key %.80q could be taken for %q", m.Name, name)
			}
			if err := checkUnambiguous(m.Value, names); err != nil {
				return err
			}
		}
	}
	return nil
}
