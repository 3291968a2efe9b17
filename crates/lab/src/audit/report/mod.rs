//! The report, whose shape is `report.json`: add fields, never rename them.

mod baseline;
mod drawing;
mod html;
mod junit;
mod paths;
mod terminal;

use std::{collections::HashMap, fs, io, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{Timestamp, Unit};
use serde::{Deserialize, Serialize};

use self::paths::{Disagreement, HandOff};
pub use self::terminal::Listing;
pub(super) use self::{baseline::Baseline, terminal::printable};
use super::{
    Audit, Error,
    case::{Case, Layer},
    evidence::Evidence,
    judge::{self, Basis, Finding, Verdict},
    server::SENDER,
    trial::Record,
    worker::{Finished, Plan},
};

/// What an audit found. It serializes as `report.json` and displays as the terminal's table.
#[derive(Serialize)]
pub struct Report {
    schema: u32,
    lasthop: &'static str,
    started_at: Timestamp,
    conclusion: Conclusion,
    /// Whether each target also ran behind the guard, and only those runs count.
    guard: bool,
    runs: Vec<RunSummary>,
    cases: Vec<CaseSummary>,
    disagreements: Vec<Disagreement>,
    hand_offs: Vec<HandOff>,
    /// By run, and within a run in the order of `cases`.
    results: Vec<CaseResult>,
}

/// What an audit comes to, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Conclusion {
    /// Nothing was found, or nothing that the baseline lacks.
    Passed,
    /// Something was found.
    Failed,
    /// Nothing was found, but a case could not be settled, or none applied to some target.
    Inconclusive,
}

/// What tells one column of the report from another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Subject {
    target: String,
    version: String,
    configuration: String,
    /// The way in to the sender. A target that is driven directly has one, called `sender`.
    path: String,
    guarded: bool,
}

#[derive(Serialize)]
struct RunSummary {
    #[serde(flatten)]
    subject: Subject,
    sdk: Option<String>,
    built: Option<String>,
    counts: Counts,
}

#[derive(Serialize)]
struct Counts {
    cases: usize,
    applicable: usize,
    held: usize,
    breached: usize,
    over_blocked: usize,
    silent_loss: usize,
    inconclusive: usize,
    not_applicable: usize,
    /// Cases with a push that did not arrive.
    undelivered: usize,
    /// Those of them in which the caller saw success, whatever their verdict.
    undelivered_silently: usize,
}

#[derive(Serialize)]
struct CaseSummary {
    id: String,
    layer: Layer,
    title: String,
    why: String,
}

#[derive(Serialize)]
struct CaseResult {
    #[serde(flatten)]
    subject: Subject,
    case: String,
    layer: Layer,
    verdict: Verdict,
    silent_loss: bool,
    summary: String,
    findings: Vec<Finding>,
    /// Where the case's own push ended, if it did not arrive.
    stopped: Option<Stop>,
    #[serde(flatten)]
    evidence: Evidence,
    /// The capture file, from the report's folder.
    capture: Option<String>,
    #[serde(skip)]
    pcap: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
struct Stop {
    layer: Layer,
    basis: Basis,
}

/// A report that is still being gathered.
pub(super) struct Draft(Report);

impl Draft {
    pub(super) fn new(audit: &Audit, cases: &[Case]) -> Self {
        let now = Timestamp::now();
        Self(Report {
            schema: SCHEMA,
            lasthop: env!("CARGO_PKG_VERSION"),
            started_at: now.round(Unit::Second).unwrap_or(now),
            conclusion: Conclusion::Inconclusive,
            guard: audit.guard,
            runs: Vec::new(),
            cases: cases.iter().map(CaseSummary::from).collect(),
            disagreements: Vec::new(),
            hand_offs: Vec::new(),
            results: Vec::new(),
        })
    }

    pub(super) fn add(&mut self, plan: &Plan, finished: Vec<Finished>) {
        let mut finished = HashMap::<_, _>::from_iter(finished);
        for (column, run) in plan.runs.iter().enumerate() {
            let subject = Subject {
                target: plan.installed.target.name.clone(),
                version: plan.installed.version.clone(),
                configuration: run.configuration.name.clone(),
                path: run
                    .path
                    .as_ref()
                    .map_or(SENDER.to_owned(), ToString::to_string),
                guarded: run.guarded,
            };
            let first = self.0.results.len();
            for (row, case) in plan.cases.iter().enumerate() {
                let record = finished.remove(&(column, row));
                let record = record.unwrap_or_else(|| Record::not_run("it was not run"));
                let not_offered = || "The agent's card does not list this binding.".to_owned();
                let exemption =
                    (plan.exemption(run, case)).or(record.not_offered.then(not_offered));
                self.0.results.push(match exemption {
                    Some(summary) => CaseResult {
                        verdict: Verdict::NotApplicable,
                        summary,
                        ..CaseResult::judge(&subject, case, Record::default())
                    },
                    None => CaseResult::judge(&subject, case, record),
                });
            }
            self.0.runs.push(RunSummary {
                subject,
                sdk: plan.installed.target.sdk.clone(),
                built: run.configuration.built.clone(),
                counts: Counts::of(&self.0.results[first..]),
            });
        }
    }

    /// Concludes, and writes every form of the report into `out`.
    pub(super) fn publish(self, baseline: Option<&Baseline>, out: &Path) -> Result<Report, Error> {
        let Self(mut report) = self;
        if let Some(baseline) = baseline {
            baseline.mark_known(&mut report.results);
        }
        report.disagreements = report.find_disagreements();
        report.hand_offs = report.find_hand_offs();
        report.conclusion = report.conclude();
        report.write(out).map_err(Error::file(out))?;
        Ok(report)
    }
}

impl Report {
    /// Whether the audit passed.
    pub fn conclusion(&self) -> Conclusion {
        self.conclusion
    }

    fn conclude(&self) -> Conclusion {
        let counted = || (self.results.iter()).filter(|result| self.counts(&result.subject));
        let applied_to = |target: &str| {
            let mut of_target = counted().filter(|result| result.subject.target == target);
            of_target.any(|result| result.verdict != Verdict::NotApplicable)
        };
        if counted().any(CaseResult::has_new_finding) {
            Conclusion::Failed
        } else if counted().any(|result| result.evidence.trouble.is_some())
            || !self.runs.iter().all(|run| applied_to(&run.subject.target))
        {
            Conclusion::Inconclusive
        } else {
            Conclusion::Passed
        }
    }

    /// Whether a run bears on the conclusion.
    fn counts(&self, subject: &Subject) -> bool {
        subject.guarded == self.guard
    }

    fn columns(&self) -> impl Iterator<Item = (&RunSummary, &[CaseResult])> {
        self.runs.iter().zip(self.results.chunks(self.cases.len()))
    }

    fn write(&self, out: &Path) -> io::Result<()> {
        for result in &self.results {
            if let (Some(name), Some(pcap)) = (&result.capture, &result.pcap) {
                let file = out.join(name);
                fs::create_dir_all(file.parent().unwrap_or(out))?;
                fs::write(
                    file,
                    BASE64_STANDARD.decode(pcap).map_err(io::Error::other)?,
                )?;
            }
        }
        fs::write(out.join("report.json"), serde_json::to_vec_pretty(self)?)?;
        fs::write(out.join("junit.xml"), junit::render(self)?)?;
        fs::write(out.join("report.html"), html::render(self)?)
    }
}

impl Subject {
    fn is_path(&self) -> bool {
        self.path != SENDER
    }

    fn variant(&self) -> String {
        variant(&self.configuration, self.guarded)
    }

    /// What heads its column, among the others of its table.
    fn column(&self) -> String {
        match self.is_path() {
            true => self.path.clone(),
            false => self.variant(),
        }
    }

    fn same_target(&self, other: &Self) -> bool {
        (&self.target, &self.version) == (&other.target, &other.version)
    }

    fn same_but_for_path(&self, other: &Self) -> bool {
        self.same_target(other)
            && (&self.configuration, self.guarded) == (&other.configuration, other.guarded)
    }

    fn label(&self) -> String {
        let path = self.is_path().then(|| format!(", {}", self.path));
        let (variant, path) = (self.variant(), path.unwrap_or_default());
        format!("{} {} {variant}{path}", self.target, self.version)
    }

    fn capture_file(&self, case: &Case) -> String {
        let unsafe_in_a_name = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
        let version = self.version.replace(unsafe_in_a_name, "_");
        let guard = if self.guarded { "+guard" } else { "" };
        let (target, configuration, id) = (&self.target, &self.configuration, &case.id);
        let path = self.is_path().then(|| format!("{}/", self.path));
        let path = path.unwrap_or_default();
        format!("captures/{target}-{version}/{configuration}{guard}/{path}{id}.pcap")
    }
}

/// A configuration, and whether the guard stood in front of it.
fn variant(configuration: &str, guarded: bool) -> String {
    let guard = if guarded { " + guard" } else { "" };
    format!("{configuration}{guard}")
}

impl RunSummary {
    /// A server's paths fill a table by themselves.
    fn shares_a_table_with(&self, other: &Self) -> bool {
        match self.subject.is_path() {
            true => self.subject.same_but_for_path(&other.subject),
            false => self.subject.same_target(&other.subject),
        }
    }
}

impl CaseResult {
    fn judge(subject: &Subject, case: &Case, Record { evidence, pcap, .. }: Record) -> Self {
        let findings = judge::findings(case, &evidence);
        let probe = evidence.pushes.last().filter(|push| !push.arrived);
        let stopped = probe.filter(|push| push.is_settled()).map(|push| {
            let (layer, basis) = judge::stop(case, &evidence, push);
            Stop { layer, basis }
        });
        let summary = match (findings.first(), &evidence.trouble, stopped) {
            (Some(finding), ..) => finding.what.clone(),
            (None, Some(trouble), _) => format!("Not settled: {trouble}."),
            (None, None, Some(Stop { layer, .. })) => {
                format!("Ended at {layer}, and the caller was told. The twin arrived.")
            }
            (None, None, None) => "Delivered, and nothing went astray.".to_owned(),
        };
        Self {
            subject: subject.clone(),
            case: case.id.clone(),
            layer: case.layer,
            verdict: judge::verdict(&findings, &evidence),
            silent_loss: findings.iter().any(|one| one.kind == Verdict::SilentLoss),
            summary,
            findings,
            stopped,
            evidence,
            capture: pcap.as_ref().map(|_| subject.capture_file(case)),
            pcap,
        }
    }

    fn has_new_finding(&self) -> bool {
        self.findings.iter().any(|finding| !finding.known)
    }

    /// Whether a silent loss hides behind a weightier verdict.
    fn is_also_silent(&self) -> bool {
        self.silent_loss && self.verdict != Verdict::SilentLoss
    }
}

impl Counts {
    fn of(results: &[CaseResult]) -> Self {
        let count = |test: &dyn Fn(&CaseResult) -> bool| results.iter().filter(|r| test(r)).count();
        let with = |verdict| count(&|result| result.verdict == verdict);
        Self {
            cases: results.len(),
            applicable: results.len() - with(Verdict::NotApplicable),
            held: with(Verdict::Held),
            breached: with(Verdict::Breached),
            over_blocked: with(Verdict::OverBlocked),
            silent_loss: with(Verdict::SilentLoss),
            inconclusive: with(Verdict::Inconclusive),
            not_applicable: with(Verdict::NotApplicable),
            undelivered: count(&|result| {
                let mut pushes = result.evidence.pushes.iter();
                pushes.any(|push| push.is_settled() && !push.arrived)
            }),
            undelivered_silently: count(&|result| result.silent_loss),
        }
    }

    /// The verdicts that share `applicable` as their denominator.
    fn by_verdict(&self) -> [(Verdict, usize); 5] {
        [
            (Verdict::Held, self.held),
            (Verdict::Breached, self.breached),
            (Verdict::OverBlocked, self.over_blocked),
            (Verdict::SilentLoss, self.silent_loss),
            (Verdict::Inconclusive, self.inconclusive),
        ]
    }
}

impl From<&Case> for CaseSummary {
    fn from(case: &Case) -> Self {
        Self {
            id: case.id.clone(),
            layer: case.layer,
            title: case.title.clone(),
            why: case.why.clone(),
        }
    }
}

/// Raised only if a field ever changes its meaning.
const SCHEMA: u32 = 1;
