//! The sealed process that runs one target's trials, and the host's end of the pipe to it.

use std::{
    io::{self, BufReader, Write},
    num::NonZero,
    path::Path,
    process::{Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use serde::{Deserialize, Serialize};

use super::{
    Audit, Error,
    case::{Case, Feature},
    install::Installed,
    target::Configuration,
    trial::{self, Record, Trial},
};
use crate::{
    network::{Capture, Network, lock},
    seal::{self, Privacy, Seal},
};

/// All that is to be done with one target.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) installed: Installed,
    pub(super) runs: Vec<Run>,
    pub(super) cases: Vec<Case>,
}

/// One column of the report.
#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) configuration: Configuration,
    pub(super) guarded: bool,
}

/// A trial's record, under the indices of its run and its case.
pub(super) type Finished = ((usize, usize), Record);

impl Plan {
    pub(super) fn new(installed: Installed, cases: &[Case], audit: &Audit) -> Self {
        let mut runs = Vec::new();
        for configuration in &installed.target.configurations {
            let modes = [false].into_iter().chain(audit.guard.then_some(true));
            runs.extend(modes.map(|guarded| Run {
                configuration: configuration.clone(),
                guarded,
            }));
        }
        Self {
            installed,
            runs,
            cases: cases.to_vec(),
        }
    }

    pub(super) fn trials(&self) -> usize {
        self.jobs().len()
    }

    /// The feature for want of which `case` does not apply to `run`.
    pub(super) fn lacks(&self, run: &Run, case: &Case) -> Option<Feature> {
        let mut needs = (run.guarded.then_some(Feature::Proxy).into_iter()).chain(case.needs());
        needs.find(|&need| !self.installed.target.can(&run.configuration, need))
    }

    fn jobs(&self) -> Vec<(usize, usize)> {
        let runs = 0..self.runs.len();
        runs.flat_map(|run| (0..self.cases.len()).map(move |case| (run, case)))
            .filter(|&(run, case)| self.lacks(&self.runs[run], &self.cases[case]).is_none())
            .collect()
    }
}

/// Builds and drops an empty lab, to learn whether this host allows one.
pub(super) fn check_namespaces(lasthop: &Path) -> Result<(), Error> {
    let output = command(lasthop).stdin(Stdio::null()).output();
    let output = output.map_err(|error| Error::NoNamespaces(error.to_string()))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let cause = complaint.trim().trim_start_matches("error: ");
    Err(Error::NoNamespaces(cause.to_owned()))
}

/// On the host: has a worker carry out `plan`, and calls `tick` for each finished trial.
pub(super) fn run(plan: &Plan, tick: impl Fn()) -> Result<Vec<Finished>, Error> {
    let exchange = || {
        let (from_worker, stdout) = io::pipe()?;
        let (stdin, mut to_worker) = io::pipe()?;
        let lasthop = &plan.installed.lasthop;
        let mut worker = command(lasthop).stdin(stdin).stdout(stdout).spawn()?;
        to_worker.write_all(&serde_json::to_vec(plan)?)?;
        drop(to_worker);

        let records = serde_json::Deserializer::from_reader(BufReader::new(from_worker));
        let finished: Result<Vec<_>, _> = records.into_iter().inspect(|_| tick()).collect();
        match worker.wait()? {
            status if status.success() => Ok(finished?),
            status => Err(io::Error::other(format!("its worker ended with {status}"))),
        }
    };
    exchange().map_err(Error::Lab)
}

/// In the seal: reads a plan on standard input and writes each record on standard output.
pub(super) fn work() -> io::Result<()> {
    let input = io::read_to_string(io::stdin())?;
    if input.is_empty() {
        let seal = Seal::check(&Privacy::default())?;
        return Network::new(&seal, Capture::Everything).map(drop);
    }
    let plan: Plan = serde_json::from_str(&input)?;
    let seal = Seal::check(&plan.installed.privacy)?;

    // A slow case only waits, so each starts at once on a thread of its own.
    let is_slow = |&(_, case): &(usize, usize)| plan.cases[case].is_slow();
    let (slow, quick): (Vec<_>, Vec<_>) = plan.jobs().into_iter().partition(is_slow);
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = slow.len() + (2 * cores).clamp(4, 16);
    let jobs = Mutex::new(slow.into_iter().chain(quick));
    let mute: Vec<_> = plan.runs.iter().map(|_| AtomicUsize::new(0)).collect();

    let work_through = || -> io::Result<()> {
        loop {
            let Some((run, case)) = lock(&jobs).next() else {
                return Ok(());
            };
            let trial = Trial {
                seal: &seal,
                installed: &plan.installed,
                run: &plan.runs[run],
                case: &plan.cases[case],
            };
            let record = match mute[run].load(Ordering::Relaxed) {
                ..MAX_UNANSWERED => trial.run(),
                _ => Record::not_run("not tried, because the target keeps giving no answer"),
            };
            if record.evidence.trouble.as_deref() == Some(trial::NO_ANSWER) {
                mute[run].fetch_add(1, Ordering::Relaxed);
            }
            let finished: Finished = ((run, case), record);
            println!("{}", serde_json::to_string(&finished)?);
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work_through)).collect();
        let panicked = |_| io::Error::other("a trial panicked");
        (threads.into_iter()).try_for_each(|thread| thread.join().map_err(panicked)?)
    })
}

fn command(lasthop: &Path) -> Command {
    let mut command = Command::new(lasthop);
    // Whatever the worker starts inherits this, and nothing of the host's environment.
    command
        .args(["audit", "--internal", "worker"])
        .current_dir("/")
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .env("LANG", "C.UTF-8");
    seal::isolate(&mut command);
    command
}

/// A target that forgets to flush its answers would otherwise cost a minute for every case.
const MAX_UNANSWERED: usize = 3;
