//! What is outside debwright: the config, the git remotes, the colleagues and the executor.

use std::fmt::Write;
use std::ops::Deref;

use super::library::Source;
use super::moves::{Edit, Setup};
use crate::executors::UNRELIABLE;
use crate::support::{PROGRAM, Scratch};

/// Records each ref that a push of debwright's has moved. Colleagues' pushes set `COLLEAGUE`.
const LOG_PUSHES: &str = "#!/bin/sh\n[ -n \"$COLLEAGUE\" ] || cat >>pushes\n";

pub struct Library {
    pub source: Source,
    /// Its name in the config. `None` once it is removed.
    pub project: Option<String>,
    /// The source before the newest commit, if that can still be purged.
    previous: Option<Source>,
    /// Commits that a force-push has removed from the branch.
    purged: Vec<String>,
    /// Colleagues' commits, each with the branch that must still contain it.
    protected: Vec<(&'static str, String)>,
}

pub struct Team {
    scratch: Scratch,
    pub setup: Setup,
    pub libraries: Vec<Library>,
}

impl Deref for Team {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Team {
    pub fn new(setup: Setup) -> Self {
        let library = |(index, dependencies): (usize, &&[usize])| {
            let source = Source::new(index, dependencies);
            let project = Some(source.name.to_owned());
            Library { source, project, previous: None, purged: Vec::new(), protected: Vec::new() }
        };
        let libraries = setup.dependencies.iter().enumerate().map(library).collect();
        let team = Self { scratch: Scratch::new(), setup, libraries };
        team.write("far.sh", format!("cd {}\n{UNRELIABLE}", team.path("").display()));
        for (index, Library { source: Source { name, .. }, .. }) in
            team.libraries.iter().enumerate()
        {
            team.write(&format!("{name}/versions.hpp"), "#define BUILD 100\n");
            team.write(&format!("{name}/LICENSE"), "Copyright 2026 Team\nAnyone may use this.\n");
            team.write_source(index);
            team.write(&format!("{name}.git/hooks/post-receive"), LOG_PUSHES);
            team.sh(&format!(
                "git init -q --template= --bare -b main {name}.git; chmod +x {name}.git/hooks/*
                cd {name}; git init -q --template= -b main; git add -A; git commit -qm Start
                git remote add origin ../{name}.git; COLLEAGUE=1 git push -qu origin main"
            ));
        }
        team.write_config("1h");
        team
    }

    /// `timeout` is that of the builds on the executor.
    pub fn write_config(&self, timeout: &str) {
        let mut text = format!(
            "state_dir = 'state'\napt.keep = {}\n[executor.far]\ncommand = ['bash', {:?}]\ndir = {:?}\nprogram = {PROGRAM:?}\n",
            self.setup.keep,
            self.path("far.sh"),
            self.path("far")
        );
        for (index, library) in self.libraries.iter().enumerate() {
            let Some(project) = &library.project else { continue };
            let needs = self.setup.dependencies[index].iter();
            let needs: Vec<_> =
                needs.map(|need| self.libraries[*need].project.as_ref().unwrap()).collect();
            let (name, land) = (library.source.name, self.setup.land[index]);
            writeln!(
                text,
                "[project.{project}]
                needs = {needs:?}
                source = {{ url = '{name}.git', branch = 'main' }}
                version = {{ file = 'versions.hpp', macro = 'BUILD', base = '1.0.0' }}
                package = {{ maintainer = 'Team <team@example.com>', description = 'a library', strip = false, compression = 'gzip:1' }}
                build.run = ['sh build.sh']
                build.cache = false
                commit.land = '{land}'"
            )
            .unwrap();
            if land == "review" {
                text += "commit.review_ref = 'refs/heads/bump'\ncommit.review_command = 'test ! -e forge-is-down'\n";
            }
            if self.setup.remote == Some(index) {
                writeln!(text, "executor = 'far'\nbuild.timeout = '{timeout}'").unwrap();
            }
        }
        self.write("config.toml", text);
    }

    fn write_source(&self, index: usize) {
        let source = &self.libraries[index].source;
        for (file, text) in source.files() {
            self.write(&format!("{}/{file}", source.name), text);
        }
    }

    /// Runs a colleague's script in the library's clone.
    fn as_colleague(&self, index: usize, script: &str) -> String {
        self.sh(&format!("cd {}; export COLLEAGUE=1\n{script}", self.libraries[index].source.name))
    }

    pub fn commit(&mut self, index: usize, edit: Edit) {
        let library = &mut self.libraries[index];
        library.previous = Some(library.source.clone());
        library.source.apply(edit);
        self.as_colleague(index, "git pull -q");
        self.write_source(index);
        let script =
            format!("git commit -qam \"{edit:?} $(date +%N)\"; git push -q; git rev-parse HEAD");
        let commit = self.as_colleague(index, &script);
        self.libraries[index].protected.push(("main", commit));
    }

    pub fn raise_build_number(&mut self, index: usize, number: usize) {
        let script = format!(
            "git pull -q; echo '#define BUILD {number}' >versions.hpp; git commit -qam Jump; git push -q"
        );
        self.as_colleague(index, &script);
        self.libraries[index].previous = None;
    }

    /// A script that pushes a colleague's commit, and notes its id in the file `raced`.
    pub fn race_script(&self, index: usize) -> String {
        format!(
            "[ -e raced ] || (cd {}; git pull -q; echo >>NOTES; git add NOTES; git commit -qm Race
            COLLEAGUE=1 git push -q; git rev-parse HEAD >../raced)",
            self.libraries[index].source.name
        )
    }

    pub fn note_race(&mut self, index: usize) {
        if let Ok(commit) = std::fs::read_to_string(self.path("raced")) {
            self.libraries[index].protected.push(("main", commit.trim().to_owned()));
            self.libraries[index].previous = None;
            std::fs::remove_file(self.path("raced")).unwrap();
        }
    }

    /// Rewinds the branch to before the last edit, and so also removes any bump above that.
    pub fn purge(&mut self, index: usize) {
        let library = &mut self.libraries[index];
        let Some(previous) = library.previous.take() else { return };
        let last_edit = library.protected.iter().rposition(|(branch, _)| *branch == "main");
        let (_, commit) = library.protected.remove(last_edit.unwrap());
        library.source = previous;
        library.purged.push(commit.clone());
        self.as_colleague(index, &format!("git reset -q --hard {commit}^; git push -qf"));
        self.commit(index, Edit::Comment);
    }

    /// Merges each review that merges cleanly and is based on the branch as it is now.
    pub fn merge_reviews(&mut self) {
        for index in 0..self.libraries.len() {
            if self.setup.land[index] == "review" {
                self.as_colleague(
                    index,
                    "git pull -q; git merge-base --is-ancestor origin/bump^ main 2>/dev/null || exit 0
                    if git merge -q --no-edit origin/bump; then git push -q; else git merge --abort; fi",
                );
                self.libraries[index].previous = None;
            }
        }
    }

    pub fn amend_review(&mut self, index: usize) {
        let commit = self.as_colleague(
            index,
            "git pull -q; git rev-parse -q --verify origin/bump >/dev/null || exit 0
            ! git merge-base --is-ancestor origin/bump main || exit 0
            git checkout -q origin/bump; echo $RANDOM >>NEWS; git add NEWS; git commit -q --amend --no-edit
            git push -qf origin HEAD:bump; git rev-parse HEAD; git checkout -q main",
        );
        let protected = &mut self.libraries[index].protected;
        if !commit.is_empty() {
            protected.retain(|(branch, _)| *branch == "main");
            protected.push(("bump main", commit));
        }
    }

    /// The colleague keeps any amendment elsewhere, and deletes the review's branch. Returns whether
    /// there was one.
    pub fn clear_amended_review(&mut self, index: usize) -> bool {
        let library = &mut self.libraries[index];
        let is_amended = library.protected.iter().any(|(branch, _)| *branch != "main");
        if is_amended {
            library.protected.retain(|(branch, _)| *branch == "main");
            self.scratch.sh(&format!("git -C {}.git branch -qD bump", library.source.name));
        }
        is_amended
    }

    /// No colleague's commit is lost, and debwright has pushed no purged commit to a branch that
    /// people read or merge.
    pub fn check_remotes(&self) {
        let mut script = String::new();
        for Library { source, purged, protected, .. } in &self.libraries {
            writeln!(script, "cd {}", self.path(&format!("{}.git", source.name)).display())
                .unwrap();
            for (branches, commit) in protected.iter().rev().take(2) {
                writeln!(script, "[ -n \"$(git branch --contains {commit} --list {branches})\" ] || {{ echo {commit} is lost; exit 1; }}").unwrap();
            }
            for commit in purged {
                writeln!(script, "for new in $(grep -sE 'heads/(main|bump)$' pushes | cut -d' ' -f2); do ! git merge-base --is-ancestor {commit} $new || {{ echo {commit} is back; exit 1; }}; done").unwrap();
            }
            script += "rm -f pushes\n";
        }
        self.sh(&script);
    }

    /// Whether the release was made from the branch as it is now, apart from build numbers.
    pub fn is_newest(&self, index: usize, commit: &str) -> bool {
        let name = self.libraries[index].source.name;
        let script = format!("git -C {name}.git diff --quiet {commit} main -- . ':!versions.hpp'");
        self.try_sh(&script).code == Some(0)
    }
}
