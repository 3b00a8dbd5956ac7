//! Finds the modules that Python code imports whenever it runs.

use std::collections::BTreeSet;
use std::path::Path;

use crate::tree::name_of;

/// The public modules of the standard library, in any current version of Python 3.
const STANDARD_LIBRARY: &str = "\
    abc aifc annotationlib antigravity argparse array ast asynchat asyncio asyncore atexit \
    audioop base64 bdb binascii bisect builtins bz2 cProfile calendar cgi cgitb chunk cmath cmd \
    code codecs codeop collections colorsys compileall compression concurrent configparser \
    contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm decimal \
    difflib dis distutils doctest email encodings ensurepip enum errno faulthandler fcntl \
    filecmp fileinput fnmatch fractions ftplib functools gc genericpath getopt getpass gettext \
    glob graphlib grp gzip hashlib heapq hmac html http idlelib imaplib imghdr imp importlib \
    inspect io ipaddress itertools json keyword lib2to3 linecache locale logging lzma mailbox \
    mailcap marshal math mimetypes mmap modulefinder msilib msvcrt multiprocessing netrc nis \
    nntplib nt ntpath nturl2path numbers opcode operator optparse os ossaudiodev pathlib pdb \
    pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath pprint profile \
    pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue quopri random re readline \
    reprlib resource rlcompleter runpy sched secrets select selectors shelve shlex shutil signal \
    site smtpd smtplib sndhdr socket socketserver spwd sqlite3 sre_compile sre_constants \
    sre_parse ssl stat statistics string stringprep struct subprocess sunau symtable sys \
    sysconfig syslog tabnanny tarfile telnetlib tempfile termios textwrap this threading time \
    timeit tkinter token tokenize tomllib trace traceback tracemalloc tty turtle turtledemo \
    types typing unicodedata unittest urllib uu uuid venv warnings wave weakref webbrowser \
    winreg winsound wsgiref xdrlib xml xmlrpc zipapp zipfile zipimport zlib zoneinfo";

/// Returns the top-level names of the modules that a file imports, apart from the standard library.
///
/// An indented import does not count, because it is conditional or has a fallback.
pub fn required(source: &str) -> BTreeSet<&str> {
    let mut modules = BTreeSet::new();
    let mut is_in_long_string = false;
    for line in source.lines() {
        if !is_in_long_string {
            let code = line.split(['#', ';']).next().unwrap_or_default();
            let names = match code.split_once(' ') {
                Some(("import", list)) => list,
                Some(("from", rest)) => rest.split_once(" import").map_or("", |(name, _)| name),
                _ => "",
            };
            modules
                .extend(names.split(',').filter_map(|name| name.trim().split(['.', ' ']).next()));
        }
        let quotes = line.matches("\"\"\"").count() + line.matches("'''").count();
        is_in_long_string ^= quotes % 2 == 1;
    }
    modules.retain(|name| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && STANDARD_LIBRARY.split(' ').all(|standard| standard != *name)
    });
    modules
}

/// Returns the names under which a file can be imported: its own, and those of its directories.
pub fn names_of(path: &Path) -> impl Iterator<Item = &str> {
    let name = name_of(path);
    let is_module = name.ends_with(".py") || name.ends_with(".so");
    let parts = is_module.then(|| path.iter().filter_map(|part| part.to_str()?.split('.').next()));
    parts.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unconditional_imports_from_outside_the_standard_library_count() {
        let source = "\"\"\"Usage:\nimport example\n\"\"\"\nimport os, yaml as y  # import usb\r\n\
            from numpy.linalg import norm\nfrom . import sibling\ntry:\n    import optional\n";
        assert_eq!(required(source), ["numpy", "yaml"].into());
    }
}
