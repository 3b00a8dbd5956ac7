//! A library's exported functions and variables, and their types, from `abidw`'s XML.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use roxmltree::{Document, Node};

/// A place in [`Corpus::types`].
pub type Id = usize;

/// No real type is nested deeper. It ends the circles of a damaged file.
pub const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Corpus {
    pub types: Vec<Type>,
    /// By symbol, with its version if it has one.
    pub exports: BTreeMap<(String, String), Id>,
    /// The symbols whose source file was compiled with the debug info for types.
    described: BTreeSet<String>,
    ids: HashMap<String, Id>,
}

#[derive(Default)]
pub struct Type {
    /// With its namespaces. Empty if it has none.
    pub name: String,
    /// The name of the file that defines it.
    pub file: String,
    pub bits: u64,
    pub shape: Shape,
}

#[derive(Default)]
pub enum Shape {
    /// `void`, or what is only declared.
    #[default]
    Unknown,
    Number,
    /// A typedef, or a qualifier such as `const`.
    Alias(Id),
    Pointer(Id),
    Array(Id),
    Enum(Vec<(String, String)>),
    Record(Record),
    /// The result, and then the parameters.
    Function(Vec<Id>),
}

pub struct Record {
    pub is_union: bool,
    /// Base classes too.
    pub members: Vec<Member>,
    /// Each virtual function's symbol, its place in the table, and its type.
    pub virtuals: BTreeMap<String, (String, Id)>,
}

pub struct Member {
    /// Empty for an anonymous structure or union, and for a base class.
    pub name: String,
    pub is_base: bool,
    pub offset: u64,
    pub of: Id,
}

impl Corpus {
    pub fn parse(xml: &str) -> Result<Self> {
        let (document, mut corpus) = (Document::parse(xml)?, Self::default());
        let mut aliases = HashMap::new();
        for node in document.descendants().filter(|node| node.has_tag_name("elf-symbol")) {
            aliases.insert(text(node, "name"), text(node, "alias"));
        }
        let voids = document.descendants().filter(|node| node.has_tag_name("type-decl"));
        let voids = voids.filter(|node| text(*node, "name") == "void");
        let voids: BTreeSet<&str> = voids.map(|node| text(node, "id")).collect();
        for unit in document.descendants().filter(|node| node.has_tag_name("abi-instr")) {
            let (mut symbols, mut has_types) = (Vec::new(), false);
            for node in unit.descendants() {
                if node.has_attribute("id") {
                    corpus.add_type(node);
                } else if let Some(symbol) = node.attribute("elf-symbol-id") {
                    let of = match node.has_tag_name("function-decl") {
                        true => corpus.add_function(node),
                        false => corpus.id(node, "type-id"),
                    };
                    // With -g1 every function takes nothing and returns nothing.
                    let mut parts = node.descendants().filter_map(|it| it.attribute("type-id"));
                    has_types |= parts.any(|id| !voids.contains(id));
                    let others = aliases.get(split_symbol(symbol).0).copied().unwrap_or_default();
                    let all = others.split_terminator(',').chain([symbol]);
                    for (name, version) in all.map(split_symbol) {
                        corpus.exports.insert((name.to_owned(), version.to_owned()), of);
                        symbols.push(name.to_owned());
                    }
                }
            }
            corpus.described.extend(symbols.into_iter().filter(|_| has_types));
        }
        Ok(corpus)
    }

    pub fn has_types(&self) -> bool {
        !self.described.is_empty()
    }

    pub fn describes(&self, symbol: &str) -> bool {
        self.described.contains(symbol)
    }

    /// The type behind its typedefs and qualifiers, and each name on the way there.
    pub fn resolve(&self, mut id: Id) -> (Id, Vec<&str>) {
        let mut names = Vec::new();
        for _ in 0..MAX_DEPTH {
            names.extend(Some(self.types[id].name.as_str()).filter(|name| !name.is_empty()));
            let Shape::Alias(next) = self.types[id].shape else { break };
            id = next;
        }
        (id, names)
    }

    /// About as a programmer would write it.
    pub fn spell(&self, id: Id) -> String {
        self.spell_as(id, true)
    }

    fn spell_as(&self, mut id: Id, with_signature: bool) -> String {
        let mut after = String::new();
        for _ in 0..MAX_DEPTH {
            let Type { name, shape, bits, .. } = &self.types[id];
            match shape {
                _ if !name.is_empty() => return format!("{name}{after}"),
                Shape::Alias(next) => id = *next,
                Shape::Pointer(next) => (id, after) = (*next, format!("*{after}")),
                Shape::Array(next) => {
                    let each = self.types[self.resolve(*next).0].bits;
                    (id, after) =
                        (*next, format!("[{}]{after}", bits.checked_div(each).unwrap_or(0)));
                }
                Shape::Function(parts) if with_signature => {
                    let mut parts = parts.iter().map(|part| self.spell_as(*part, false));
                    let result = parts.next().unwrap_or_default();
                    return format!("{result} ({after})({})", parts.collect::<Vec<_>>().join(", "));
                }
                Shape::Function(_) => return format!("a function{after}"),
                _ => break,
            }
        }
        format!("an unnamed type{after}")
    }

    fn id(&mut self, node: Node, attribute: &str) -> Id {
        *self.ids.entry(text(node, attribute).to_owned()).or_insert_with(|| {
            self.types.push(Type::default());
            self.types.len() - 1
        })
    }

    fn add_type(&mut self, node: Node) {
        let id = self.id(node, "id");
        // A class comes again wherever more of its functions are defined.
        if node.has_attribute("is-declaration-only") && !self.types[id].name.is_empty() {
            return;
        }
        let shape = match node.tag_name().name() {
            _ if node.has_attribute("is-declaration-only") => Shape::Unknown,
            "type-decl" if node.has_attribute("size-in-bits") && text(node, "name") != "void" => {
                Shape::Number
            }
            "typedef-decl" | "qualified-type-def" => Shape::Alias(self.id(node, "type-id")),
            "pointer-type-def" | "reference-type-def" => Shape::Pointer(self.id(node, "type-id")),
            "array-type-def" => Shape::Array(self.id(node, "type-id")),
            "function-type" => self.function(node),
            "class-decl" | "union-decl" => Shape::Record(self.record(node, id)),
            "enum-decl" => {
                let value = |it| (text(it, "name").to_owned(), text(it, "value").to_owned());
                Shape::Enum(children(node, "enumerator").map(value).collect())
            }
            _ => Shape::Unknown,
        };
        let underlying = children(node, "underlying-type").next().map(|it| self.id(it, "type-id"));
        let bits = underlying.map_or(number(node, "size-in-bits"), |of| self.types[of].bits);
        let file = text(node, "filepath").to_owned();
        self.types[id] = Type { name: full_name(node), file, bits, shape };
    }

    fn record(&mut self, node: Node, id: Id) -> Record {
        let mut record = match std::mem::take(&mut self.types[id].shape) {
            Shape::Record(known) => known,
            _ => Record {
                is_union: node.has_tag_name("union-decl"),
                members: Vec::new(),
                virtuals: BTreeMap::new(),
            },
        };
        let mut members = Vec::new();
        for part in node.children().filter(|part| !part.has_attribute("static")) {
            let offset = number(part, "layout-offset-in-bits");
            let Some(declared) = part.first_element_child().or(Some(part).filter(Node::is_element))
            else {
                continue;
            };
            if part.has_tag_name("base-class") || part.has_tag_name("data-member") {
                let (name, is_base) =
                    (text(declared, "name").to_owned(), part.has_tag_name("base-class"));
                members.push(Member { name, is_base, offset, of: self.id(declared, "type-id") });
            } else if let Some(slot) = part.attribute("vtable-offset").filter(|slot| *slot != "-1")
            {
                let symbol = declared.attribute("mangled-name").unwrap_or(text(declared, "name"));
                record
                    .virtuals
                    .insert(symbol.to_owned(), (slot.to_owned(), self.add_function(declared)));
            }
        }
        if members.len() > record.members.len() {
            record.members = members;
        }
        record
    }

    fn function(&mut self, node: Node) -> Shape {
        let parts = children(node, "return").chain(children(node, "parameter"));
        Shape::Function(parts.map(|part| self.id(part, "type-id")).collect())
    }

    fn add_function(&mut self, node: Node) -> Id {
        let shape = self.function(node);
        self.types.push(Type { shape, ..Type::default() });
        self.types.len() - 1
    }
}

/// `name@@version`, in two.
fn split_symbol(symbol: &str) -> (&str, &str) {
    let (name, version) = symbol.split_once('@').unwrap_or((symbol, ""));
    (name, version.trim_start_matches('@'))
}

fn full_name(node: Node) -> String {
    if !node.has_attribute("name") || text(node, "name").starts_with("__anonymous_") {
        return String::new();
    }
    let is_scope = |it: &Node| ["namespace-decl", "class-decl"].contains(&it.tag_name().name());
    let mut names: Vec<_> =
        node.ancestors().skip(1).filter(is_scope).map(|it| text(it, "name")).collect();
    names.reverse();
    names.push(text(node, "name"));
    names.join("::")
}

fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.has_tag_name(name))
}

fn text<'a>(node: Node<'a, '_>, attribute: &str) -> &'a str {
    node.attribute(attribute).unwrap_or_default()
}

fn number(node: Node, attribute: &str) -> u64 {
    text(node, attribute).parse().unwrap_or(0)
}
