//! Reads and writes dpkg's `symbols` and `shlibs` files.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use debwright_model::Exports;
use debwright_model::version::Version;
use debwright_payload::elf::Symbol;
use debwright_payload::libraries::{Library, split_soname};
use itertools::Itertools;

use crate::baseline::Baseline;
use crate::draft::{Draft, Role};
use crate::read::Deb;

/// The section of a symbols file that describes one library.
pub(crate) struct Listing<'a> {
    /// The dependency templates, which contain `#MINVER#`. The first is the default, and the others
    /// apply to individual symbols.
    pub templates: Vec<&'a str>,
    /// Maps `name@version` to the first version that had the symbol and the index of its template.
    pub symbols: HashMap<&'a str, (&'a str, usize)>,
}

impl<'a> Listing<'a> {
    /// Parses the section for `soname` in the text of a symbols file.
    pub(crate) fn find(file: &'a str, soname: &str) -> Option<Self> {
        let mut lines = file.lines();
        let first = lines.find_map(|line| line.strip_prefix(soname)?.strip_prefix(' '))?;
        let mut listing = Self { templates: vec![first.trim()], symbols: HashMap::new() };
        for line in
            lines.take_while(|line| line.is_empty() || line.starts_with([' ', '|', '*', '#']))
        {
            if let Some(template) = line.strip_prefix('|') {
                listing.templates.push(template.trim());
            } else if line.starts_with(' ') {
                let mut words = line.split_ascii_whitespace();
                if let (Some(name), Some(version)) = (words.next(), words.next()) {
                    let template = words.next().and_then(|number| number.parse().ok());
                    listing.symbols.insert(name, (version, template.unwrap_or(0)));
                }
            }
        }
        Some(listing)
    }

    /// Returns the first version of the library itself. Even a program that uses none of the
    /// library's symbols requires this version.
    pub(crate) fn oldest(&self) -> Option<Version> {
        let with_default_template = self.symbols.values().filter(|(_, template)| *template == 0);
        let versions: HashSet<&str> = with_default_template.map(|(version, _)| *version).collect();
        let versions: BTreeSet<&str> = versions.into_iter().collect();
        versions.into_iter().filter_map(|version| version.parse().ok()).min()
    }
}

/// Returns the symbols that the package's symbols file lists.
pub(crate) fn exports(deb: &Deb) -> Exports {
    let file = String::from_utf8_lossy(deb.control_file("symbols").unwrap_or_default());
    let headings = file.lines().filter(|line| !line.starts_with([' ', '|', '*', '#']));
    let library = |heading: &str| {
        let soname = heading.split(' ').next()?;
        let symbols = Listing::find(&file, soname)?.symbols.into_keys().map(str::to_owned);
        Some((soname.to_owned(), symbols.collect()))
    };
    headings.filter_map(library).collect()
}

/// Returns the name, the version and the dependency of each library in a shlibs file.
pub(crate) fn shlibs_entries(file: &str) -> impl Iterator<Item = (&str, &str, String)> {
    file.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut words = line.strip_prefix("deb:").unwrap_or(line).split_whitespace();
        let name = words.next().filter(|name| !name.ends_with(':'))?;
        Some((name, words.next()?, words.join(" ")))
    })
}

/// Returns the dependency that a shlibs file gives for a library.
pub(crate) fn find_in_shlibs(file: &str, soname: &str) -> Option<String> {
    let wanted = split_soname(soname)?;
    shlibs_entries(file)
        .find(|(name, version, _)| (*name, *version) == wanted)
        .map(|(_, _, dependency)| dependency)
}

/// Returns the text of the draft's shlibs file.
pub(crate) fn shlibs_file(draft: &Draft) -> String {
    let since = draft.version.without_revision();
    let versioned = draft.libraries.iter().filter_map(|library| split_soname(&library.soname));
    let lines =
        versioned.map(|(name, number)| format!("{name} {number} {} (>= {since})\n", draft.name));
    lines.sorted().dedup().collect()
}

/// Returns the text of the draft's symbols file. Symbols from the baseline keep their versions.
pub(crate) fn symbols_file(
    draft: &Draft,
    baseline: &Baseline,
    exports: impl Fn(&Library) -> Result<Vec<Symbol>>,
) -> Result<String> {
    let current = draft.version.without_revision();
    let sonames: BTreeSet<&str> = draft.libraries.iter().map(|library| &*library.soname).collect();
    let has_new_types =
        baseline.abi_break(&draft.name).since.is_some_and(|since| since.to_string() == current);
    let mut text = String::new();
    for soname in sonames {
        text += &format!("{soname} {} #MINVER#\n", draft.name);
        if let Some(development) = &draft.development {
            text += &format!("* Build-Depends-Package: {development}\n");
        }

        let earlier = baseline.symbols.iter().find_map(|file| Listing::find(file, soname));
        let earlier = match earlier {
            // After the types have changed, every symbol counts as new.
            Some(listing) if !has_new_types => listing.symbols,
            _ => HashMap::new(),
        };
        // A baseline from elsewhere may name versions above this release's, which the new package
        // would not satisfy.
        let mut usable: HashMap<&str, bool> = HashMap::new();
        let is_usable =
            |since: &str| since.parse().is_ok_and(|since: Version| since <= draft.version);

        let files = draft.libraries.iter().filter(|library| library.soname == soname);
        let exports: Vec<_> = files.map(&exports).collect::<Result<_>>()?;
        let keys: BTreeSet<String> = exports
            .into_iter()
            .flatten()
            .map(|symbol| symbol.key())
            // The format cannot quote such characters.
            .filter(|key| !key.contains(|c: char| c.is_whitespace() || c.is_control()))
            .collect();
        for key in keys {
            let since = earlier.get(&*key).map(|(since, _)| *since);
            let since =
                since.filter(|since| *usable.entry(since).or_insert_with(|| is_usable(since)));
            text += &format!(" {key} {}\n", since.unwrap_or(&current));
        }
    }
    Ok(text)
}

impl Baseline {
    /// Panics unless the symbols file that is generated with `earlier` as the baseline is valid,
    /// whatever `earlier` contains. The fuzzer calls this.
    pub fn assert_symbols_carry_over(earlier: &str) {
        const SONAME: &str = "libx.so.1";

        let shlibs = find_in_shlibs(earlier, SONAME);
        assert!(
            shlibs.is_none_or(|found| !found.contains(['\n', '\r'])),
            "the dependency stays on one line"
        );
        let Some(old) = Listing::find(earlier, SONAME) else { return };
        assert!(
            !old.templates.is_empty()
                && old.templates.iter().all(|template| !template.contains('\n'))
        );
        let with_default_template = old.symbols.values().filter(|(_, template)| *template == 0);
        let versions: Vec<Version> =
            with_default_template.filter_map(|(since, _)| since.parse().ok()).collect();
        let oldest = old.oldest();
        assert_eq!(oldest.is_none(), versions.is_empty());
        assert!(versions.into_iter().all(|version| oldest <= Some(version)), "no symbol is older");

        let names = old.symbols.keys().filter_map(|key| key.rsplit_once('@'));
        let symbol = |(name, version)| Symbol::function(name, Some(version));
        let exports: Vec<_> = names.chain([("added", "Base")]).map(symbol).collect();
        let mut draft = Draft::new("libx1".to_owned(), Role::Runtime, "5.0+7-1".parse().unwrap());
        draft.libraries.push(Library { soname: SONAME.to_owned(), path: SONAME.into() });
        let generate_from = |file: &str| {
            let baseline = Self { symbols: vec![file.to_owned()], ..Self::default() };
            symbols_file(&draft, &baseline, |_| Ok(exports.clone())).unwrap()
        };
        let text = generate_from(earlier);
        assert_eq!(generate_from(&text), text, "the next release changes nothing");
        let new = Listing::find(&text, SONAME).unwrap();
        assert_eq!(new.templates, ["libx1 #MINVER#"]);
        assert_eq!(new.symbols.len(), text.lines().count() - 1, "each line is one symbol");
        assert!(new.symbols.contains_key("added@Base"));
        for (key, (since, _)) in new.symbols {
            let is_satisfied =
                |since: &str| since.parse().is_ok_and(|since: Version| since <= draft.version);
            assert!(is_satisfied(since), "the package satisfies its own symbols file");
            let before =
                old.symbols.get(key).map(|(since, _)| *since).filter(|since| is_satisfied(since));
            assert_eq!(since, before.unwrap_or("5.0+7"), "a symbol keeps its first version");
        }
    }
}
