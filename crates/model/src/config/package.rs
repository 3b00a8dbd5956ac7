//! The `package` table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use debwright_base::repo_path::RepoPath;
use debwright_base::{checked_string, choice};
use serde::Deserialize;

use super::series::{Series, has_placeholder, sample};
use super::values::{Globs, Person, yes};
use crate::version::{self, Operator};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Package {
    pub maintainer: Person,
    pub description: Description,
    pub license_file: Option<RepoPath>,
    pub homepage: Option<Homepage>,
    pub epoch: Option<u32>,
    #[serde(default)]
    pub prefix: Prefix,
    #[serde(default)]
    pub side_by_side: bool,
    /// Whether the packages take the place of the distribution's packages of the same library.
    #[serde(default)]
    pub supersede: bool,
    /// With `side_by_side`, once the version is known.
    #[serde(skip)]
    pub series: Option<Series>,
    #[serde(default)]
    pub compression: Compression,
    #[serde(default = "yes")]
    pub split: bool,
    pub name: Option<PackageName>,
    strip: Option<bool>,
    #[serde(default = "yes")]
    pub auto_depends: bool,
    /// Libraries that the client's own driver or toolkit provides, so no package is depended on.
    #[serde(default)]
    pub external: BTreeSet<Soname>,
    /// Whether libraries that need an executable stack may be packaged.
    #[serde(default)]
    pub allow_executable_stack: bool,
    #[serde(default)]
    pub exclude: Globs,
    #[serde(default)]
    pub modes: Modes,
    #[serde(default)]
    pub packages: BTreeMap<PackageName, Settings>,
    // The main package's share of `Settings`. Unknown keys go unseen in a flattened table.
    section: Option<Section>,
    #[serde(default)]
    depends: Vec<Relation>,
    #[serde(default)]
    recommends: Vec<Relation>,
    #[serde(default)]
    provides: Vec<Relation>,
    #[serde(default)]
    replaces: Vec<Relation>,
    #[serde(default)]
    breaks: Vec<Relation>,
    #[serde(default)]
    conflicts: Vec<Relation>,
    #[serde(default)]
    scripts: BTreeMap<Script, RepoPath>,
}

/// What can be said of one package.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub name: Option<PackageName>,
    pub files: Globs,
    /// A package with no files, only relations.
    pub meta: bool,
    pub description: Option<Description>,
    pub homepage: Option<Homepage>,
    pub epoch: Option<u32>,
    pub section: Option<Section>,
    pub depends: Vec<Relation>,
    pub recommends: Vec<Relation>,
    pub provides: Vec<Relation>,
    pub replaces: Vec<Relation>,
    pub breaks: Vec<Relation>,
    pub conflicts: Vec<Relation>,
    pub scripts: BTreeMap<Script, RepoPath>,
}

impl Package {
    /// Without a split the tree stays as it is, and in one package, unless the config asks.
    pub fn strips(&self) -> bool {
        self.strip.unwrap_or(self.split)
    }

    pub fn is_external(&self, soname: &str) -> bool {
        self.external.iter().any(|external| external.as_str() == soname)
    }

    /// The settings of the package with this default name. The main one gets the table's own too.
    pub fn settings(&self, name: &str, is_main: bool) -> Settings {
        let found = self.packages.iter().find(|(key, _)| key.as_str() == name);
        let mut settings = found.map(|(_, settings)| settings.clone()).unwrap_or_default();
        if is_main {
            settings.section = settings.section.or_else(|| self.section.clone());
            settings.depends.extend_from_slice(&self.depends);
            settings.recommends.extend_from_slice(&self.recommends);
            settings.provides.extend_from_slice(&self.provides);
            settings.replaces.extend_from_slice(&self.replaces);
            settings.breaks.extend_from_slice(&self.breaks);
            settings.conflicts.extend_from_slice(&self.conflicts);
            settings.scripts = self.scripts.clone().into_iter().chain(settings.scripts).collect();
        }
        settings
    }

    /// Every maintainer script that the table names.
    pub fn all_scripts(&self) -> impl Iterator<Item = (&Script, &RepoPath)> {
        self.scripts.iter().chain(self.packages.values().flat_map(|settings| &settings.scripts))
    }

    /// What is wrong between the table's keys, each with the key to point at.
    pub(super) fn problems(&self) -> Vec<(&'static str, String)> {
        let mut found = Vec::new();
        if self.split && self.name.is_some() {
            let advice = "`name` goes with `split = false`; to rename one package of a split, write `packages.OLD.name = \"NEW\"`";
            found.push(("name", advice.to_owned()));
        }
        if !self.split && self.packages.values().any(|it| !it.meta) {
            let advice = "with `split = false` there is one package; put its keys straight into the `package` table";
            found.push(("packages", advice.to_owned()));
        }
        if self.side_by_side && !has_placeholder(&self.prefix.to_string_lossy()) {
            let advice = "each series needs a prefix of its own; write one such as \"/opt/example-{major}.{minor}\"";
            found.push(("side_by_side", advice.to_owned()));
        }
        let mut names = Vec::new();
        for (key, settings) in &self.packages {
            let name = settings.name.as_ref().unwrap_or(key);
            if names.contains(&name) {
                found.push(("packages", format!("two packages are named {name}")));
            }
            names.push(name);
            if settings.meta && settings.files.each().next().is_some() {
                found
                    .push(("packages", format!("{key} has `meta = true`, so it takes no `files`")));
            }
            if settings.meta && settings.depends.is_empty() && settings.recommends.is_empty() {
                found.push(("packages", format!("{key} has `meta = true`, so it needs `depends`")));
            }
        }
        let main = self.settings("", true);
        let tables = self.packages.values().map(|settings| ("packages", settings));
        for (key, settings) in tables.chain([("", &main)]) {
            let mut refuse = |field: &'static str, relation: &Relation, why: &str| {
                let key = if key.is_empty() { field } else { key };
                found.push((key, format!("`{field}` {why}: \"{relation}\"")));
            };
            for (field, relations) in [
                ("provides", &settings.provides),
                ("replaces", &settings.replaces),
                ("breaks", &settings.breaks),
                ("conflicts", &settings.conflicts),
            ] {
                for relation in relations {
                    if relation.as_str().contains('|') {
                        refuse(field, relation, "takes no alternatives");
                    } else if field == "provides" && relation.as_str().contains(['<', '>']) {
                        refuse(field, relation, "takes only exact versions");
                    }
                }
            }
        }
        found
    }
}

choice!(Script { Preinst = "preinst", Postinst = "postinst", Prerm = "prerm", Postrm = "postrm" });

checked_string!(PackageName, |text| {
    let valid = (2..=128).contains(&text.len())
        && sample(text).starts_with(|c: char| c.is_ascii_alphanumeric())
        && sample(text).chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '+' | '-' | '.'));
    valid.then_some(()).ok_or_else(|| {
        format!("{text:?} is no Debian package name: use two or more small letters, digits and + - . , starting with a letter or digit")
    })
});

checked_string!(
    /// A summary line, then any number of further lines.
    Description,
    |text| match text {
        "" => Err("the description is empty: write a summary line, then more lines if you like".into()),
        _ if text.contains(|c: char| c.is_control() && !"\t\r\n".contains(c)) => {
            Err("the description holds a control character".into())
        }
        _ => Ok(()),
    }
);

checked_string!(Soname, |text| {
    let is_valid = text.contains(".so")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c));
    is_valid
        .then_some(())
        .ok_or_else(|| format!("{text:?} is not a SONAME, such as \"libcuda.so.1\""))
});

checked_string!(Homepage, |text| {
    let valid = url::Url::parse(text).is_ok_and(|url| url.has_host())
        && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    valid
        .then_some(())
        .ok_or_else(|| format!("{text:?} is no URL, such as \"https://example.com\""))
});

checked_string!(Section, |text| {
    let valid =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-/".contains(c));
    valid.then_some(()).ok_or_else(|| format!("{text:?} is no section, such as \"libs\""))
});

checked_string!(
    /// One item of a field such as Depends. `{version}` stands for the package's version.
    Relation,
    |text| if !text.contains(char::is_control) && text.split('|').all(is_alternative) { Ok(()) } else { Err(format!(
        "{text:?} is no package relation: write one in each string, such as \"libfoo1\", \"libfoo1 (>= 1.2)\" or \"a | b\", with << <= = >= or >>"
    )) }
);

fn is_alternative(text: &str) -> bool {
    let text = sample(text);
    version::Relation::parse(&text.replace("{version}", "1")).is_some_and(|relation| {
        text.trim_start().starts_with(&relation.package)
            && relation.package.splitn(2, ':').all(|part| part.parse::<PackageName>().is_ok())
            && !matches!(relation.operator(), Some(Operator::OldAtLeast | Operator::OldAtMost))
    })
}

/// Where the build installs: an absolute path that is safe in `ld.so.conf` and as a shell word.
#[derive(Debug, Clone, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Prefix(PathBuf);

impl Default for Prefix {
    fn default() -> Self {
        Self("/usr".into())
    }
}

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path: PathBuf = Path::new(text.trim()).components().collect();
        let valid = path.is_absolute()
            && path.file_name().is_some()
            && path.components().all(|part| part != Component::ParentDir)
            && sample(text.trim())
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "/._+~-".contains(c));
        valid.then_some(Self(path)).ok_or_else(|| {
            format!("{text:?} is no prefix: write an absolute path such as \"/usr\" or \"/opt/example\", of letters, digits, . _ + ~ - and {{major}}, {{minor}} or {{patch}}")
        })
    }
}

impl Deref for Prefix {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

/// A format and its level.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub enum Compression {
    Xz(u32),
    Zstd(u32),
    Gzip(u32),
}

impl Default for Compression {
    fn default() -> Self {
        Self::Xz(6)
    }
}

impl TryFrom<String> for Compression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let (format, level) = lower.split_once(':').map_or((&*lower, None), |(a, b)| (a, Some(b)));
        let (make, usual, levels): (fn(u32) -> Self, _, _) = match format {
            "xz" => (Self::Xz, 6, 0..=9),
            "zstd" => (Self::Zstd, 3, 1..=19),
            "gzip" => (Self::Gzip, 9, 1..=9),
            _ => return Err(format!("{text:?} is not one of: xz, zstd, gzip")),
        };
        let level = level.map_or(Some(usual), |level| level.trim().parse().ok());
        level.filter(|level| levels.contains(level)).map(make).ok_or_else(|| {
            format!("{text:?}: the levels of {format} are {} to {}", levels.start(), levels.end())
        })
    }
}

/// File modes by path pattern, the longest pattern first.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Modes(pub Vec<(Globs, u32)>);

impl TryFrom<BTreeMap<String, String>> for Modes {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let mut written: Vec<_> = table.into_iter().collect();
        written.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.len()));
        let parse = |(pattern, mode): (String, String)| {
            let bits = u32::from_str_radix(mode.trim(), 8).ok().filter(|bits| *bits <= 0o7777);
            let bits =
                bits.ok_or_else(|| format!("{mode:?} is no octal mode, such as \"0750\""))?;
            Ok((Globs::try_from(vec![pattern])?, bits))
        };
        written.into_iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}
