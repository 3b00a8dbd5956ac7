//! Follows a Meson project's files, as far as their text shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use debwright_git::LocalClone;
use regex::Regex;

use super::reading::{Branches, Compiler, DOCUMENTS, Reading, Truth, capture, regex};

pub fn read(clone: &LocalClone, dir: &Path) -> Reading {
    let (mut options, mut reading) = (boolean_options(clone, dir), Reading::default());
    for (name, is_on) in options.iter_mut().filter(|(name, _)| regex(DOCUMENTS).is_match(name)) {
        reading.args.extend(is_on.then(|| format!("-D{name}=false")));
        *is_on = false;
    }
    let mut reader = Reader { clone, options, seen: BTreeSet::new(), reading };
    reader.directory(dir);
    let mut reading = reader.reading;
    reading.tools.extend(["meson", "ninja-build"]);
    let prefers_static = regex(r"default_library'?\s*[=:]\s*'?static");
    if prefers_static.is_match(&clone.text(&dir.join("meson.build"))) {
        reading.args.push("-Ddefault_library=shared".to_owned());
    }
    reading
}

/// With their defaults.
fn boolean_options(clone: &LocalClone, dir: &Path) -> BTreeMap<String, bool> {
    let text =
        ["meson.options", "meson_options.txt"].map(|file| clone.text(&dir.join(file))).concat();
    let (start, is_off) = (regex(r"(?m)^\s*option\s*\("), regex(r"value\s*:\s*'?false"));
    let declarations = start.split(&text).filter(|it| it.contains("'boolean'"));
    declarations
        .filter_map(|it| Some((capture(r"'([\w-]+)'", it)?, !is_off.is_match(it))))
        .collect()
}

struct Reader<'a> {
    clone: &'a LocalClone,
    options: BTreeMap<String, bool>,
    seen: BTreeSet<PathBuf>,
    reading: Reading,
}

impl Reader<'_> {
    fn directory(&mut self, dir: &Path) {
        // Comments and strings are matched so that nothing in them is.
        static PART: LazyLock<Regex> = LazyLock::new(|| {
            let branch = r"^[ \t]*(?<keyword>if|elif|else|endif)\b(?<condition>[^#\n]*)";
            let names = "project|add_languages|subdir|subdir_done|test|dependency|find_library|find_program";
            let call = format!(r"\b(?<call>{names})\s*\((?<args>[^)]*)");
            regex(&format!(r"(?m)#.*|'{{3}}(?s:.*?)'{{3}}|'(?:\\.|[^'\\\n])*'|{branch}|{call}"))
        });
        if !self.seen.insert(dir.to_owned()) {
            return;
        }
        let (text, mut branches) = (self.clone.text(&dir.join("meson.build")), Branches::default());
        for part in PART.captures_iter(&text) {
            let group = |name| part.name(name).map_or("", |it| it.as_str().trim());
            match (group("keyword"), group("call"), branches.live()) {
                ("if", ..) => branches.open(self.holds(group("condition"))),
                ("elif", ..) => branches.next(self.holds(group("condition"))),
                ("else", ..) => branches.next(Truth::Yes),
                ("endif", ..) => branches.close(),
                (_, "subdir_done", Truth::Yes | Truth::Maybe) => return,
                (_, call, Truth::Yes) => self.call(call, group("args"), dir),
                _ => {}
            }
        }
    }

    fn call(&mut self, call: &str, args: &str, dir: &Path) {
        let first =
            args.strip_prefix('\'').and_then(|rest| rest.split('\'').next()).unwrap_or_default();
        let is_optional = || {
            args.contains("fallback")
                || capture(r"required\s*:\s*(\w+)", args).is_some_and(|it| it != "true")
        };
        match call {
            "project" | "add_languages" if !is_optional() => {
                let quoted = args.split('\'').skip(1).step_by(2);
                let languages = quoted.skip(usize::from(call == "project"));
                self.reading.compilers.extend(languages.filter_map(Compiler::for_name));
            }
            "dependency" if first == "cuda" && !is_optional() => {
                self.reading.require(first);
                let modules = args.split('\'').skip(3).step_by(2);
                self.reading.links.extend(modules.map(str::to_owned));
            }
            "test" => self.reading.has_tests = true,
            "subdir" => self.directory(&dir.join(first)),
            "dependency" if first != "threads" && !is_optional() => {
                self.reading.require_modules(first);
            }
            "find_library" | "find_program"
                if !is_optional() && !self.clone.has(&dir.join(first)) =>
            {
                self.reading.require(first);
                self.reading.links.insert(first.to_owned());
            }
            _ => {}
        }
    }

    /// Decides only a condition that is one boolean option.
    fn holds(&self, condition: &str) -> Truth {
        if let Some(rest) = condition.strip_prefix("not ").filter(|it| !it.contains(' ')) {
            return self.holds(rest).negated();
        }
        let name = capture(r"^get_option\('([\w-]+)'\)$", condition);
        name.and_then(|name| self.options.get(&name)).map_or(Truth::Maybe, |is_on| (*is_on).into())
    }
}
