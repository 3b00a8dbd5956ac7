//! A job's stages as orders and answers, which are the same here and on another machine.

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::{Artifact, Check};
use serde::{Deserialize, Serialize};

use crate::gates::{self, Gate, Verdict};
use crate::inputs::Supply;
use crate::spec::Description;
use crate::stages::{Built, Hear, Job, Packaged, Said};
use crate::trial;
use crate::verification::Gates;

#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    Build {
        description: Box<Description>,
        /// Only the changelog is new, so a staging tree that was kept will do.
        may_reuse: bool,
    },
    /// What was built last.
    Package {
        keeps_staging: bool,
    },
    Verify {
        gates: Box<Gates>,
        wanted: Vec<Gate>,
        packages: Vec<Artifact>,
    },
    /// For `check`: the build, short of compiling the project.
    Try(Box<Description>),
    /// For `check`: which gates can run.
    Probe(Box<Gates>),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Built(Built),
    Packaged(Packaged),
    Verdict(Verdict),
    Checks(Vec<Check>),
}

impl Order {
    pub fn description(&mut self) -> Option<&mut Description> {
        match self {
            Self::Build { description, .. } | Self::Try(description) => Some(description),
            _ => None,
        }
    }

    pub fn gates(&mut self) -> Option<&mut Gates> {
        match self {
            Self::Build { description, .. } | Self::Try(description) => {
                Some(&mut description.gates)
            }
            Self::Verify { gates, .. } | Self::Probe(gates) => Some(gates),
            Self::Package { .. } => None,
        }
    }
}

pub struct Worker<'a> {
    stop: &'a Stop,
    /// From the build to the packaging.
    built: Option<(Job<'a>, Built)>,
}

impl<'a> Worker<'a> {
    pub fn new(stop: &'a Stop) -> Self {
        Self { stop, built: None }
    }

    pub fn take(&mut self, order: Order, supply: &dyn Supply, hear: Hear) -> Result<Answer> {
        let stop = self.stop;
        Ok(match order {
            Order::Build { description, may_reuse } => {
                let job = Job::new(*description, supply, stop)?;
                let built = match job.kept().filter(|_| may_reuse) {
                    Some(built) => built,
                    None => job.build(supply, hear)?,
                };
                self.built = Some((job, built.clone()));
                Answer::Built(built)
            }
            Order::Package { keeps_staging } => {
                let (job, built) = self.built.take().context("nothing was built")?;
                let packaged = job.package(supply)?;
                fs::remove_tree(&job.description.needs_folder)?;
                match keeps_staging {
                    true => job.keep(&built)?,
                    false => fs::remove_tree(&job.folders.work)?,
                }
                Answer::Packaged(packaged)
            }
            Order::Verify { gates, wanted, packages } => {
                let mut log = |line: &str| drop(hear(Said::Line(line)));
                Answer::Verdict(gates.run(&wanted, &packages, supply, stop, &mut log)?)
            }
            Order::Try(description) => {
                Answer::Checks(trial::checks(&Job::new(*description, supply, stop)?, supply)?)
            }
            Order::Probe(gates) => {
                Answer::Checks(gates::probe(&gates.settings, &gates.sandbox, &gates.work, stop))
            }
        })
    }
}
