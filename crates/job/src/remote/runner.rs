//! Our end of a job on another machine. It takes the same orders as a local worker.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use debwright_base::stop::Stop;
use debwright_base::text;
use debwright_base::users::caller;
use debwright_model::Architecture;

use super::launch::{Carrier, Ticket, user_advice};
use super::messages::{Consignment, FromJob, Greeting, Setup, packages_in};
use super::provider::{Offered, Stock};
use super::validation::{self, Expected};
use super::wire;
use crate::{Answer, Hear, Order, Said};

/// Of one order. They are kept, and the log's lines are not.
const MAX_WARNINGS: usize = 100;
const MAX_LINE: usize = 64 << 10;

pub struct Link {
    carrier: Carrier,
    pub architecture: &'static Architecture,
    /// What that machine calls the job's user.
    user: Option<String>,
    offered: Offered,
    /// From the build to the packaging.
    expected: Option<Expected>,
    longest_step: Duration,
    stop: Stop,
}

impl Link {
    /// Returns once the job runs.
    pub fn open(ticket: &Ticket, stop: &Stop, hear: Hear) -> Result<Self> {
        let mut carrier = Carrier::start(ticket, stop, &mut |it| hear(Said::Placed(it.clone())))?;
        let greeting =
            wire::receive(&mut carrier.stream).with_context(|| format!("on {}", ticket.name));
        let Greeting { architecture, node, job, user } =
            greeting.map_err(|error| carrier.explain(error, stop))?;
        carrier.placement.node = Some(text::line(&node, 100));
        carrier.placement.job = job.map(|job| text::line(&job, 100));
        hear(Said::Placed(carrier.placement.clone()))?;

        let architecture =
            Architecture::named(&text::line(&architecture, 100)).map_err(|why| anyhow!(why))?;
        let (offered, stop) = (Offered::default(), stop.clone());
        let longest_step = ticket.longest_step;
        let mut link =
            Self { carrier, architecture, user, offered, expected: None, longest_step, stop };
        let dir = PathBuf::from(ticket.executor.dir.trim());
        link.talk(|link| {
            let kept_as = ticket.is_kept.then(|| ticket.job_name.clone());
            wire::send(link.carrier.stream.get_mut(), &Setup { dir, kept_as })?;
            match wire::receive(&mut link.carrier.stream)? {
                FromJob::Ready => Ok(Ok(())),
                FromJob::Failed(fault) => Err(validation::error(fault)),
                _ => bail!("the job has answered out of turn"),
            }
        })?;
        Ok(link)
    }

    /// Such as "on n2 (cluster, job 17)".
    pub fn place(&self) -> String {
        self.carrier.placement.place()
    }

    /// Under Slurm, the job has our user's id, whatever that means on the node.
    pub fn user_problem(&self) -> Option<String> {
        let node = self.carrier.placement.node.as_ref()?;
        let what = match &self.user {
            Some(user) if *user == caller() => return None,
            Some(user) => format!("has given its id to {}", text::line(user, 100)),
            None => "lacks it".to_owned(),
        };
        Some(format!("{} {node} {what}.", user_advice()))
    }

    /// The inner error is the job's own, and reads as it would here. The outer one gets the place.
    fn talk<T>(&mut self, talk: impl FnOnce(&mut Self) -> Result<Result<T>>) -> Result<T> {
        self.carrier.is_idle = false;
        self.carrier.stream.get_mut().limit_talk(self.longest_step);
        let talked = talk(self).with_context(|| self.place());
        self.carrier.is_idle = talked.is_ok();
        talked.map_err(|error| self.carrier.explain(error, &self.stop))?
    }

    pub fn take(&mut self, mut order: Order, stock: Stock, hear: Hear) -> Result<Answer> {
        if let Some(description) = order.description() {
            self.expected = Some(Expected::of(description));
        }
        let consignment = self.consign(order, stock)?;
        self.talk(|link| {
            let stream = &mut link.carrier.stream;
            wire::send(stream.get_mut(), &consignment)?;
            let mut warnings = 0;
            loop {
                match wire::receive(stream)? {
                    FromJob::Line(text) => {
                        text.split('\n').try_for_each(|line| {
                            hear(Said::Line(&line[..line.floor_char_boundary(MAX_LINE)]))
                        })?;
                    }
                    FromJob::Warning(text) if warnings < MAX_WARNINGS => {
                        warnings += 1;
                        hear(Said::Warning(validation::text(&text)))?;
                    }
                    FromJob::Warning(_) => {}
                    FromJob::Ask(question) => {
                        link.offered.answer(question, stock, stream.get_mut(), hear)?
                    }
                    FromJob::Done(answer) => {
                        let expected = link.expected.as_ref();
                        return validation::answer(answer, &consignment.order, expected, stream)
                            .map(Ok);
                    }
                    FromJob::Failed(fault) => return Ok(Err(validation::error(fault))),
                    FromJob::Ready => bail!("the job has answered out of turn"),
                }
            }
        })
    }

    fn consign(&mut self, mut order: Order, stock: Stock) -> Result<Consignment> {
        let packages = packages_in(&mut order).into_iter();
        let packages =
            packages.map(|(path, blob)| self.offered.file(path, blob)).collect::<Result<_>>()?;
        let (mut system, mut bare) = (None, None);
        if let Some(gates) = order.gates().filter(|gates| !gates.sandbox.is_on_host()) {
            let mut root = |folder: &Path| self.offered.root(folder, stock.listings, &self.stop);
            system = Some(root(gates.sandbox.system_folder())?);
            let roots = gates.sandbox.roots.as_ref();
            bare = roots.and_then(|roots| roots.bare.as_deref()).map(root).transpose()?;
        }
        Ok(Consignment { order, packages, system, bare })
    }
}
