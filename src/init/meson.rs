//! Reads a Meson project by following its build files, as far as the text allows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use debwright_git::LocalClone;
use regex::Regex;

use super::facts::{Branches, BuildFacts, Compiler, DOCUMENTATION_OPTION, Truth, regex};
use super::limits;

pub fn read(clone: &LocalClone, dir: &Path) -> Result<BuildFacts> {
    let mut options = boolean_options(clone, dir);
    let mut facts = BuildFacts::default();
    let documentation = regex(DOCUMENTATION_OPTION);
    for (name, is_on) in options.iter_mut().filter(|(name, _)| documentation.is_match(name)) {
        if *is_on {
            facts.args.push(format!("-D{name}=false"));
            *is_on = false;
        }
    }

    let mut reader = Reader { clone, options, seen: BTreeSet::new(), depth: 0, facts };
    reader.read_directory(dir)?;
    let mut facts = reader.facts;
    facts.tools.extend(["meson", "ninja-build"]);
    let prefers_static = regex(r"default_library'?\s*[=:]\s*'?static");
    if prefers_static.is_match(&clone.text(&dir.join("meson.build"))) {
        facts.args.push("-Ddefault_library=shared".to_owned());
    }
    Ok(facts)
}

/// Returns the project's boolean options with their default values. A feature that is enabled by
/// default counts as true.
fn boolean_options(clone: &LocalClone, dir: &Path) -> BTreeMap<String, bool> {
    let text =
        ["meson.options", "meson_options.txt"].map(|file| clone.text(&dir.join(file))).concat();
    let option_start = regex(r"(?m)^\s*option\s*\(");
    let enabled = regex(r"value\s*:\s*'enabled'");
    let default_off = regex(r"value\s*:\s*'?false");
    option_start
        .split(&text)
        .filter(|declaration| declaration.contains("'boolean'") || enabled.is_match(declaration))
        .filter_map(|declaration| {
            let name = declaration.split('\'').nth(1)?.to_owned();
            Some((name, !default_off.is_match(declaration)))
        })
        .collect()
}

/// The state of a pass over the project's files.
struct Reader<'a> {
    clone: &'a LocalClone,
    options: BTreeMap<String, bool>,
    seen: BTreeSet<PathBuf>,
    /// How many `subdir` calls have led to the current file.
    depth: usize,
    facts: BuildFacts,
}

impl Reader<'_> {
    /// Reads the `meson.build` in a directory, unless it has been read before.
    fn read_directory(&mut self, dir: &Path) -> Result<()> {
        // The pattern consumes comments and strings, so that their contents are not taken for code.
        static PART: LazyLock<Regex> = LazyLock::new(|| {
            let branch = r"^[ \t]*(?<keyword>if|elif|else|endif)\b(?<condition>[^#\n]*)";
            let names = "project|add_languages|subdir|subdir_done|test|\
                         dependency|find_library|find_program";
            let call = format!(r"\b(?<call>{names})\s*\((?<args>[^)]*)");
            regex(&format!(r"(?m)#.*|'{{3}}(?s:.*?)'{{3}}|'(?:\\.|[^'\\\n])*'|{branch}|{call}"))
        });
        if !self.seen.insert(dir.to_owned()) {
            return Ok(());
        }
        let file = &dir.join("meson.build");
        limits::check_depth(file, self.depth, "directories")?;
        let text = limits::read(self.clone, file)?;
        let mut branches = Branches::default();
        for part in PART.captures_iter(&text) {
            let group = |name| part.name(name).map_or("", |group| group.as_str().trim());
            match (group("keyword"), group("call"), branches.live()) {
                ("if", ..) => branches.open(self.evaluate(group("condition")), file)?,
                ("elif", ..) => branches.next(self.evaluate(group("condition"))),
                ("else", ..) => branches.next(Truth::Yes),
                ("endif", ..) => branches.close(),
                (_, "subdir_done", Truth::Yes | Truth::Maybe) => break,
                (_, call, Truth::Yes) => self.read_call(call, group("args"), dir)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Handles a function call that Meson is certain to execute.
    fn read_call(&mut self, call: &str, args: &str, dir: &Path) -> Result<()> {
        static REQUIRED: LazyLock<Regex> =
            LazyLock::new(|| regex(r"required\s*:\s*(get_option\('[\w-]+'|\w+)"));
        let first_arg =
            args.strip_prefix('\'').and_then(|rest| rest.split('\'').next()).unwrap_or_default();
        let is_optional = || {
            args.contains("fallback")
                || REQUIRED.captures(args).is_some_and(|found| !self.is_required(&found[1]))
        };
        match call {
            "project" | "add_languages" if !is_optional() => {
                let quoted = args.split('\'').skip(1).step_by(2);
                let languages = quoted.skip(usize::from(call == "project"));
                self.facts.compilers.extend(languages.filter_map(Compiler::for_name));
            }
            "dependency" if first_arg == "cuda" && !is_optional() => {
                self.facts.require(first_arg);
                let modules = args.split('\'').skip(3).step_by(2);
                self.facts.links.extend(modules.map(str::to_owned));
            }
            "test" => self.facts.has_tests = true,
            "subdir" => {
                self.depth += 1;
                self.read_directory(&dir.join(first_arg))?;
                self.depth -= 1;
            }
            "dependency" if first_arg != "threads" && !is_optional() => {
                self.facts.require_modules(first_arg);
            }
            "find_library" | "find_program"
                if !is_optional() && !self.clone.has(&dir.join(first_arg)) =>
            {
                self.facts.require(first_arg);
                self.facts.links.insert(first_arg.to_owned());
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the value of a `required` argument is certain to be true.
    fn is_required(&self, value: &str) -> bool {
        value == "true" || self.evaluate(&format!("{value})")) == Truth::Yes
    }

    /// Evaluates a condition. The result is `Maybe` unless it tests a single boolean option.
    fn evaluate(&self, condition: &str) -> Truth {
        if let Some(rest) = condition.strip_prefix("not ").filter(|rest| !rest.contains(' ')) {
            return self.evaluate(rest).negated();
        }
        let name = condition.strip_prefix("get_option('").and_then(|rest| rest.strip_suffix("')"));
        name.and_then(|name| self.options.get(name)).map_or(Truth::Maybe, |is_on| (*is_on).into())
    }
}
