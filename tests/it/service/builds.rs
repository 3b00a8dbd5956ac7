//! Real build systems under the installed unit, on each Debian release that runs it.

use serde_json::Value;

use super::machine::{Machine, cached_inside};
use crate::release::cache::cache;
use crate::support::systems::SYSTEMS;
use crate::support::{debian, wait_until};

/// Boots a machine whose only projects are those that the test adds.
fn machine_without_projects(suite: &str) -> Machine {
    let machine = Machine::boot(&debian::builder(suite));
    machine.library.write("config.toml", "");
    machine
}

/// Gives the service its own copy of each remote, and applies the config.
fn serve_remotes(machine: &Machine) {
    let config = machine.library.read("config.toml");
    machine.library.write("config.toml", config.replace("url = \"", "url = \"/var/lib/debwright/"));
    machine.sh("cp -r /mnt/*.git ~debwright; chown -R debwright: ~debwright/*.git");
    machine.reload();
}

#[track_caller]
fn assert_passed(result: &Value, project: Option<&str>, name: &str) {
    let mut checks = result["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["name"] == name && check["project"].as_str() == project);
    assert!(check.is_some_and(|check| check["status"] == "passed"), "{name}: {result:#}");
}

/// Checks and releases one library for each build system, on a machine that runs `suite`. If `root`
/// names a suite, the builds run in a prebuilt root of that suite. Otherwise they run on the host,
/// where apt then installs each library for a program to call.
fn release_with_every_build_system(suite: &str, root: Option<&str>) {
    let machine = machine_without_projects(suite);
    let library = &machine.library;
    // The unit treats all build systems in a root alike, so two of them are enough there.
    let systems = if root.is_some() { &SYSTEMS[..2] } else { &SYSTEMS[..] };
    for system in systems {
        library.add_project(system.name, system);
        if let Some(root) = root {
            let owner = machine.sh("stat -c %u:%g /var/lib/debwright");
            let from = debian::builder(root).file_name().unwrap().display().to_string();
            let copy = format!(r#"cp -a "$OUT/../{from}/." "$OUT"; chown -hR {owner} "$OUT""#);
            let path = cached_inside(&debian::cached("owned-root", &copy));
            let table = format!("suite = '{root}'\npath = '{path}'");
            library.set(&format!("project.{}.root", system.name), &table);
        }
    }
    serve_remotes(&machine);

    let checked = machine.json("check");
    for name in systems.iter().map(|system| system.name) {
        assert_passed(&checked, Some(name), "build");
        let report = machine.json(&format!("release {name}"));
        assert_passed(&report, None, if root.is_some() { "install" } else { "load" });
        assert_eq!(cache(&report)["misses"], 2, "{report:#}");
        let log = machine.json(&format!("logs {}", report["run"]))["log"].to_string();
        assert_eq!(log.contains("Ninja"), name == "ninja", "{log}");
        if name == "make" {
            // Debian 13 added this flag.
            let hardened = log.contains("-fstack-clash-protection");
            assert_eq!(hardened, root.unwrap_or(suite) == "trixie", "{log}");
        }
    }
    if root.is_none() {
        install_and_call_each_library(&machine);
    }
    assert_eq!(cache(&machine.json("release make --force"))["hits"], 1);
}

fn install_and_call_each_library(machine: &Machine) {
    machine.sh("debwright repo key >/etc/apt/sources.list.d/ours.sources
        : >/etc/apt/sources.list; apt-get -qq update");
    for name in SYSTEMS.map(|system| system.name) {
        let output = machine.sh(&format!(
            r#"apt-get -qq install lib{name}-dev >/dev/null
            printf '%s\n' '#include <{name}.h>' '#include <stdio.h>' 'int tiny_digits(void);' \
                'int main(void) {{ printf("%d %d", tiny_build(), tiny_digits()); }}' >call.c
            cc call.c -l{name}; ./a.out"#
        ));
        assert_eq!(output, "1918 4", "{name}");
    }
}

#[test]
fn debian_12_builds_with_every_build_system() {
    release_with_every_build_system("bookworm", None);
}

#[test]
fn debian_13_builds_with_every_build_system() {
    release_with_every_build_system("trixie", None);
}

#[test]
fn debian_12_builds_in_a_debian_13_root() {
    release_with_every_build_system("bookworm", Some("trixie"));
}

#[test]
fn debian_13_builds_in_a_debian_12_root() {
    release_with_every_build_system("trixie", Some("bookworm"));
}

#[test]
fn check_runs_under_the_limits_of_the_unit_and_warns_if_the_service_is_stopped() {
    let machine = machine_without_projects("bookworm");
    for system in &SYSTEMS[..2] {
        machine.library.add_project(system.name, system);
    }
    serve_remotes(&machine);
    machine.sh(r"mkdir /etc/systemd/system/debwright.service.d
        printf '[Service]\nSystemCallFilter=~@setuid\n' \
            >/etc/systemd/system/debwright.service.d/strict.conf
        systemctl daemon-reload; systemctl restart debwright");
    let checked = machine.as_user("alice", "debwright --json check").exits(1).json();
    let failed = checked["checks"].as_array().unwrap().iter().filter(|check| {
        check["name"] == "build" && check["detail"].to_string().contains("Operation not permitted")
    });
    assert_eq!(failed.count(), 2, "{checked:#}");

    machine.sh("systemctl stop debwright");
    machine.try_sh("debwright check").ok().stdout_has("outside the limits of its unit");
}

/// Build steps do more than compile. For example, a generator that is built with a sanitizer traces
/// itself when it exits, and old vendor tools require a fixed address space layout.
#[test]
fn the_unit_allows_the_tools_that_builds_commonly_run() {
    let machine = Machine::boot(&debian::builder("bookworm"));
    let mut lines = vec![
        "echo 'int main(void) { return 0; }' >gen.c; cc -fsanitize=address gen.c; \
         setarch -R ./a.out",
        "python3 -c 'import multiprocessing as m; m.Pool(1).map(abs, [1])'",
        "nice -n 5 taskset -p $$; ulimit -s 4096; ionice -c 3 true; chrt --idle 0 true",
        "tar -cf files.tar --owner=7 tiny.c; tar -xf files.tar; cp -a tiny.c copy.c",
    ];
    if cfg!(target_arch = "x86_64") {
        lines.push(
            "echo 'mov $1, %eax; xor %ebx, %ebx; int $0x80' | as --32; \
             ld -m elf_i386 -o old a.out; ./old",
        );
    }
    machine.library.push("Generate", &format!("cat >>build.sh <<'END'\n{}\nEND", lines.join("\n")));
    machine.serve_from_state_directory();
    machine.reload();
    assert_eq!(machine.json("release")["outcome"], "released");
}

#[test]
fn an_upgrade_of_the_host_during_a_build_does_not_lose_the_release() {
    let machine = Machine::with_package();
    let library = &machine.library;
    machine.serve_from_state_directory();
    let wait = "while [ -e /srv/sync/blocked ]; do sleep 0.05; done";
    library.set("project.tiny.build", "read_only = ['/srv/sync']");
    library.edit("config.toml", "run = [", &format!("run = ['{wait}', "));
    let release_during = |before: &str, upgrade: &str| {
        machine.sh(&format!("mkdir -p /srv/sync; touch /srv/sync/blocked; {before}"));
        machine.reload();
        let mut caller = library
            .start_command("release", &mut machine.command("debwright --json release --force"));
        wait_until("the build runs", || machine.succeeds("pgrep -u debwright -x sleep"));
        machine.sh(&format!("{upgrade}; rm /srv/sync/blocked"));
        caller.wait();
        library.read("release.out").parse::<Value>().unwrap()
    };

    let temporary_files = "/etc/{papersize,papersize.dpkg-inst,passwd.lock,ld.so.cache~}";
    let report = release_during(
        &format!("touch {temporary_files}; mkdir /etc/python3.9"),
        &format!("rm -r {temporary_files} /etc/python3.9"),
    );
    assert_eq!(report["outcome"], "released", "{report:#}");

    // A build that fails during an upgrade is not retried, but the upgrade is pointed out.
    let report = release_during(":", "dpkg --force-depends --remove gcc");
    assert_eq!(report["error"]["transient"], false, "{report:#}");
    assert!(report["error"]["hints"].to_string().contains("packages changed during the build"));
}
