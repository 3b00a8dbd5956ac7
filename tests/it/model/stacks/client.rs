//! Clients of a channel: real apt and dpkg in an empty root, and the real loader.

use crate::support::Scratch;

/// Loads each library with all its symbols bound, and calls its check.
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
        let top = scratch.path(&format!("clients/{channel}"));
        let apt = scratch.path("state/apt");
        let (top, apt) = (top.display(), apt.display());
        scratch.write(
            &format!("clients/{channel}/{name}.conf"),
            format!(
                r#"Dir "{top}/"; Dir::State::status "{top}/{name}/var/lib/dpkg/status"; Dir::Log "{top}";
                Dir::State::extended_states "{top}/{name}/states";
                Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; Acquire::Languages "none";
                APT::Sandbox::User "root"; APT::Update::Error-Mode "any"; Dpkg::Use-Pty "false";
                DPkg::Options {{ "--root={top}/{name}"; "--log=/dev/null"; "--force-not-root"; "--force-unsafe-io"; }};"#
            ),
        );
        scratch.write(
            &format!("clients/{channel}/etc/apt/sources.list"),
            format!("deb [signed-by={apt}/key.asc] file:{apt} {channel} main\n"),
        );
        Self {
            scratch,
            prelude: format!("cd {top}; root=$PWD/{name}; export APT_CONFIG=$root.conf\n"),
        }
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        self.scratch.sh(&format!("{}{script}", self.prelude));
    }

    pub fn update(&self) {
        self.sh("mkdir -p etc/apt/{apt.conf,preferences}.d var/{lib/apt/lists,cache/apt}; apt-get -qq update");
    }

    /// Starts again from an empty root.
    pub fn install_afresh(&self, packages: &[&str]) {
        self.sh(&format!(
            "rm -rf $root; mkdir -p $root/var/lib/dpkg; touch $root/var/lib/dpkg/status
            apt-get -q -y install {}",
            packages.join(" ")
        ));
    }

    pub fn become_copy_of(&self, other: &str) {
        self.sh(&format!("rm -rf $root; cp -a {other} $root"));
    }

    /// apt upgrades other packages only where a relation requires that.
    pub fn upgrade_only(&self, package: &str) {
        self.sh(&format!("apt-get -q -y install {package}"));
    }

    /// Runs the downgrade command of a rollback, which must keep these packages installed.
    pub fn downgrade(&self, command: &str, kept: &[&str]) {
        let check = |name: &&str| format!("\ntest -e $root/usr/share/doc/{name}");
        self.sh(&format!("{command} -q -y{}", kept.iter().map(check).collect::<String>()));
    }

    /// Probes those of the runtime packages, such as `libaq1`, that are installed.
    pub fn probe(&self, packages: &[&str]) {
        let sonames: Vec<_> =
            packages.iter().map(|name| format!("{}.so.{}", &name[..5], &name[5..])).collect();
        self.sh(&format!(
            "probe=$PWD/../../probe; cd $root/usr/lib/*-linux-* 2>/dev/null || exit 0
            LD_LIBRARY_PATH=$PWD $probe $(ls {} 2>/dev/null)",
            sonames.join(" ")
        ));
    }
}
