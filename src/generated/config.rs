//! Renders the config reference from the config's JSON Schema, whose descriptions are the doc
//! comments of the config's types.

use itertools::Itertools;
use serde_json::Value;

const INTRODUCTION: &str = "\
# Config keys

This page lists every key of `config.toml`. For a first config, run `debwright init`, or start from
the [commented example](../../config.toml). [The config file](config-file.md) explains where
debwright looks for the file, and how to write names, durations, patterns and secrets.
";

/// A table of the config.
struct Table<'a> {
    /// The whole schema, in which references are looked up.
    root: &'a Value,
    /// The table's own schema.
    schema: &'a Value,
    /// The heading, such as `project.build`. It is empty for the top level.
    title: String,
    /// The name as it is written in the config, such as `project.NAME.build`.
    path: String,
    is_array: bool,
}

/// Renders the page. The schema must use references, so that a table and the key that opens it
/// each keep their own description.
pub fn page(root: &Value) -> String {
    let top =
        Table { root, schema: root, title: String::new(), path: String::new(), is_array: false };
    let tables = top.with_descendants();
    let contents = tables.iter().map(|table| format!("- {}", table.link())).join("\n");
    format!("{INTRODUCTION}\n{contents}\n\n{}", tables.iter().map(Table::section).join("\n\n"))
}

impl<'a> Table<'a> {
    fn heading(&self) -> &str {
        if self.title.is_empty() { "Top level" } else { &self.title }
    }

    fn link(&self) -> String {
        let anchor = self.heading().to_lowercase().replace(' ', "-").replace('.', "");
        format!("[{}](#{anchor})", self.heading())
    }

    fn keys(&self) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
        self.schema["properties"].as_object().unwrap().iter()
    }

    /// Follows references, including those of an optional value.
    fn resolve(&self, schema: &'a Value) -> &'a Value {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.resolve(self.root.pointer(reference.trim_start_matches('#')).unwrap());
        }
        match schema.pointer("/allOf/0").or(schema.pointer("/anyOf/0")) {
            Some(inner) => self.resolve(inner),
            None => schema,
        }
    }

    /// Returns the table that a key opens: directly, under a name that the user chooses, or as an
    /// array of tables.
    fn child(&self, key: &str, schema: &'a Value) -> Option<Self> {
        let dotted = |parent: &str| [parent, key].iter().filter(|part| !part.is_empty()).join(".");
        let value = self.resolve(schema);
        let candidates = [
            (value, dotted(&self.path)),
            (self.resolve(&value["additionalProperties"]), dotted(&self.path) + ".NAME"),
            (self.resolve(&value["items"]), dotted(&self.path)),
        ];
        // A table is a struct, which the key refers to. A secret is a struct too, but it is a
        // single value that can also be written as a string.
        let (schema, path) = candidates.into_iter().find(|(inner, _)| {
            !std::ptr::eq(*inner, schema)
                && inner["properties"].is_object()
                && !json_types(inner).contains(&"string")
        })?;
        let is_array = json_types(value).contains(&"array");
        Some(Self { root: self.root, schema, title: dotted(&self.title), path, is_array })
    }

    fn with_descendants(self) -> Vec<Self> {
        let children: Vec<_> =
            self.keys().filter_map(|(key, schema)| self.child(key, schema)).collect();
        [self].into_iter().chain(children.into_iter().flat_map(Self::with_descendants)).collect()
    }

    fn section(&self) -> String {
        let mut paragraphs = vec![format!("## {}", self.heading())];
        if self.is_array {
            paragraphs.push(format!("`[[{}]]`", self.path));
        } else if !self.path.is_empty() {
            paragraphs.push(format!("`[{}]`", self.path));
        }
        let description = self.schema["description"].as_str();
        let description = description.unwrap_or_else(|| panic!("`{}` needs docs", self.path));
        paragraphs.push(description.to_owned());
        paragraphs.extend(self.keys().map(|(key, schema)| self.entry(key, schema)));
        paragraphs.join("\n\n")
    }

    /// Renders one key. Fails unless its doc comment ends with its default or with `Required.`.
    fn entry(&self, key: &str, schema: &'a Value) -> String {
        let text = schema["description"].as_str().unwrap_or_default();
        let last = text.rsplit("\n\n").next().unwrap_or_default();
        assert!(
            last.starts_with("Default: ") || last == "Required.",
            "the doc comment of `{}.{key}` must end with a paragraph `Default: ...` or `Required.`",
            self.path
        );
        let kind = match self.child(key, schema) {
            Some(table) => format!("see {}", table.link()),
            None => self.type_name(schema),
        };
        let indented = text.lines().map(|line| format!("  {line}").trim_end().to_owned());
        format!("- **`{key}`** ({kind})\n\n{}", indented.format("\n"))
    }

    fn type_name(&self, schema: &'a Value) -> String {
        let schema = self.resolve(schema);
        if schema["properties"]["credential"].is_object() {
            return "secret".to_owned();
        }
        let name = |json_type| match json_type {
            "null" => None,
            "object" => Some("table".to_owned()),
            "array" => Some(format!("array of {}s", self.type_name(&schema["items"]))),
            other => Some(other.to_owned()),
        };
        json_types(schema).into_iter().filter_map(name).join(" or ")
    }
}

fn json_types(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        name => name.as_str().into_iter().collect(),
    }
}
