//! Clients of a channel: real apt and dpkg in an empty root, and the real loader.

use itertools::Itertools;

use crate::support::Scratch;

/// A program that loads each library with all its symbols bound, and calls its `NAME_check`.
const PROBE: &str = r#"#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **files) {
    for (int index = 1; index < count; index++) {
        void *library = dlopen(files[index], RTLD_NOW);
        if (!library) return puts(dlerror()), 1;
        char check[] = "??_check";
        memcpy(check, files[index] + 3, 2);
        if (!((int (*)(void)) dlsym(library, check))())
            return printf("%s reads the wrong member\n", files[index]), 1;
    }
}
"#;

pub fn build_probe(scratch: &Scratch) {
    scratch.write("probe.c", PROBE);
    scratch.sh("cc -o probe probe.c");
}

pub struct Client<'a> {
    scratch: &'a Scratch,
    /// Shell lines that point apt at this client.
    prelude: String,
}

impl<'a> Client<'a> {
    /// All clients of a channel share their package lists.
    pub fn new(scratch: &'a Scratch, channel: &str, name: &str) -> Self {
        let directory = scratch.path(&format!("clients/{channel}")).display().to_string();
        let apt = scratch.path("state/apt").display().to_string();
        scratch.write(
            &format!("clients/{channel}/{name}.conf"),
            format!(
                r#"Dir "{directory}/";
                Dir::State::status "{directory}/{name}/var/lib/dpkg/status";
                Dir::Log "{directory}";
                Dir::State::extended_states "{directory}/{name}/states";
                Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";
                Acquire::Languages "none";
                APT::Sandbox::User "root"; APT::Update::Error-Mode "any";
                Dpkg::Use-Pty "false";
                DPkg::Options {{ "--root={directory}/{name}"; "--log=/dev/null";
                    "--force-not-root"; "--force-unsafe-io"; }};"#
            ),
        );
        scratch.write(
            &format!("clients/{channel}/etc/apt/sources.list"),
            format!("deb [signed-by={apt}/key.asc] file:{apt} {channel} main\n"),
        );
        Self {
            scratch,
            prelude: format!("cd {directory}; root=$PWD/{name}; export APT_CONFIG=$root.conf\n"),
        }
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        self.scratch.sh(&format!("{}{script}", self.prelude));
    }

    pub fn update(&self) {
        self.sh("mkdir -p etc/apt/{apt.conf,preferences}.d var/{lib/apt/lists,cache/apt}; \
             apt-get -qq update");
    }

    /// Installs the packages into an empty root.
    pub fn install_from_scratch(&self, packages: &[&str]) {
        self.sh(&format!(
            "rm -rf $root; mkdir -p $root/var/lib/dpkg; touch $root/var/lib/dpkg/status
            apt-get -q -y install {}",
            packages.join(" ")
        ));
    }

    /// Replaces this client's root with a copy of another client's root.
    pub fn copy_from(&self, other: &str) {
        self.sh(&format!("rm -rf $root; cp -a {other} $root"));
    }

    /// Upgrades one package. apt upgrades other packages only if a relation requires it.
    pub fn upgrade_only(&self, package: &str) {
        self.sh(&format!("apt-get -q -y install {package}"));
    }

    /// Runs the downgrade command of a rollback, which must keep these packages installed.
    pub fn downgrade(&self, command: &str, kept: &[&str]) {
        let checks: String =
            kept.iter().map(|name| format!("\ntest -e $root/usr/share/doc/{name}")).collect();
        self.sh(&format!("{command} -q -y{checks}"));
    }

    /// Runs the probe on each of these runtime packages that is installed.
    pub fn probe(&self, packages: &[&str]) {
        // The package `libaq1` contains `libaq.so.1`.
        let soname = |package: &&str| {
            let (library, number) = package.split_at("libaq".len());
            format!("{library}.so.{number}")
        };
        let sonames = packages.iter().map(soname).join(" ");
        self.sh(&format!(
            "probe=$PWD/../../probe; cd $root/usr/lib/*-linux-* 2>/dev/null || exit 0
            LD_LIBRARY_PATH=$PWD $probe $(ls {sonames} 2>/dev/null)"
        ));
    }
}
