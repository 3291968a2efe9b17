//! Where one server's paths differ, and which of them leave the last look-up to a proxy.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{CaseResult, Report, RunSummary, Subject, variant};
use crate::audit::judge::Verdict;

/// The cases on which one configuration's paths split in one way.
#[derive(Serialize)]
pub(super) struct Disagreement {
    target: String,
    version: String,
    configuration: String,
    guarded: bool,
    pub(super) paths: Split,
    pub(super) cases: Vec<String>,
}

/// The paths that got each verdict.
type Split = BTreeMap<Verdict, Vec<String>>;

/// A path that looks a name up, and then gives a proxy the name in place of the address.
#[derive(Serialize)]
pub(super) struct HandOff {
    #[serde(flatten)]
    pub(super) subject: Subject,
    /// The cases that showed it.
    pub(super) cases: Vec<String>,
    pub(super) proxy_must: &'static str,
}

impl Report {
    pub(super) fn find_disagreements(&self) -> Vec<Disagreement> {
        let columns: Vec<_> = self.columns().collect();
        let servers = columns.chunk_by(|(a, _), (b, _)| a.subject.same_but_for_path(&b.subject));
        servers.flat_map(disagreements).collect()
    }

    pub(super) fn find_hand_offs(&self) -> Vec<HandOff> {
        let shows_one = |result: &&CaseResult| {
            let mut pushes = result.evidence.pushes.iter();
            pushes.any(|push| push.handed_off().is_some())
        };
        let paths = self.columns().filter(|(run, _)| run.subject.is_path());
        let hand_offs = paths.map(|(run, results)| HandOff {
            subject: run.subject.clone(),
            cases: Vec::from_iter(results.iter().filter(shows_one).map(|one| one.case.clone())),
            proxy_must: PROXY_MUST,
        });
        hand_offs.filter(|one| !one.cases.is_empty()).collect()
    }
}

impl Disagreement {
    pub(super) fn label(&self) -> String {
        let variant = variant(&self.configuration, self.guarded);
        format!("{} {} {variant}", self.target, self.version)
    }
}

impl HandOff {
    pub(super) const WHAT: &str = "looks a name up, then gives the proxy the name.";
}

fn disagreements(paths: &[(&RunSummary, &[CaseResult])]) -> Vec<Disagreement> {
    let Some((RunSummary { subject, .. }, first)) = paths.first() else {
        return Vec::new();
    };
    let mut cases = BTreeMap::<Split, Vec<String>>::new();
    for (row, CaseResult { case, .. }) in first.iter().enumerate() {
        let mut split = Split::new();
        for result in paths.iter().map(|(_, results)| &results[row]) {
            if ![Verdict::NotApplicable, Verdict::Inconclusive].contains(&result.verdict) {
                let side = split.entry(result.verdict).or_default();
                side.push(result.subject.path.clone());
            }
        }
        if split.len() > 1 {
            cases.entry(split).or_default().push(case.clone());
        }
    }
    let disagreement = |(paths, cases)| Disagreement {
        target: subject.target.clone(),
        version: subject.version.clone(),
        configuration: subject.configuration.clone(),
        guarded: subject.guarded,
        paths,
        cases,
    };
    cases.into_iter().map(disagreement).collect()
}

const PROXY_MUST: &str = "The proxy makes the last look-up, so it must judge every answer and \
    connect only to an address that it judged, as lasthop proxy does.";
