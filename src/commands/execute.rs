//! Runs a command and returns its answer.

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_base::text::shell_quote;
use debwright_engine::bisect::{self, Bisection};
use debwright_engine::channels::requests::{PromotionRequest, RollbackRequest, Selection};
use debwright_engine::channels::{promotion, rollback};
use debwright_engine::driver::cancel;
use debwright_engine::journal::{Automation, Journal};
use debwright_engine::queries::diff::Diff;
use debwright_engine::queries::find::SearchResult;
use debwright_engine::queries::status::{History, RunDetail, Status};
use debwright_engine::release::local;
use debwright_engine::release::options::Options;
use debwright_engine::session::Session;
use debwright_engine::stacks::{batch, rebuilds};
use debwright_engine::{notify, recheck};
use debwright_model::Trigger;
use debwright_model::config::{Config, Project};
use debwright_model::notes::Notes;
use debwright_repository::Repository;
use itertools::Itertools;
use jiff::Timestamp;

use super::answer::Answer;
use super::command::{
    BisectArgs, Command, DiffArgs, FindArgs, HistoryArgs, NotifyCommand, PauseArgs, PromoteArgs,
    ReleaseArgs, RollbackArgs,
};
use super::{check, logs, repo};

/// Runs the command in this process, which is either the CLI or the daemon.
pub fn execute(command: Command, session: Session) -> Result<Answer> {
    let config = session.config;
    let journal = || Journal::open(&config.state);
    Ok(match command {
        Command::Check => Answer::Checked(check::run(session)?),
        Command::Release(args) => make_release(args, session)?,
        Command::Build(args) => {
            let project = config.project(args.project.as_deref())?;
            let out = std::path::absolute(&args.out)?;
            Answer::Built(local::build(
                session,
                project,
                args.target.as_deref(),
                args.revision,
                &out,
            )?)
        }
        Command::Reproduce(args) => Answer::Reproduced(local::reproduce(session, args.run)?),
        Command::Cancel(args) => Answer::Cancelled(cancel::cancel(session, args.run)?),
        Command::Promote(args) => promote(args, session)?,
        Command::Rollback(args) => roll_back(args, session)?,
        Command::Pause(args) => {
            set_paused(args, Some(format!("paused by {}", session.caller)), config)?
        }
        Command::Unpause(args) => set_paused(args, None, config)?,
        Command::Status => Answer::Status {
            status: Status::read(config, &journal()?, Timestamp::now())?,
            daemon_runs: Lock::is_held(&config.state.lock("daemon")),
            config: config.path.clone(),
        },
        Command::History(HistoryArgs { project, limit, before }) => {
            let project = project.map(|name| config.project(Some(&name))).transpose()?;
            let name = project.map(|project| &project.name);
            Answer::History(History::read(&journal()?, name, before, limit)?)
        }
        Command::Show(args) => Answer::Shown(RunDetail::read(&journal()?, args.run)?),
        Command::Diff(DiffArgs { from, to, project }) => {
            Answer::Compared(Diff::read(config, &journal()?, project.as_deref(), (&from, &to))?)
        }
        Command::Find(FindArgs { text, project }) => Answer::Found(SearchResult::read(
            config,
            &journal()?,
            project.as_deref(),
            &text.join(" "),
        )?),
        Command::Bisect(args) => Answer::Bisected(run_bisection(&args, session)?),
        Command::Recheck(args) => Answer::Rechecked(recheck::recheck(
            session,
            args.project.as_deref(),
            args.channel.as_ref(),
        )?),
        Command::Logs(args) => {
            logs::send(args, session)?;
            Answer::Logged
        }
        Command::Repo(command) => {
            let (done, sync_failure) = repo::run(command, session)?;
            Answer::Repo { done, sync_failure }
        }
        Command::Notify(NotifyCommand::Test { endpoint }) => {
            Answer::Tested(notify::test(config, endpoint.as_deref(), session.stop)?)
        }
        Command::Notify(NotifyCommand::Flush) => {
            Answer::Flushed(notify::flush(config, session.stop)?)
        }
        Command::Notify(NotifyCommand::List { limit }) => {
            // Opening a missing journal would create it.
            let has_no_journal = matches!(config.state.journal().try_exists(), Ok(false));
            let deliveries =
                if has_no_journal { Vec::new() } else { journal()?.recent_deliveries(limit)? };
            Answer::Deliveries(deliveries)
        }
    })
}

fn make_release(args: ReleaseArgs, session: Session) -> Result<Answer> {
    let options = Options {
        force: args.force,
        number_request: args.number_request(),
        drops_changes: args.drop_changes,
        only_source: args.only_source.as_deref().map(str::parse).transpose()?,
        ..Options::plain(Trigger::Manual)
    };
    if args.all {
        let runs = if args.dry_run {
            batch::dry_run_all(session, options)?
        } else {
            batch::release_all(session, options, args.accept_abi_break)?
        };
        return Ok(Answer::Several { runs, subject: None });
    }

    let project =
        session.config.project(args.project.as_deref())?.on_branch(args.branch.as_ref())?;
    let (report, notes) = if args.dry_run {
        local::dry_run(session, project, options)?
    } else {
        (rebuilds::release(session, project, options, args.accept_abi_break)?, Notes::default())
    };
    Ok(Answer::Released {
        report,
        notes,
        repository: Repository::new(session.config).dir().to_owned(),
    })
}

fn promote(args: PromoteArgs, session: Session) -> Result<Answer> {
    let PromoteArgs {
        version,
        to,
        project,
        with_needs,
        from,
        soaked,
        accept_abi_break,
        drop_changes,
        ..
    } = args;
    let named_release = || {
        promotion::resolve_release(
            session.config,
            project.as_deref(),
            version.as_deref().unwrap_or_default(),
        )
    };
    let selection = match from {
        Some(from) => Selection::All(from),
        None if soaked => Selection::Soaked,
        None if with_needs => Selection::WithDependencies(named_release()?),
        None => Selection::Release(named_release()?),
    };

    let request = PromotionRequest { selection, to, accept_abi_break, drop_changes };
    let runs = promotion::promote(session, &request, None)?;
    Ok(match (request.selection, runs.last().cloned()) {
        (Selection::Release(_), Some(report)) => Answer::Promoted(report),
        (Selection::WithDependencies(_), subject) => Answer::Several { runs, subject },
        _ => Answer::Several { runs, subject: None },
    })
}

fn roll_back(args: RollbackArgs, session: Session) -> Result<Answer> {
    let RollbackArgs { version, channel, project, with_dependants, all_releases } = args;
    let base_request = rollback::resolve_release(
        session,
        project.as_deref(),
        version.as_deref(),
        channel.as_ref(),
    )?;
    let request = RollbackRequest { with_dependants, all_releases, ..base_request };
    Ok(Answer::RolledBack {
        done: rollback::rollback(session, &request, None)?,
        grace: session.config.apt.grace.0,
    })
}

fn run_bisection(args: &BisectArgs, session: Session) -> Result<Bisection> {
    let command = match &args.command[..] {
        [line] => line.clone(),
        words => words.iter().map(shell_quote).join(" "),
    };
    let request = bisect::Request {
        project: args.project.as_deref(),
        good: &args.good,
        bad: &args.bad,
        command: &command,
        target: args.target.as_deref(),
        executor: args.executor.as_ref(),
    };
    bisect::bisect(session, &request)
}

/// Starts a pause for the given reason, or ends the pause if the reason is `None`.
fn set_paused(args: PauseArgs, reason: Option<String>, config: &Config) -> Result<Answer> {
    let automation = args.resolve(config)?;
    let journal = Journal::open(&config.state)?;
    let was_paused = journal.pause_of(&automation)?.is_some();
    journal.set_paused(&automation, reason.as_deref())?;

    let is_related = |line: &&Project| match &automation {
        Automation::Releases(own) => line.name == own.project,
        Automation::PromotionsInto(channel) => line.channel == *channel,
    };
    let lines = config
        .lines_in_order()
        .into_iter()
        .filter(is_related)
        .map(|line| Automation::Releases(line.line()));
    let promotions = config
        .scheduled_promotions()
        .map(|(channel, _)| Automation::PromotionsInto(channel.clone()));
    let mut still_paused = Vec::new();
    for other in lines.chain(promotions) {
        if journal.pause_of(&other)?.is_some() {
            still_paused.push(other);
        }
    }
    Ok(Answer::Paused { automation, reason, was_paused, still_paused })
}
