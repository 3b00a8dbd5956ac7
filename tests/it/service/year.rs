//! A simulated year of a three-project stack under the installed unit, with a client of `stable`.
//!
//! libfaketime sets the daemon's clock. By default the clock skips the weeks in which nothing
//! special happens, and the daemon catches up. `tests/year` visits every night.

use debwright_model::version::Version;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::machine::Machine;
use crate::stacks::fixture::{add_library, text};
use crate::support::wait_until;

const THURSDAY: i64 = 3;
const PROJECTS: [(&str, &[&str]); 3] =
    [("bottom", &[]), ("middle", &["bottom"]), ("top", &["middle"])];

/// Makes `/client` an apt root that has only the C library. `use SUITE` switches its source.
const CLIENT: &str = r#"
mkdir -p /client/etc/apt/{apt.conf,preferences,sources.list}.d
mkdir -p /client/var/{lib/{dpkg,apt/lists},cache/apt,log/apt}
fields='Maintainer: Debian\nDescription: stand-in'
[ -e /client/var/lib/dpkg/status ] ||
    printf 'Package: %s\nStatus: install ok installed\nVersion: 99\nArchitecture: all\n%b\n\n' \
        libc6 "$fields" libc6-dev "$fields" \
        >/client/var/lib/dpkg/status
echo 'Dir "/client/"; Dir::State::status "/client/var/lib/dpkg/status"; APT::Sandbox::User "root";
      APT::Update::Error-Mode "any"; APT::Get::Assume-Yes "true"; Dpkg::Use-Pty "false";
      DPkg::Options { "--root=/client"; "--force-unsafe-io"; };' >/client/apt.conf
export APT_CONFIG=/client/apt.conf
use() {
    debwright repo key --channel $1 >/client/etc/apt/sources.list.d/team.sources
    apt-get -q update >&2
}
"#;

struct Year {
    machine: Machine,
    /// The first day, counted from the epoch. It is a Monday more than a year ago, so that apt
    /// accepts every date.
    start: i64,
    /// The number of Monday mornings that have passed.
    week: i64,
    /// The version of each project on the client.
    installed: Vec<Version>,
}

impl Year {
    fn start() -> Self {
        let machine = Machine::with_package();
        let library = &machine.library;
        library.write(
            "config.toml",
            "[channel.nightly]\nkeep = 40
             [channel.stable]
             promote = { from = 'nightly', schedule = '0 9 * * 1', soak = '3d' }\n",
        );
        for (name, needs) in PROJECTS {
            add_library(library, name, needs);
            let links: String = needs.iter().flat_map(|name| ["-l", name]).collect();
            library.push_in(
                name,
                "Do without pkg-config",
                &format!("sed -i '/^mkdir/,$d; s/pkg-config.*)/echo {links})/' build.sh"),
            );
            library.edit(
                "config.toml",
                &format!("'{name}.git'"),
                &format!("'/var/lib/debwright/{name}.git'"),
            );
            library.set(&format!("project.{name}"), "schedule = '0 3 * * *'");
            library.set(&format!("project.{name}.version"), "prerelease = true");
            machine.sh(&format!(
                "cp -r /mnt/{name}.git ~debwright; chown -R debwright: ~debwright/{name}.git"
            ));
        }
        library.sh("cp /usr/lib/*/faketime/libfaketimeMT.so.1 .");

        let long_ago = Timestamp::now().as_second() / 86_400 - 380;
        // The epoch was a Thursday.
        let start = long_ago - long_ago % 7 - THURSDAY;
        let year = Self { machine, start, week: 0, installed: Vec::new() };
        year.set_clock(0, 12);
        year.machine.sh("install -m 644 /mnt/libfaketimeMT.so.1 /usr/local/lib
             cp /mnt/config.toml /etc/debwright
             mkdir /etc/systemd/system/debwright.service.d; cd $_
             printf '%s\\n' '[Service]' 'Environment=LD_PRELOAD=/usr/local/lib/libfaketimeMT.so.1' \
                 'Environment=FAKETIME_NO_CACHE=1 NO_FAKE_STAT=1' \
                 'Environment=FAKETIME_DONT_FAKE_MONOTONIC=1' >clock.conf
             systemctl daemon-reload; systemctl restart debwright");
        year
    }

    fn time(&self, day: i64, hour: i64) -> Timestamp {
        Timestamp::from_second(((self.start + day) * 24 + hour) * 3600).unwrap()
    }

    fn set_clock(&self, day: i64, hour: i64) {
        let offset = self.time(day, hour).as_second() - Timestamp::now().as_second();
        self.machine.sh(&format!(
            "echo {offset:+} >/etc/faketimerc.new; mv /etc/faketimerc.new /etc/faketimerc"
        ));
    }

    fn count_promotions(&self) -> usize {
        self.machine
            .sh("journalctl -u debwright -o cat")
            .matches("promotion into stable has ended")
            .count()
    }

    /// Moves the clock, and waits until the daemon has done everything that was due.
    fn advance_to(&mut self, day: i64, hour: i64) {
        let week = (24 * day + hour - 9) / (7 * 24);
        let promotions = self.count_promotions() + usize::from(week > self.week);
        self.week = week;
        self.set_clock(day, hour);
        // A reload makes the daemon read the clock at once.
        self.machine.reload();

        let midnight = self.time(day, 0).to_string();
        wait_until(&format!("day {day} has ended"), || {
            let history = self.machine.json("history");
            let runs = history["runs"].as_array().unwrap();
            let has_run_today = |name: &str| {
                let last =
                    runs.iter().find(|run| run["project"] == name && run["kind"] == "release");
                last.and_then(|run| run["finished_at"].as_str()) > Some(&midnight)
            };
            PROJECTS.iter().all(|(name, _)| has_run_today(name))
                && runs.iter().all(|run| run["outcome"] != "running")
                && self.count_promotions() >= promotions
        });
    }

    /// Runs a script in a clone of a branch, and pushes the result as a commit.
    fn push(&self, project: &str, branch: &str, message: &str, script: &str) {
        self.machine.sh(&format!(
            "cd /tmp; rm -rf clone; identity='-c user.name=Dev -c user.email=dev@example.com'
             git() {{ runuser -u debwright -- git $identity \"$@\"; }}
             git clone -qb {branch} ~debwright/{project}.git clone; cd clone; {script}
             git add -A; git commit -qm '{message}'; git push -q"
        ));
    }

    fn raise_base(&self, from: &str, to: &str) {
        self.machine
            .library
            .sh(&format!("sed -i \"s/^base = '{from}'/base = '{to}'/\" config.toml"));
        self.machine.reload();
    }

    /// Makes a final release of the stack, and cuts a maintenance branch of one project there.
    fn release_final(&self, base: &str, project: &str, channel: &str) {
        let result = self.machine.json("release --all --final");
        let runs = result["runs"].as_array().unwrap();
        assert!(runs.iter().all(|run| run["version"] == format!("{base}-1")), "{result:#}");
        let tag = text(&runs.iter().find(|run| run["project"] == project).unwrap()["tag"]);
        self.machine
            .as_user(
                "debwright",
                &format!("git -C ~debwright/{project}.git branch release/{base} {tag}"),
            )
            .ok();
        let table = format!("project.{project}.maintenance.'release/{base}'");
        self.machine
            .library
            .set(&table, &format!("channel = '{channel}'\nversion.base = '{base}'"));
        self.machine.reload();
    }

    fn release_hotfix(&self, project: &str, base: &str) -> Version {
        let branch = format!("release/{base}");
        self.push(project, &branch, "Fix a crash", "echo fixed >FIXES");
        text(&self.machine.json(&format!("release {project} --branch {branch}"))["version"])
            .parse()
            .unwrap()
    }

    /// Runs a script on the client, checks that the stack loads, and returns its versions there.
    fn on_client(&self, script: &str) -> Vec<Version> {
        let versions = self.machine.sh(&format!(
            r#"{CLIENT} ({script}) >&2
               cd /client/usr/lib/*-linux-*; export LD_LIBRARY_PATH=.
               test -z "$(ldd -r libtop.so.1 2>&1 | grep -E 'not found|undefined')"
               dpkg-query --root=/client -Wf '${{Version}}\n' libbottom1 libmiddle1 libtop1"#
        ));
        versions.lines().map(|version| version.parse().unwrap()).collect()
    }

    fn current_versions(&self, channel: &str) -> Vec<Version> {
        let listed = self.machine.json(&format!("repo list --channel {channel}"));
        let releases = listed["releases"].as_array().unwrap();
        let current =
            |name: &str| releases.iter().rfind(|release| release["project"] == name).unwrap();
        PROJECTS.iter().map(|(name, _)| text(&current(name)["version"]).parse().unwrap()).collect()
    }

    /// Upgrades the client, which must then have the current releases, none of them older.
    fn upgrade_client(&mut self) {
        let versions =
            self.on_client("use stable; apt-get -q dist-upgrade; apt-get -q install libtop-dev");
        assert!(self.installed.iter().zip(&versions).all(|(old, new)| old <= new), "{versions:?}");
        assert_eq!(versions, self.current_versions("stable"));
        self.installed = versions;
    }

    fn promotion_failure(&self) -> Value {
        self.machine.json("status")["promotions"][0]["failure"]["error"]["message"].clone()
    }

    /// Passes a week with its commits and nightlies, up to the promotion on the next Monday.
    /// `on_thursday` is early enough for its releases to soak.
    fn pass_week(&mut self, week: i64, visits_every_night: bool, on_thursday: impl Fn(&Self)) {
        for weekday in 1..=7 {
            let day = 7 * week + weekday;
            if visits_every_night || weekday == THURSDAY {
                if weekday <= THURSDAY {
                    let (name, _) = PROJECTS[(day + 1) as usize % PROJECTS.len()];
                    self.push(
                        name,
                        "main",
                        &format!("Work on day {day}"),
                        &format!("echo '// {day}' >>{name}.c"),
                    );
                }
                self.advance_to(day, 3);
            }
            if weekday == THURSDAY {
                on_thursday(self);
            }
        }
        self.advance_to(7 * week + 7, 9);
        self.upgrade_client();
    }

    /// Finds the release that has brought a bug to the client, and takes it back.
    fn bisect_and_roll_back(&mut self, good: &Version) {
        let test = "'! cc -E -C -include bottom.h -xc /dev/null | grep a.bug'";
        let found = self
            .machine
            .json(&format!("bisect --project bottom --good {good} --bad stable -- {test}"));
        assert_eq!(found["changes"][0]["summary"], "Add a bug", "{found:#}");
        assert_eq!(found["changes"].as_array().unwrap().len(), 1);

        let rollback =
            self.machine.json("rollback --project bottom --channel stable --with-dependants");
        assert_eq!(self.on_client("use stable; apt-get -q dist-upgrade"), self.installed);
        self.installed = self.on_client(text(&rollback["downgrade_command"]));
        assert_eq!(self.installed[0], *good);

        self.push("bottom", "main", "Remove the bug", "sed -i /a.bug/d bottom.h");
        self.machine.json("unpause --channel stable");
    }
}

#[test]
fn a_client_of_stable_is_never_stranded_or_downgraded_during_a_year() {
    let visits_every_night = std::env::var_os("DEBWRIGHT_TEST_EVERY_NIGHT").is_some();
    let mut year = Year::start();
    let mut in_snapshot = Vec::new();
    let mut old_hotfix = None;

    for week in 0..52 {
        let before = year.installed.clone();
        let mut pass_week =
            |on_thursday: &dyn Fn(&Year)| year.pass_week(week, visits_every_night, on_thursday);
        match week {
            8 => {
                pass_week(&|year| year.release_final("1.0.0", "middle", "stable-1.0"));
                assert!(year.installed.iter().all(|version| version.to_string() == "1.0.0-1"));
                year.machine.json("promote 1.0.0 --project top --to stable-1.0 --with-needs");
                year.raise_base("1.0.0", "1.1.0");
            }
            16 => {
                pass_week(&|_| {});
                year.machine.json("repo snapshot spring --channel stable");
                in_snapshot.clone_from(&year.installed);
            }
            24 => {
                pass_week(&|year| year.release_final("1.1.0", "bottom", "stable"));
                year.raise_base("1.1.0", "1.2.0");
                let hotfix = year.release_hotfix("bottom", "1.1.0");
                year.upgrade_client();
                assert_eq!(year.installed[0], hotfix);
                old_hotfix = Some(year.release_hotfix("middle", "1.0.0"));
            }
            25 => {
                pass_week(&|year| _ = year.machine.json("release --all --force"));
                assert!(text(&year.promotion_failure()).contains("Fix a crash"));
                assert_eq!(year.installed, before);
                year.push("bottom", "main", "Fix a crash", "echo fixed >FIXES");
                continue;
            }
            32 => {
                pass_week(&|year| {
                    for (message, line) in
                        [("Add a bug", "/* a bug */"), ("Add a remark", "/* a remark */")]
                    {
                        year.machine.json("release bottom --force");
                        year.push("bottom", "main", message, &format!("echo '{line}' >>bottom.h"));
                    }
                    year.machine.json("release --all");
                });
                year.bisect_and_roll_back(&before[0]);
            }
            0 | 26 | 51 => pass_week(&|_| {}),
            _ if visits_every_night => pass_week(&|_| {}),
            _ => continue,
        }
        assert_eq!(year.promotion_failure(), Value::Null, "in week {week}");
        assert!(week == 32 || year.installed != before, "nothing was promoted in week {week}");
    }

    let install_anew = |suite: &str| {
        year.machine.sh("rm -r /client");
        year.on_client(&format!("use {suite}; apt-get -q install libtop-dev"))
    };
    assert_eq!(install_anew("spring"), in_snapshot);
    assert_eq!(Some(&install_anew("stable-1.0")[1]), old_hotfix.as_ref());
    year.machine.json("repo verify");

    let history = year.machine.json("history -n 5000");
    let runs = history["runs"].as_array().unwrap();
    let counts = runs.iter().map(|run| text(&run["outcome"])).counts();
    println!("Outcomes of the runs: {counts:?}");
    assert_eq!(counts["failed"], 1);
}
