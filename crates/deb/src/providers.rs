//! Which of the distribution's packages has what a build file asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use debwright_base::stop::Stop;
use debwright_model::Architecture;

use crate::lists::{Lists, ON_THIS_MACHINE};
use crate::system::Database;

/// What every build has.
const BUILT_IN: &str = "c m dl rt pthread threads util atomic gcc gcc_s stdc++ stdc++fs resolv anl \
    iconv intl openmp sh bash env cc g++ ld ar nm sed awk grep make objcopy strip";

/// Those whose package does not follow from their name.
const KNOWN: [(&str, &str); 26] = [
    ("pkgconfig pkg-config", "pkg-config"),
    ("python python3 pythoninterp", "python3"),
    ("perl", "perl"),
    ("git", "git"),
    ("doxygen", "doxygen"),
    ("bison yacc", "bison"),
    ("flex lex", "flex"),
    ("gperf", "gperf"),
    ("nasm", "nasm"),
    ("gettext msgfmt", "gettext"),
    ("z zlib", "zlib1g-dev"),
    ("openssl ssl crypto libssl libcrypto", "libssl-dev"),
    ("curl libcurl", "libcurl4-openssl-dev"),
    ("libxml-2.0", "libxml2-dev"),
    ("bzip2", "libbz2-dev"),
    ("expat", "libexpat1-dev"),
    ("uuid", "uuid-dev"),
    ("drm libdrm drm_amdgpu libdrm_amdgpu libdrm_intel libdrm_radeon libdrm_nouveau", "libdrm-dev"),
    ("glib-2.0 gobject-2.0 gio-2.0 gmodule-2.0 gthread-2.0", "libglib2.0-dev"),
    ("libusb-1.0 usb-1.0", "libusb-1.0-0-dev"),
    ("yaml yaml-0.1", "libyaml-dev"),
    ("libpcre2-8", "libpcre2-dev"),
    ("uv libuv", "libuv1-dev"),
    ("numa", "libnuma-dev"),
    ("check", "check"),
    ("catch2", "catch2"),
];

/// A pkg-config module, CMake package, library or program, by the name that a build file uses.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement(pub String);

impl Requirement {
    /// The package for each, as far as one is known. What every build has is left out.
    pub fn packages(all: &BTreeSet<Self>, stop: &Stop) -> BTreeMap<Self, Option<String>> {
        let is_built_in =
            |it: &&Self| BUILT_IN.split(' ').any(|name| it.0.eq_ignore_ascii_case(name));
        let known = all.iter().filter(|it| !is_built_in(it)).map(|it| (it.clone(), it.known()));
        let mut found = BTreeMap::from_iter(known);
        let open = Vec::from_iter(found.iter_mut().filter(|(_, package)| package.is_none()));
        if open.is_empty() {
            return found;
        }
        let files = BTreeSet::from_iter(open.iter().flat_map(|(it, _)| it.files()));
        let owners = Database::open(Path::new("/")).map(|it| it.owners(&files)).unwrap_or_default();
        let guesses = BTreeSet::from_iter(open.iter().flat_map(|(it, _)| it.guesses()));
        let listed =
            Lists::search(Path::new(ON_THIS_MACHINE), &guesses, None, stop).unwrap_or_default();
        for (requirement, package) in open {
            let owner = requirement.files().into_iter().find_map(|file| owners.get(&file)?.first());
            let is_listed = |guess: &String| listed.iter().any(|it| it.name == *guess);
            *package = owner.cloned().or_else(|| requirement.guesses().into_iter().find(is_listed));
        }
        found
    }

    fn known(&self) -> Option<String> {
        let has_it = |names: &str| names.split(' ').any(|name| self.0.eq_ignore_ascii_case(name));
        KNOWN.iter().find(|(names, _)| has_it(names)).map(|(_, package)| (*package).to_owned())
    }

    /// Where an installed package would have it.
    fn files(&self) -> Vec<PathBuf> {
        let (name, lib) = (&self.0, format!("/usr/lib/{}", Architecture::host().triplet));
        let files = [
            format!("{lib}/pkgconfig/{name}.pc"),
            format!("/usr/share/pkgconfig/{name}.pc"),
            format!("{lib}/cmake/{name}"),
            format!("{lib}/lib{name}.so"),
        ];
        files.map(PathBuf::from).to_vec()
    }

    /// Apt's lists name no files, so only the usual names can be tried.
    fn guesses(&self) -> Vec<String> {
        let name = self.0.to_lowercase().replace('_', "-");
        let name = name.strip_prefix("lib").unwrap_or(&name);
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let all = [format!("lib{name}-dev"), format!("{name}-dev"), format!("lib{stem}-dev")];
        all.into_iter().filter(|_| is_plain).collect()
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
