//! The `package` table.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use debwright_base::repo_path::RepoPath;
use debwright_base::{checked_string, choice};
use serde::Deserialize;

use super::series::{Series, has_placeholder, sample};
use super::values::{Globs, Person, default_true};
use crate::capabilities::Capabilities;
use crate::version::{self, Operator};

choice!(
    /// What makes the packages.
    #[derive(Default)]
    Packager {
        #[default]
        Debwright = "debwright",
        Debian = "debian",
        CPack = "cpack",
    }
);

/// How the installed files become Debian packages. No `debian/` directory is needed, but `from`
/// can select the project's own packaging.
///
/// By default, the files are split into a package for each library, and packages such as `-dev`,
/// `-bin` and `-dbgsym`. `section`, `scripts` and the relations in this table apply to the main
/// package. That is the only package, or else that of the library named like the project, or else
/// that of the library with the shortest name.
///
/// `{major}`, `{minor}` and `{patch}` stand for the parts of the base version anywhere in this
/// table, except in a `description`. Path patterns match installed paths. For `debwright pack`, a
/// path in the source starts at the config file's directory.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Package {
    /// What makes the packages: `"debwright"` splits the installed files, `"debian"` runs
    /// `dpkg-buildpackage` with the project's `debian/` directory, and `"cpack"` runs CPack.
    ///
    /// With the project's own packaging, debwright still sets the version and writes the changelog
    /// entry. The keys that choose the packages' names, files, relations and scripts are refused.
    ///
    /// Default: `"debwright"`.
    #[serde(default)]
    pub from: Packager,

    /// The packages' maintainer, as `"Name <address>"`.
    ///
    /// Required.
    pub maintainer: Person,
    /// The packages' description: a summary line, and optionally more lines. A line that starts
    /// with a space is not wrapped.
    ///
    /// ```toml
    /// description = """Interface to the example GPU
    /// It talks to the kernel driver."""
    /// ```
    ///
    /// Default: none. It is required unless `from` selects the project's own packaging.
    pub description: Option<Description>,
    /// The path in the source of the licence, which goes into the copyright file. It is an error if
    /// the named file is missing. If the key is not set and no licence is found, debwright warns.
    ///
    /// Default: `LICENSE`, `COPYING` or a similar file, at the top of the source or else among the
    /// installed documents.
    pub license_file: Option<RepoPath>,
    /// The URL for the `Homepage` field.
    ///
    /// Default: none.
    pub homepage: Option<Homepage>,
    /// The epoch, a number that precedes the version, as in `1:6.2.0+3582-1`. Set it to sort above
    /// a higher version, such as the distribution's. It can never be lowered, and cannot be set in
    /// an `on` table.
    ///
    /// Default: none.
    pub epoch: Option<u32>,
    /// The absolute path that the build installs to, such as `"/opt/gpu-{major}.{minor}"`. It may
    /// contain letters, digits, `.`, `_`, `+`, `~`, `-`, and the placeholders `{major}`, `{minor}`
    /// and `{patch}`. A library in a directory that the dynamic linker does not search gets a file
    /// in `/etc/ld.so.conf.d`.
    ///
    /// Default: `"/usr"`.
    #[serde(default)]
    pub prefix: Prefix,
    /// Whether each prefix gets packages with their own names, such as `libgpu1-6.2`, so that
    /// several series can be installed together. The plain name, such as `libgpu1`, follows the
    /// newest series. `prefix` must contain a placeholder.
    ///
    /// Default: `false`.
    #[serde(default)]
    pub side_by_side: bool,
    /// Whether the packages replace the distribution's packages of the same library, through
    /// Conflicts, Replaces and a versioned Provides. Without it, sharing a file with such a package
    /// of another name stops the release.
    ///
    /// Default: `false`.
    #[serde(default)]
    pub supersede: bool,
    /// The release's series. It is set only with `side_by_side`, once the version is known.
    #[serde(skip)]
    pub series: Option<Series>,
    /// The packages' compression, optionally with a level, as in `"zstd:9"`:
    ///
    /// - `"xz"`: levels 0 to 9, normally 6. A `-dbgsym` package over 1 MiB gets gzip instead,
    ///   because its files are already compressed.
    /// - `"zstd"`: levels 1 to 19, normally 3. Debian 11 cannot read it.
    /// - `"gzip"`: levels 1 to 9, normally 9.
    ///
    /// Default: `"xz"`.
    #[serde(default)]
    pub compression: Compression,
    /// Whether to split the files into library, development and other packages. `false` puts the
    /// installed tree into one package as it is. That package needs no library, and gets no added
    /// links and no symbols file.
    ///
    /// Default: `true`.
    #[serde(default = "default_true")]
    pub split: bool,
    /// The name of the single package. This key requires `split = false`. To rename one package of
    /// a split, set `packages.NAME.name`.
    ///
    /// Default: the project's name.
    pub name: Option<PackageName>,
    /// Whether to strip ELF files with `objcopy`, and put their debug information into `-dbgsym`
    /// packages.
    ///
    /// Default: the value of `split`.
    strip: Option<bool>,
    /// Whether to derive the dependencies on the system's packages. With `false`, you list them in
    /// `depends`, and dpkg is not needed.
    ///
    /// Default: `true`.
    #[serde(default = "default_true")]
    pub auto_depends: bool,
    /// The SONAMEs of libraries that each client gets with its driver or toolkit, such as
    /// `["libcuda.so.1"]`. The packages get no dependency for them. Any other linked library must
    /// come from a package.
    ///
    /// Default: none.
    #[serde(default)]
    pub external: BTreeSet<Soname>,
    /// Whether to permit libraries that need an executable stack. They are normally refused,
    /// because glibc 2.41 and later do not `dlopen` them.
    ///
    /// Default: `false`.
    #[serde(default)]
    pub allow_executable_stack: bool,
    /// Path patterns of installed files to leave out of the packages, such as
    /// `["usr/lib/**/*.la"]`.
    ///
    /// Default: none.
    #[serde(default)]
    pub exclude: Globs,
    /// Octal file modes by path pattern. If several patterns match a file, the longest applies.
    /// Other programs and directories normally get mode 0755, and other files 0644.
    ///
    /// ```toml
    /// modes = { "usr/bin/helper" = "4755" }
    /// ```
    ///
    /// Default: none.
    #[serde(default)]
    pub modes: Modes,

    /// File capabilities by installed path, in the syntax of `setcap`. The package's postinst
    /// script sets them. Capabilities that the build sets on staged files are kept too.
    ///
    /// ```toml
    /// capabilities = { "usr/bin/gpu-smi" = "cap_sys_nice+ep" }
    /// ```
    ///
    /// Default: none.
    #[serde(default)]
    pub capabilities: BTreeMap<String, Capabilities>,
    /// Settings for individual packages, under each package's usual name. A new name creates a new
    /// package. With `split = false`, only metapackages are allowed here.
    ///
    /// ```toml
    /// packages.libgpu1.name = "libgpu-acme1"
    /// packages.gpu-doc = { files = ["usr/share/doc/gpu/html"], section = "doc" }
    /// ```
    ///
    /// Default: none.
    #[serde(default)]
    pub packages: BTreeMap<PackageName, Settings>,
    // The remaining keys repeat `Settings` for the main package. `serde(flatten)` would avoid the
    // repetition, but unknown keys go unnoticed in a flattened table.
    /// The main package's `Section`.
    ///
    /// Default: `libs`, `libdevel`, `utils` or `misc`, according to the kind of package.
    section: Option<Section>,
    /// Relations to add to the main package's derived `Depends`, one in each string, such as
    /// `["libfoo1 (>= 1.2)", "a | b"]`. In any relation, `{version}` stands for the package's full
    /// version.
    ///
    /// Default: none.
    #[serde(default)]
    depends: Vec<Relation>,
    /// Relations to add to the main package's `Recommends`, written as in `depends`.
    ///
    /// Default: none.
    #[serde(default)]
    recommends: Vec<Relation>,
    /// Relations to add to the main package's `Provides`. Alternatives are not allowed, and a
    /// version must be exact, as in `"libfoo1 (= {version})"`.
    ///
    /// Default: none.
    #[serde(default)]
    provides: Vec<Relation>,
    /// Relations to add to the main package's `Replaces`, written as in `depends` but without
    /// alternatives.
    ///
    /// Default: none.
    #[serde(default)]
    replaces: Vec<Relation>,
    /// Relations to add to the main package's `Breaks`, written as in `depends` but without
    /// alternatives.
    ///
    /// Default: none.
    #[serde(default)]
    breaks: Vec<Relation>,
    /// Relations to add to the main package's `Conflicts`, written as in `depends` but without
    /// alternatives.
    ///
    /// Default: none.
    #[serde(default)]
    conflicts: Vec<Relation>,
    /// The main package's maintainer scripts, as paths in the source. The keys are `preinst`,
    /// `postinst`, `prerm` and `postrm`, as in `{ postinst = "packaging/postinst" }`.
    ///
    /// Default: none.
    #[serde(default)]
    scripts: BTreeMap<Script, RepoPath>,
}

/// The settings of one package, in a table under the package's usual name. A new name creates a new
/// package.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Another name for the package. Below `/usr`, a renamed package provides, replaces and
    /// conflicts with its usual name.
    ///
    /// Default: the table's name.
    pub name: Option<PackageName>,
    /// Path patterns of the installed files that go into this package. It is an error if two
    /// packages claim the same file, or if a package gets no file.
    ///
    /// Default: none.
    pub files: Globs,
    /// Whether this is a metapackage, which has only relations and its own documents. It needs
    /// `depends` or `recommends`, and cannot have `files`. It also works with `split = false`.
    ///
    /// Default: `false`.
    pub meta: bool,
    /// This package's description: a summary line, and optionally more lines.
    ///
    /// Default: the value of `package.description`.
    pub description: Option<Description>,
    /// The URL for this package's `Homepage` field.
    ///
    /// Default: the value of `package.homepage`.
    pub homepage: Option<Homepage>,
    /// This package's epoch. It can never be lowered, and cannot be set in an `on` table.
    ///
    /// Default: the value of `package.epoch`.
    pub epoch: Option<u32>,
    /// This package's `Section`.
    ///
    /// Default: `libs`, `libdevel`, `utils` or `misc`, according to the kind of package.
    pub section: Option<Section>,
    /// Relations to add to the derived `Depends`, one in each string, such as
    /// `["libfoo1 (>= 1.2)", "a | b"]`. In any relation, `{version}` stands for the package's full
    /// version.
    ///
    /// Default: none.
    pub depends: Vec<Relation>,
    /// Relations to add to `Recommends`, written as in `depends`.
    ///
    /// Default: none.
    pub recommends: Vec<Relation>,
    /// Relations to add to `Provides`. Alternatives are not allowed, and a version must be exact,
    /// as in `"libfoo1 (= {version})"`.
    ///
    /// Default: none.
    pub provides: Vec<Relation>,
    /// Relations to add to `Replaces`, written as in `depends` but without alternatives.
    ///
    /// Default: none.
    pub replaces: Vec<Relation>,
    /// Relations to add to `Breaks`, written as in `depends` but without alternatives.
    ///
    /// Default: none.
    pub breaks: Vec<Relation>,
    /// Relations to add to `Conflicts`, written as in `depends` but without alternatives.
    ///
    /// Default: none.
    pub conflicts: Vec<Relation>,
    /// This package's maintainer scripts, as paths in the source. The keys are `preinst`,
    /// `postinst`, `prerm` and `postrm`, as in `{ postinst = "packaging/postinst" }`.
    ///
    /// Default: none.
    pub scripts: BTreeMap<Script, RepoPath>,
}

impl Package {
    /// Whether the project's own packaging makes the packages.
    pub fn is_own_packaging(&self) -> bool {
        self.from != Packager::Debwright
    }

    /// Returns the keys that are set although only debwright's own packer would read them.
    fn keys_of_packer(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("prefix", self.from == Packager::Debian && self.prefix != Prefix::default()),
            ("side_by_side", self.side_by_side),
            ("compression", self.compression != Compression::default()),
            ("split", !self.split),
            ("strip", self.strip.is_some()),
            ("auto_depends", !self.auto_depends),
            ("exclude", !self.exclude.patterns.is_empty()),
            ("modes", !self.modes.0.is_empty()),
            ("capabilities", !self.capabilities.is_empty()),
            ("packages", !self.packages.is_empty()),
            ("section", self.section.is_some()),
            ("depends", !self.depends.is_empty()),
            ("recommends", !self.recommends.is_empty()),
            ("provides", !self.provides.is_empty()),
            ("replaces", !self.replaces.is_empty()),
            ("breaks", !self.breaks.is_empty()),
            ("conflicts", !self.conflicts.is_empty()),
            ("scripts", !self.scripts.is_empty()),
        ];
        keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key)
    }

    /// Whether ELF files are stripped. Without a split, the tree stays as it is unless `strip` is
    /// set.
    pub fn strips(&self) -> bool {
        self.strip.unwrap_or(self.split)
    }

    pub fn is_external(&self, soname: &str) -> bool {
        self.external.iter().any(|external| external.as_str() == soname)
    }

    /// Returns the settings of the package with this usual name. The main package also gets those
    /// that are set directly in the `package` table.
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

    /// Returns each key that conflicts with the others, with a message.
    pub(super) fn problems(&self) -> Vec<(&'static str, String)> {
        let mut problems = Vec::new();
        if self.is_own_packaging() {
            for key in self.keys_of_packer() {
                let message = format!(
                    "`{key}` has no effect with `from = \"{}\"`; change the project's own \
                     packaging",
                    self.from
                );
                problems.push((key, message));
            }
        } else if self.description.is_none() {
            problems.push(("description", "missing field `description`".to_owned()));
        }
        if self.split && self.name.is_some() {
            let message = "`name` requires `split = false`; to rename one package of a split, \
                           write `packages.OLD.name = \"NEW\"`";
            problems.push(("name", message.to_owned()));
        }
        if !self.split && self.packages.values().any(|settings| !settings.meta) {
            let message = "with `split = false` there is only one package; put its keys directly \
                           into the `package` table";
            problems.push(("packages", message.to_owned()));
        }
        if self.side_by_side && !has_placeholder(&self.prefix.to_string_lossy()) {
            let message =
                "each series needs a prefix of its own, such as \"/opt/example-{major}.{minor}\"";
            problems.push(("side_by_side", message.to_owned()));
        }

        let mut names = Vec::new();
        for (key, settings) in &self.packages {
            let mut report = |message| problems.push(("packages", message));
            let name = settings.name.as_ref().unwrap_or(key);
            if names.contains(&name) {
                report(format!("two packages are named {name}"));
            }
            names.push(name);
            if settings.meta && settings.files.each().next().is_some() {
                report(format!("{key} has `meta = true`, so it cannot have `files`"));
            }
            if settings.meta && settings.depends.is_empty() && settings.recommends.is_empty() {
                report(format!("{key} has `meta = true`, so it needs `depends`"));
            }
        }

        for settings in self.packages.values() {
            for (_, message) in settings.relation_problems() {
                problems.push(("packages", message));
            }
        }
        // No package has an empty name, so these are only the `package` table's own relations.
        problems.extend(self.settings("", true).relation_problems());
        problems
    }
}

impl Settings {
    /// Returns each relation that its control field does not allow, as the field and a message.
    fn relation_problems(&self) -> Vec<(&'static str, String)> {
        let mut problems = Vec::new();
        for (field, relations) in [
            ("provides", &self.provides),
            ("replaces", &self.replaces),
            ("breaks", &self.breaks),
            ("conflicts", &self.conflicts),
        ] {
            for relation in relations {
                let rule = if relation.as_str().contains('|') {
                    "allows no alternatives"
                } else if field == "provides" && relation.as_str().contains(['<', '>']) {
                    "allows only exact versions"
                } else {
                    continue;
                };
                problems.push((field, format!("`{field}` {rule}: \"{relation}\"")));
            }
        }
        problems
    }
}

choice!(Script { Preinst = "preinst", Postinst = "postinst", Prerm = "prerm", Postrm = "postrm" });

checked_string!(PackageName, |text| {
    let is_valid = (2..=128).contains(&text.len())
        && sample(text).starts_with(|c: char| c.is_ascii_alphanumeric())
        && sample(text).chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '+' | '-' | '.'));
    if is_valid {
        return Ok(());
    }
    Err(format!(
        "{text:?} is not a Debian package name: use two or more lower-case letters, digits and \
         + - . , starting with a letter or digit"
    ))
});

checked_string!(
    /// A summary line, then any number of further lines.
    Description,
    |text| {
        if text.is_empty() {
            Err("the description is empty: write a summary line, and optionally more lines".into())
        } else if text.contains(|c: char| c.is_control() && !"\t\r\n".contains(c)) {
            Err("the description contains a control character".into())
        } else {
            Ok(())
        }
    }
);

checked_string!(Soname, |text| {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
    if text.contains(".so") && text.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!("{text:?} is not a SONAME, such as \"libcuda.so.1\""))
});

checked_string!(Homepage, |text| {
    let is_url = url::Url::parse(text).is_ok_and(|url| url.has_host());
    if is_url && !text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Ok(());
    }
    Err(format!("{text:?} is not a URL, such as \"https://example.com\""))
});

checked_string!(Section, |text| {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-/".contains(c)) {
        return Ok(());
    }
    Err(format!("{text:?} is not a section, such as \"libs\""))
});

checked_string!(
    /// One item of a field such as Depends. `{version}` stands for the package's version.
    Relation,
    |text| {
        if !text.contains(char::is_control) && text.split('|').all(is_alternative) {
            return Ok(());
        }
        Err(format!(
            "{text:?} is not a package relation: write one relation in each string, such as \
             \"libfoo1\", \"libfoo1 (>= 1.2)\" or \"a | b\"; the operators are << <= = >= and >>"
        ))
    }
);

/// Whether the text is one valid alternative of a relation, such as `libfoo1 (>= {version})`.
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
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/._+~-".contains(c);
        let is_valid = path.is_absolute()
            && path.file_name().is_some()
            && path.components().all(|part| part != Component::ParentDir)
            && sample(text.trim()).chars().all(is_allowed);
        if is_valid {
            return Ok(Self(path));
        }
        Err(format!(
            "{text:?} is not a valid prefix: write an absolute path such as \"/usr\" or \
             \"/opt/example\", using only letters, digits, . _ + ~ - and {{major}}, {{minor}} or \
             {{patch}}"
        ))
    }
}

impl Deref for Prefix {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

/// A compression format and its level.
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
        let (format, level) = match lower.split_once(':') {
            Some((format, level)) => (format, Some(level)),
            None => (lower.as_str(), None),
        };
        let (variant, default_level, levels): (fn(u32) -> Self, _, _) = match format {
            "xz" => (Self::Xz, 6, 0..=9),
            "zstd" => (Self::Zstd, 3, 1..=19),
            "gzip" => (Self::Gzip, 9, 1..=9),
            _ => return Err(format!("{text:?} is not one of: xz, zstd, gzip")),
        };
        let level = match level {
            Some(level) => level.trim().parse().ok(),
            None => Some(default_level),
        };
        level.filter(|level| levels.contains(level)).map(variant).ok_or_else(|| {
            format!("{text:?}: the levels of {format} are {} to {}", levels.start(), levels.end())
        })
    }
}

/// File modes by path pattern.
// The longest pattern comes first.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Modes(pub Vec<(Globs, u32)>);

impl TryFrom<BTreeMap<String, String>> for Modes {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let mut written: Vec<_> = table.into_iter().collect();
        written.sort_by_key(|(pattern, _)| Reverse(pattern.len()));
        let parse = |(pattern, mode): (String, String)| {
            let bits = u32::from_str_radix(mode.trim(), 8).ok().filter(|bits| *bits <= 0o7777);
            let bits =
                bits.ok_or_else(|| format!("{mode:?} is not an octal mode, such as \"0750\""))?;
            Ok((Globs::try_from(vec![pattern])?, bits))
        };
        written.into_iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}
