package config

import "strings"

// Draft returns the config that would be loaded if c's files held these texts. It is used to check
// an edit before it is written.
func (c *Config) Draft(yamlText, dotenvText string) (*Config, error) {
	return c.draft(c.Folder, projectOfFolder, yamlText, dotenvText)
}

// DraftIn is like [Config.Draft], but applies only the project whose [Project.Folder] is project,
// if there is one. With an empty project, it returns the general servers as they are written.
func (c *Config) DraftIn(project, yamlText, dotenvText string) (*Config, error) {
	if project == "" {
		return c.draft(c.Folder, nil, yamlText, dotenvText)
	}
	return c.draft(project, func(*Config) string { return project }, yamlText, dotenvText)
}

func (c *Config) draft(folder string, choose projectChooser, yamlText, dotenvText string) (*Config, error) {
	managed, err := LoadManaged(c.Home)
	if err != nil {
		return nil, err
	}
	files := source{
		home: c.Home, path: c.Path, found: true, environ: c.environ, managed: managed,
		yaml: strings.ToValidUTF8(yamlText, "\uFFFD"), dotenv: strings.ToValidUTF8(dotenvText, "\uFFFD"),
	}
	return files.resolve(folder, choose)
}

// Expand fills in the variables of a value from the config file.
func (c *Config) Expand(raw string) string {
	text, _ := newLoader(c).newSectionReader("").expand(field{text: raw}, Warning)
	return text
}

// ExpandPath is like [Config.Expand], and also replaces a leading ~.
func (c *Config) ExpandPath(raw string) string {
	return c.environ.expandTilde(strings.TrimSpace(c.Expand(raw)))
}
