//! Opens the journal's file, migrates its schema and runs transactions.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::fs;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::ReleaseLine;
use debwright_model::config::StateDir;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Params, Row, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

/// Each entry raises the schema version by one. A released entry never changes.
const MIGRATIONS: &[M] = &[
    M::up(concat!(
        include_str!("schema.sql"),
        include_str!("outbox.sql"),
        include_str!("requests.sql")
    )),
    M::up(include_str!("attempts.sql")),
    M::up(include_str!("targets.sql")),
    M::up(include_str!("releases.sql")),
    M::up(include_str!("mentions.sql")),
    M::up(include_str!("action_hints.sql")),
    M::up(include_str!("branches.sql")),
    M::up(include_str!("rechecks.sql")),
];

/// A connection to the journal.
pub struct Journal {
    pub(super) db: Connection,
    pub(super) state: StateDir,
}

impl Journal {
    /// Opens the journal, and creates or migrates it if necessary.
    pub fn open(state: &StateDir) -> Result<Self> {
        fs::create_dir(state.path(), 0o755)?;
        let db = connect(state).map_err(|error| explain_open_error(error, &state.journal()))?;
        Ok(Self { db, state: state.clone() })
    }

    /// Checks the journal for corruption. This reads the whole file.
    pub fn check_integrity(&self) -> Result<()> {
        let verdict: String = self.db.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        ensure!(
            verdict == "ok",
            "the journal {} is damaged: {verdict}",
            self.state.journal().display()
        );
        Ok(())
    }

    /// Runs `work` in a transaction, so that either all of its writes happen or none. A nested call
    /// joins the outer transaction.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.db.is_autocommit() {
            return work();
        }
        let context = || format!("cannot write the journal {}", self.state.journal().display());
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)
            .with_context(context)?;
        let value = work()?;
        transaction.commit().with_context(context)?;
        Ok(value)
    }

    /// Executes a statement through the statement cache. Use this for statements that a run repeats
    /// at each step, because compiling them takes longer than running them.
    pub(super) fn write(&self, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
        self.db.prepare_cached(sql)?.execute(values)
    }
}

fn explain_open_error(error: anyhow::Error, path: &Path) -> anyhow::Error {
    let code = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
    let path = path.display();
    if matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) {
        error.context(format!("the journal {path} is damaged and was left unchanged")).hint(
            "restore the journal from a backup, or move it away to start a new journal; no build \
             number is reused either way",
        )
    } else {
        error.context(format!("cannot open the journal {path}"))
    }
}

fn connect(state: &StateDir) -> Result<Connection> {
    let path = state.journal();
    let size = || path.metadata().map(|metadata| metadata.len());
    let acquire_lock = || Lock::acquire(&state.lock("journal"), &Stop::default(), || {});

    let mut lock = None;
    if !size().is_ok_and(|size| size > 0) {
        lock = Some(acquire_lock()?);
        match size() {
            // SQLite would treat the empty file as a new database.
            Ok(0) if state.runs().exists() => bail!(
                Diagnostic::new("the file is empty although there are runs, so it is damaged")
                    .hint("restore the journal from a backup, or delete it to start a new one")
            ),
            Ok(_) => {}
            // Create the file here, because SQLite would make it world-readable.
            Err(_) => {
                drop(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?);
            }
        }
    }

    let mut db = Connection::open(&path)?;
    db.busy_timeout(Duration::from_secs(30))?;
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version as usize <= MIGRATIONS.len(),
        Diagnostic::new(format!(
            "a newer debwright wrote the file (it has schema {version}, and this version supports \
             schema {})",
            MIGRATIONS.len()
        ))
        .hint("upgrade debwright")
    );
    db.pragma_update(None, "synchronous", "FULL")?;
    db.pragma_update(None, "foreign_keys", true)?;
    if (version as usize) < MIGRATIONS.len() {
        let _lock = match lock {
            Some(lock) => lock,
            None => acquire_lock()?,
        };
        db.pragma_update(None, "journal_mode", "WAL")?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut db)?;
    }
    Ok(db)
}

/// Returns the value of the column `branch` for a line.
pub(super) fn branch_column(line: &ReleaseLine) -> &str {
    line.branch.as_ref().map_or("", |branch| branch.as_str())
}

/// Reads a text column and parses it.
pub(super) fn parsed<T: FromStr<Err: ToString>>(row: &Row, index: usize) -> rusqlite::Result<T> {
    row.get::<_, String>(index)?.parse().map_err(|error: T::Err| {
        rusqlite::Error::FromSqlConversionFailure(index, Type::Text, error.to_string().into())
    })
}

/// Reads a text column that may be NULL, and parses it.
pub(super) fn parsed_optional<T: FromStr<Err: ToString>>(
    row: &Row,
    index: usize,
) -> rusqlite::Result<Option<T>> {
    match row.get::<_, Option<String>>(index)? {
        Some(_) => parsed(row, index).map(Some),
        None => Ok(None),
    }
}
