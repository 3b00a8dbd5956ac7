//! Opening the journal's file, its schema, and transactions.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::config::StateDir;
use rusqlite::{Connection, Params, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

/// Each entry takes the schema one version up. A released entry never changes.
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
];

pub struct Journal {
    pub(super) db: Connection,
    pub(super) state: StateDir,
}

impl Journal {
    /// Opens the journal, and creates or migrates it if need be.
    pub fn open(state: &StateDir) -> Result<Self> {
        debwright_base::fs::create_dir(state.path(), 0o755)?;
        let path = state.journal();
        let db = connect(state).map_err(|error| {
            use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
            let code = error.chain().find_map(|e| e.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
            error.context(match code {
                Some(DatabaseCorrupt | NotADatabase) => format!(
                    "the journal {} is damaged and was left as it is. Restore it from a backup, or move it \
                     away to start a new one; no number is used twice either way",
                    path.display()
                ),
                _ => format!("cannot open the journal {}", path.display()),
            })
        })?;
        Ok(Self { db, state: state.clone() })
    }

    /// Reads the whole file.
    pub fn check_integrity(&self) -> Result<()> {
        let verdict: String = self.db.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        ensure!(
            verdict == "ok",
            "the journal {} is damaged: {verdict}",
            self.state.journal().display()
        );
        Ok(())
    }

    /// Does all that `work` writes, or none of it. Inside another transaction it is part of that.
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

    /// For a statement that a run repeats at each step: compiling it takes longer than running it.
    pub(super) fn write(&self, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
        self.db.prepare_cached(sql)?.execute(values)
    }
}

fn connect(state: &StateDir) -> Result<Connection> {
    let path = state.journal();
    let size = || path.metadata().map(|metadata| metadata.len());
    let mut alone = None;
    if !size().is_ok_and(|size| size > 0) {
        alone = Some(Lock::acquire(&state.lock("journal"), &Stop::default(), || {})?);
        match size() {
            // SQLite would take it for a new one.
            Ok(0) if state.runs().exists() => bail!(
                "it is empty, so it is damaged. Restore it from a backup, or delete it to start a new one"
            ),
            Ok(_) => {}
            // SQLite would make it world-readable.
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
        "a newer debwright wrote it (schema {version}; this one knows {}). Upgrade debwright",
        MIGRATIONS.len()
    );
    db.pragma_update(None, "synchronous", "FULL")?;
    db.pragma_update(None, "foreign_keys", true)?;
    if (version as usize) < MIGRATIONS.len() {
        let _alone = alone
            .map_or_else(|| Lock::acquire(&state.lock("journal"), &Stop::default(), || {}), Ok)?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut db)?;
    }
    Ok(db)
}

/// Reads a text column into any type that parses.
pub(super) fn parsed<T: std::str::FromStr<Err: ToString>>(
    row: &rusqlite::Row,
    index: usize,
) -> rusqlite::Result<T> {
    row.get::<_, String>(index)?.parse().map_err(|error: T::Err| {
        rusqlite::Error::FromSqlConversionFailure(
            index,
            rusqlite::types::Type::Text,
            error.to_string().into(),
        )
    })
}
