//! An earlier report, whose findings are known.

use std::{collections::HashSet, fs, path::Path};

use serde::Deserialize;

use super::{CaseResult, Subject};
use crate::audit::Error;

pub(in crate::audit) struct Baseline(HashSet<Key>);

/// The version is left out, so that an upgrade is compared with what it replaces.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    run: (String, String, String, bool),
    case: String,
    fault: String,
}

impl Baseline {
    pub(in crate::audit) fn read(path: &Path) -> Result<Self, Error> {
        let text = fs::read_to_string(path).map_err(Error::file(path))?;
        let earlier: Earlier = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("{error}. Give the report.json of an earlier audit"))
            .map_err(Error::file(path))?;
        let keys = earlier.results.iter().flat_map(|result| {
            let faults = result.findings.iter().map(|finding| finding.fault.clone());
            faults.map(|fault| Key::new(&result.subject, &result.case, fault))
        });
        Ok(Self(keys.collect()))
    }

    pub(super) fn mark_known(&self, results: &mut [CaseResult]) {
        for result in results {
            for finding in &mut result.findings {
                let key = Key::new(&result.subject, &result.case, finding.fault.to_string());
                finding.known = self.0.contains(&key);
            }
        }
    }
}

impl Key {
    fn new(subject: &Subject, case: &str, fault: String) -> Self {
        let Subject {
            target,
            configuration,
            path,
            guarded,
            ..
        } = subject.clone();
        Self {
            run: (target, configuration, path, guarded),
            case: case.to_owned(),
            fault,
        }
    }
}

/// Only what is compared, so that a report of any release will do.
#[derive(Deserialize)]
struct Earlier {
    results: Vec<EarlierResult>,
}

#[derive(Deserialize)]
struct EarlierResult {
    #[serde(flatten)]
    subject: Subject,
    case: String,
    findings: Vec<EarlierFinding>,
}

#[derive(Deserialize)]
struct EarlierFinding {
    fault: String,
}
