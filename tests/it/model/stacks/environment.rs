//! The real environment of a stack: the config, the git remotes, the colleagues and the executor.

use std::fmt::Write;
use std::ops::Deref;

use super::operations::{Edit, Setup};
use super::source::Source;
use crate::executors::UNRELIABLE;
use crate::support::{PROGRAM, Scratch};

/// A git hook that logs each ref that debwright pushes. Colleagues set `COLLEAGUE` to bypass it.
const LOG_PUSHES: &str = "#!/bin/sh\n[ -n \"$COLLEAGUE\" ] || cat >>pushes\n";

/// A colleague's commit, which debwright must not remove.
struct ProtectedCommit {
    id: String,
    /// Whether the commit amends a review. Such a commit may be on `bump` instead of `main`.
    is_amendment: bool,
}

pub struct Library {
    pub source: Source,
    /// The project's name in the config, or `None` once the project is removed.
    pub project: Option<String>,
    /// The source before the newest commit, if that commit can still be purged.
    previous: Option<Source>,
    /// Commits that a force-push has removed from the branch.
    purged: Vec<String>,
    protected: Vec<ProtectedCommit>,
}

impl Library {
    fn protect(&mut self, id: String) {
        self.protected.push(ProtectedCommit { id, is_amendment: false });
    }
}

pub struct Environment {
    scratch: Scratch,
    pub setup: Setup,
    pub libraries: Vec<Library>,
}

impl Deref for Environment {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Environment {
    pub fn new(setup: Setup) -> Self {
        let library = |(index, dependencies): (usize, &&[usize])| {
            let source = Source::new(index, dependencies);
            let project = Some(source.name.to_owned());
            Library { source, project, previous: None, purged: Vec::new(), protected: Vec::new() }
        };
        let libraries = setup.dependencies.iter().enumerate().map(library).collect();
        let environment = Self { scratch: Scratch::new(), setup, libraries };
        environment.write("far.sh", format!("cd {}\n{UNRELIABLE}", environment.path("").display()));
        for (index, library) in environment.libraries.iter().enumerate() {
            let name = library.source.name;
            environment.write(&format!("{name}/versions.hpp"), "#define BUILD 100\n");
            environment
                .write(&format!("{name}/LICENSE"), "Copyright 2026 Team\nAnyone may use this.\n");
            environment.write_source(index);
            environment.write(&format!("{name}.git/hooks/post-receive"), LOG_PUSHES);
            environment.sh(&format!(
                "git init -q --template= --bare -b main {name}.git; chmod +x {name}.git/hooks/*
                cd {name}; git init -q --template= -b main; git add -A; git commit -qm Start
                git remote add origin ../{name}.git; COLLEAGUE=1 git push -qu origin main"
            ));
        }
        environment.write_config();
        environment
    }

    pub fn write_config(&self) {
        self.write_config_with_timeout("1h");
    }

    /// Writes the config with this timeout for the builds on the executor.
    pub fn write_config_with_timeout(&self, timeout: &str) {
        let mut text = format!(
            "state_dir = 'state'\napt.keep = {}\n[executor.far]\ncommand = ['bash', {:?}]\n\
             dir = {:?}\nprogram = {PROGRAM:?}\n",
            self.setup.keep,
            self.path("far.sh"),
            self.path("far")
        );
        for (index, library) in self.libraries.iter().enumerate() {
            let Some(project) = &library.project else { continue };
            let needs: Vec<_> = self.setup.dependencies[index]
                .iter()
                .map(|dependency| self.libraries[*dependency].project.as_ref().unwrap())
                .collect();
            let name = library.source.name;
            let land = self.setup.land[index];
            writeln!(
                text,
                "[project.{project}]
                needs = {needs:?}
                source = {{ url = '{name}.git', branch = 'main' }}
                version = {{ file = 'versions.hpp', macro = 'BUILD', base = '1.0.0' }}
                package = {{ maintainer = 'Team <team@example.com>', description = 'a \
                library', strip = false, compression = 'gzip:1' }}
                build.run = ['sh build.sh']
                build.cache = false
                commit.land = '{land}'"
            )
            .unwrap();
            if land == "review" {
                text += "commit.review_ref = 'refs/heads/bump'\n\
                     commit.review_command = 'test ! -e forge-is-down'\n";
            }
            if self.setup.on_executor == Some(index) {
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
        self.libraries[index].protect(commit);
    }

    pub fn raise_build_number(&mut self, index: usize, number: usize) {
        let script = format!(
            "git pull -q; echo '#define BUILD {number}' >versions.hpp; git commit -qam Jump; \
             git push -q"
        );
        self.as_colleague(index, &script);
        self.libraries[index].previous = None;
    }

    /// Returns a script that pushes a colleague's commit, and writes its id to the file `raced`.
    pub fn race_script(&self, index: usize) -> String {
        format!(
            "[ -e raced ] || (cd {}; git pull -q; echo >>NOTES; git add NOTES; git commit -qm Race
            COLLEAGUE=1 git push -q; git rev-parse HEAD >../raced)",
            self.libraries[index].source.name
        )
    }

    /// Protects the commit that the race script has pushed, if the script has run.
    pub fn record_race(&mut self, index: usize) {
        if let Ok(commit) = std::fs::read_to_string(self.path("raced")) {
            self.libraries[index].protect(commit.trim().to_owned());
            self.libraries[index].previous = None;
            std::fs::remove_file(self.path("raced")).unwrap();
        }
    }

    /// Rewinds the branch to before the last edit, and so also removes any later bump.
    pub fn purge(&mut self, index: usize) {
        let library = &mut self.libraries[index];
        let Some(previous) = library.previous.take() else { return };
        let last_edit = library.protected.iter().rposition(|commit| !commit.is_amendment);
        let commit = library.protected.remove(last_edit.unwrap()).id;
        library.source = previous;
        library.purged.push(commit.clone());
        self.as_colleague(index, &format!("git reset -q --hard {commit}^; git push -qf"));
        self.commit(index, Edit::Comment);
    }

    /// Merges each review that merges cleanly and is based on the current branch.
    pub fn merge_reviews(&mut self) {
        for index in 0..self.libraries.len() {
            if self.setup.land[index] == "review" {
                self.as_colleague(
                    index,
                    "git pull -q; git merge-base --is-ancestor origin/bump^ main 2>/dev/null \
                     || exit 0
                    if git merge -q --no-edit origin/bump; then git push -q; \
                    else git merge --abort; fi",
                );
                self.libraries[index].previous = None;
            }
        }
    }

    /// Amends the library's open review, if it has one.
    pub fn amend_review(&mut self, index: usize) {
        let commit = self.as_colleague(
            index,
            "git pull -q; git rev-parse -q --verify origin/bump >/dev/null || exit 0
            ! git merge-base --is-ancestor origin/bump main || exit 0
            git checkout -q origin/bump; echo $RANDOM >>NEWS; git add NEWS; \
            git commit -q --amend --no-edit
            git push -qf origin HEAD:bump; git rev-parse HEAD; git checkout -q main",
        );
        let protected = &mut self.libraries[index].protected;
        if !commit.is_empty() {
            protected.retain(|commit| !commit.is_amendment);
            protected.push(ProtectedCommit { id: commit, is_amendment: true });
        }
    }

    /// Deletes the review's branch if a colleague has amended it, as if the colleague had saved the
    /// amendment elsewhere. Returns whether there was an amendment.
    pub fn clear_amended_review(&mut self, index: usize) -> bool {
        let library = &mut self.libraries[index];
        let is_amended = library.protected.iter().any(|commit| commit.is_amendment);
        if is_amended {
            library.protected.retain(|commit| !commit.is_amendment);
            self.scratch.sh(&format!("git -C {}.git branch -qD bump", library.source.name));
        }
        is_amended
    }

    /// Checks that no colleague's commit is lost, and that debwright has pushed no purged commit to
    /// a branch that people read or merge.
    pub fn check_remotes(&self) {
        let mut script = String::new();
        for Library { source, purged, protected, .. } in &self.libraries {
            writeln!(script, "cd {}", self.path(&format!("{}.git", source.name)).display())
                .unwrap();
            for ProtectedCommit { id, is_amendment } in protected.iter().rev().take(2) {
                let branches = if *is_amendment { "bump main" } else { "main" };
                writeln!(
                    script,
                    "[ -n \"$(git branch --contains {id} --list {branches})\" ] || \
                     {{ echo {id} is lost; exit 1; }}"
                )
                .unwrap();
            }
            for commit in purged {
                writeln!(
                    script,
                    "for new in $(grep -sE 'heads/(main|bump)$' pushes | cut -d' ' -f2); do \
                     ! git merge-base --is-ancestor {commit} $new || \
                     {{ echo {commit} is back; exit 1; }}; done"
                )
                .unwrap();
            }
            script += "rm -f pushes\n";
        }
        self.sh(&script);
    }

    /// Returns whether the commit has the same files as the branch, apart from the build number.
    pub fn matches_branch(&self, index: usize, commit: &str) -> bool {
        let name = self.libraries[index].source.name;
        let script = format!("git -C {name}.git diff --quiet {commit} main -- . ':!versions.hpp'");
        self.try_sh(&script).code == Some(0)
    }
}
