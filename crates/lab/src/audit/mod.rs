//! `lasthop audit`: runs real senders in the sealed network and reports what the wire shows.
//!
//! ```text
//! on the host   target ── install ──┐                                  ┌── report
//! in the seal                    worker ── trial (one per case) ── judge
//! ```
//!
//! A trial only gathers evidence, and the judge is a pure function of it. Neither knows lasthop's
//! policy: what should have happened is written in `cases/`.

mod built_in;
mod case;
mod credentials;
mod error;
mod evidence;
mod hosts;
mod install;
mod judge;
mod own;
mod protocol;
mod report;
mod server;
mod target;
mod trial;
mod worker;

use std::{fs, path::PathBuf};

use indicatif::{ProgressBar, ProgressStyle};

use self::{
    case::Case,
    report::{Baseline, Draft},
    target::Target,
    worker::Plan,
};
pub use self::{
    error::Error,
    report::{Conclusion, Listing, Report},
};

/// One audit: which senders, which cases, and where the reports go.
#[derive(Debug)]
#[non_exhaustive]
pub struct Audit {
    /// The `lasthop` binary. It is the lab's own worker, the guard, and the default target.
    pub lasthop: PathBuf,
    /// The folder for the reports.
    pub out: PathBuf,
    /// Built-in names or target files, each with an optional `@version`. Empty means lasthop.
    pub targets: Vec<String>,
    /// Configurations to keep. Empty means all.
    pub configurations: Vec<String>,
    /// Paths of servers to keep, by name, binding, way of registering, or prefix and `*`. Empty means all.
    pub paths: Vec<String>,
    /// Case ids, layers, or prefixes that end in `*`. Empty means all.
    pub cases: Vec<String>,
    /// Whether to run each target again behind `lasthop proxy`.
    pub guard: bool,
    /// An earlier `report.json`, whose findings then do not fail this audit.
    pub baseline: Option<PathBuf>,
    /// Where installs are kept. The default is `lasthop/audit` in the user's cache folder.
    pub cache: Option<PathBuf>,
}

impl Audit {
    /// An audit of lasthop itself, on every case.
    pub fn new(lasthop: PathBuf, out: PathBuf) -> Self {
        Self {
            lasthop,
            out,
            targets: Vec::new(),
            configurations: Vec::new(),
            paths: Vec::new(),
            cases: Vec::new(),
            guard: false,
            baseline: None,
            cache: None,
        }
    }

    /// Installs the targets, runs the cases and writes the reports. On a terminal it shows its
    /// progress on standard error.
    pub fn run(&self) -> Result<Report, Error> {
        // Whatever can be refused is refused before the first, perhaps slow, install.
        let mut cases = Case::select(&self.cases)?;
        let targets = Target::select(&self.targets, &self.configurations)?;
        Target::check_paths(&targets, &self.paths)?;
        // Cases that only a server can take are left out, unless nothing else was asked for.
        if targets.iter().all(|target| target.server.is_none())
            && cases.iter().any(|case| case.later.is_none())
        {
            cases.retain(|case| case.later.is_none());
        }
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        self.check_baseline_survives()?;
        worker::check_namespaces(&self.lasthop)?;
        fs::create_dir_all(&self.out).map_err(Error::file(&self.out))?;

        let mut plans = Vec::new();
        for target in targets {
            let installed = install::install(target, self)?;
            plans.push(Plan::new(installed, &cases, self));
        }

        let progress = progress_bar(plans.iter().map(Plan::trials).sum());
        let mut draft = Draft::new(self, &cases);
        for plan in &plans {
            progress.set_message(plan.installed.target.name.clone());
            draft.add(plan, worker::run(plan, || progress.inc(1))?);
        }
        progress.finish_and_clear();
        draft.publish(baseline.as_ref(), &self.out)
    }

    /// A run that replaced its own baseline would excuse its findings the next time.
    fn check_baseline_survives(&self) -> Result<(), Error> {
        let baseline = self.baseline.as_ref().and_then(|it| it.canonicalize().ok());
        if baseline.is_some() && baseline == self.out.join("report.json").canonicalize().ok() {
            let advice = "this audit would overwrite its baseline. Copy that file elsewhere, or \
                          choose another --out";
            return Err(Error::Usage(advice.into()));
        }
        Ok(())
    }
}

/// The built-in targets and the cases.
pub fn list() -> Result<Listing, Error> {
    Ok(Listing::new(&Target::built_in()?, &Case::select(&[])?))
}

/// Plays one of the parts for which an [`Audit`] starts `lasthop audit --internal ROLE`.
pub fn play(role: &str) -> Result<(), Error> {
    match role {
        "worker" => worker::work(),
        "send" => own::drive_send(),
        "service" => own::run_service(),
        "serve" => own::drive_serve(),
        _ => return Err(Error::Usage(format!("there is no role {role:?}"))),
    }
    .map_err(Error::Lab)
}

fn progress_bar(trials: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} cases, {elapsed}");
    ProgressBar::new(trials as u64).with_style(style.unwrap_or(ProgressStyle::default_bar()))
}
