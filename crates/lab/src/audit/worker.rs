//! The sealed process that runs one target's trials, and the host's end of the pipe to it.

use std::{
    collections::BTreeMap,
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
    server::{self, Server},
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
    /// The way in, if the target is a server.
    pub(super) path: Option<server::Path>,
    pub(super) guarded: bool,
}

/// The indices of a run and a case.
type Job = (usize, usize);

pub(super) type Finished = (Job, Record);

impl Plan {
    pub(super) fn new(installed: Installed, cases: &[Case], audit: &Audit) -> Self {
        let mut runs = Vec::new();
        for configuration in &installed.target.configurations {
            for guarded in [false].into_iter().chain(audit.guard.then_some(true)) {
                let paths = installed.target.paths(&audit.paths).into_iter();
                runs.extend(paths.map(|path| Run {
                    configuration: configuration.clone(),
                    path,
                    guarded,
                }));
            }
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

    /// Why `case` does not apply to `run`, if it does not.
    pub(super) fn exemption(&self, run: &Run, case: &Case) -> Option<String> {
        let mut needs = (run.guarded.then_some(Feature::Proxy).into_iter()).chain(case.needs());
        if let Some(need) = needs.find(|&need| !self.installed.target.can(&run.configuration, need))
        {
            return Some(format!("The target does not have the feature `{need}`."));
        }
        let only = &run.configuration.cases;
        if !only.is_empty() && !only.iter().any(|pattern| case.matches(pattern)) {
            return Some("This configuration is for other cases.".to_owned());
        }
        let path = run.path.as_ref();
        if case.later.is_some() && !path.is_some_and(server::Path::registers_first) {
            return Some("This path registers and sends in one step.".to_owned());
        }
        path.filter(|path| path.adapt(case).is_none())
            .map(|_| "This path takes no such credentials.".to_owned())
    }

    fn trial<'a>(&'a self, seal: &'a Seal, (run, case): Job) -> Trial<'a> {
        Trial {
            seal,
            installed: &self.installed,
            run: &self.runs[run],
            case: &self.cases[case],
        }
    }

    /// Jobs that can share a running server, because they start it the same way.
    fn sessions(&self) -> Vec<Vec<Job>> {
        let mut jobs = self.jobs();
        jobs.sort_by_key(|&(_, case)| case);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for job in jobs {
            let (run, case) = (&self.runs[job.0], &self.cases[job.1]);
            let environment = (!case.is_slow(), case.proxy, &case.no_proxy);
            groups
                .entry((environment, &run.configuration.name, run.guarded))
                .or_default()
                .push(job);
        }
        let sessions = groups.iter().flat_map(|(((is_quick, ..), ..), jobs)| {
            jobs.chunks(if *is_quick {
                QUICK_PER_SESSION
            } else {
                SLOW_PER_SESSION
            })
        });
        sessions.map(<[Job]>::to_vec).collect()
    }

    fn jobs(&self) -> Vec<Job> {
        let runs = 0..self.runs.len();
        runs.flat_map(|run| (0..self.cases.len()).map(move |case| (run, case)))
            .filter(|&(run, case)| self.exemption(&self.runs[run], &self.cases[case]).is_none())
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
    match &plan.installed.target.server {
        Some(server) => try_server(&plan, server, &seal),
        None => try_sender(&plan, &seal),
    }
}

fn try_sender(plan: &Plan, seal: &Seal) -> io::Result<()> {
    let mute: Vec<_> = plan.runs.iter().map(|_| AtomicUsize::new(0)).collect();
    let is_slow = |job: &Job| plan.cases[job.1].is_slow();
    in_parallel(plan.jobs(), is_slow, |job| {
        let record = match mute[job.0].load(Ordering::Relaxed) {
            ..trial::MAX_UNANSWERED => plan.trial(seal, job).run(),
            _ => Record::not_run(trial::KEEPS_SILENT),
        };
        if record.evidence.trouble.as_deref() == Some(trial::NO_ANSWER) {
            mute[job.0].fetch_add(1, Ordering::Relaxed);
        }
        hand_in((job, record))
    })
}

fn try_server(plan: &Plan, server: &Server, seal: &Seal) -> io::Result<()> {
    let is_slow = |jobs: &Vec<Job>| jobs.iter().any(|job| plan.cases[job.1].is_slow());
    in_parallel(plan.sessions(), is_slow, |jobs| {
        let trials: Vec<_> = jobs.iter().map(|&job| plan.trial(seal, job)).collect();
        trial::run_session(server, &trials, |index, record| {
            hand_in((jobs[index], record))
        })
    })
}

/// Slow work only waits, so each piece of it starts at once on a thread of its own.
fn in_parallel<T: Send>(
    pieces: Vec<T>,
    is_slow: impl Fn(&T) -> bool,
    work: impl Fn(T) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let (slow, quick): (Vec<_>, Vec<_>) = pieces.into_iter().partition(is_slow);
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = slow.len() + (2 * cores).clamp(4, 16);
    let pieces = Mutex::new(slow.into_iter().chain(quick));
    let work_through = || std::iter::from_fn(|| lock(&pieces).next()).try_for_each(&work);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work_through)).collect();
        let panicked = |_| io::Error::other("a trial panicked");
        (threads.into_iter()).try_for_each(|thread| thread.join().map_err(panicked)?)
    })
}

fn hand_in(finished: Finished) -> io::Result<()> {
    let line = serde_json::to_string(&finished)?;
    writeln!(io::stdout(), "{line}")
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

/// A session is a queue, so a long one is split to let its parts run side by side.
const QUICK_PER_SESSION: usize = 200;
const SLOW_PER_SESSION: usize = 3;
