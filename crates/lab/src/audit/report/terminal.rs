//! The tables that the terminal shows.

use std::fmt;

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use super::{CaseResult, CaseSummary, Conclusion, HandOff, Report};
use crate::audit::{case::Case, target::Target};

/// The built-in targets and the cases. It displays as two tables.
#[derive(Serialize)]
pub struct Listing {
    targets: Vec<TargetSummary>,
    cases: Vec<CaseSummary>,
}

#[derive(Serialize)]
struct TargetSummary {
    name: String,
    version: Option<String>,
    description: Option<String>,
    configurations: Vec<String>,
}

impl Listing {
    pub(in crate::audit) fn new(targets: &[Target], cases: &[Case]) -> Self {
        let summary = |target: &Target| TargetSummary {
            name: target.name.clone(),
            version: target.version.clone(),
            description: target.description.clone(),
            configurations: Vec::from_iter(
                target.configurations.iter().map(|one| one.name.clone()),
            ),
        };
        Self {
            targets: targets.iter().map(summary).collect(),
            cases: cases.iter().map(CaseSummary::from).collect(),
        }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets = self.targets.iter().map(|target| {
            vec![
                target.name.clone(),
                target.version.clone().unwrap_or_default(),
                target.configurations.join(", "),
                target.description.clone().unwrap_or_default(),
            ]
        });
        table(f, ["target", "version", "configurations", ""], targets)?;
        let row =
            |case: &CaseSummary| vec![case.layer.to_string(), case.id.clone(), case.title.clone()];
        table(f, ["layer", "case", ""], self.cases.iter().map(row))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.columns().collect();
        let tables = columns.chunk_by(|(one, _), (other, _)| one.shares_a_table_with(other));
        for columns in tables {
            let subject = &columns[0].0.subject;
            let title = [
                format!("{} {}", subject.target, subject.version),
                String::from_iter(subject.is_path().then(|| subject.variant())),
            ];
            let variants = columns.iter().map(|(run, _)| run.subject.column());
            let rows = self.cases.iter().enumerate().map(|(row, case)| {
                let cells = columns.iter().map(|(_, results)| cell(&results[row]));
                let names = [case.layer.to_string(), case.id.clone()];
                names.into_iter().chain(cells).collect()
            });
            table(f, title.into_iter().chain(variants), rows)?;
        }
        self.write_counts(f)?;
        self.write_paths(f)?;
        self.write_trouble(f)?;
        f.write_str(self.headline())
    }
}

impl Report {
    /// The conclusion, as a sentence.
    pub(super) fn headline(&self) -> &'static str {
        let mut findings = self.results.iter().flat_map(|result| &result.findings);
        match (self.conclusion, self.guard, findings.any(|one| one.known)) {
            (Conclusion::Inconclusive, ..) => {
                "Inconclusive: a case was not settled, or none applied."
            }
            (Conclusion::Passed, _, true) => "Passed: no finding that the baseline lacks.",
            (Conclusion::Passed, true, _) => "Passed: no findings behind the guard.",
            (Conclusion::Passed, ..) => "Passed: no findings.",
            (Conclusion::Failed, _, true) => "Failed: there are findings that the baseline lacks.",
            (Conclusion::Failed, true, _) => "Failed: there are findings behind the guard.",
            (Conclusion::Failed, ..) => "Failed: there are findings.",
        }
    }

    fn write_counts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.runs.iter().map(|run| {
            let counts = &run.counts;
            let verdicts = counts.by_verdict().map(|(_, n)| (n, counts.applicable));
            let others = [
                (counts.not_applicable, counts.cases),
                (counts.undelivered_silently, counts.undelivered),
            ];
            let fractions = verdicts.into_iter().chain(others);
            let fractions = fractions.map(|(count, of)| format!("{count}/{of}"));
            [run.subject.label()].into_iter().chain(fractions).collect()
        });
        let header = [
            "",
            "held",
            "breached",
            "over_blocked",
            "silent_loss",
            "inconclusive",
            "n/a",
            "silent/undelivered",
        ];
        table(f, header, rows)
    }

    fn write_paths(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for one in &self.disagreements {
            let (label, cases) = (one.label(), one.cases.join(", "));
            writeln!(f, "The paths of {label} disagree on {cases}:")?;
            for (verdict, paths) in &one.paths {
                writeln!(f, "  {verdict} on {}", paths.join(", "))?;
            }
            writeln!(f)?;
        }
        for one in &self.hand_offs {
            let (label, what, remedy) = (one.subject.label(), HandOff::WHAT, one.proxy_must);
            writeln!(f, "Hand-off: {label} {what}\n  {remedy}\n")?;
        }
        Ok(())
    }

    /// The first unsettled case of each run, since the cause is mostly the same for all.
    fn write_trouble(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (run, results) in self.columns() {
            let mut troubles = results
                .iter()
                .filter_map(|one| Some((one, one.evidence.trouble.as_ref()?)));
            if let Some((result, trouble)) = troubles.next() {
                writeln!(
                    f,
                    "{}, {}: {}",
                    run.subject.label(),
                    result.case,
                    printable(trouble)
                )?;
                let log: Vec<_> = result.evidence.log.lines().collect();
                for line in &log[log.len().saturating_sub(5)..] {
                    writeln!(f, "  | {:.200}", printable(line))?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

/// A target's text, with nothing in it that a terminal would obey.
pub(in crate::audit) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// New findings are in capitals, to stand out without colour.
fn cell(result: &CaseResult) -> String {
    let silent = if result.is_also_silent() {
        ", silent"
    } else {
        ""
    };
    let text = format!("{}{silent}", result.verdict).replace("not_applicable", "n/a");
    match result.has_new_finding() {
        true => text.to_uppercase(),
        false => text,
    }
}

fn table(
    f: &mut fmt::Formatter<'_>,
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let header: Vec<_> = header.into_iter().map(|name| name.to_string()).collect();
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header).add_rows(rows);
    writeln!(f, "{}\n", table.trim_fmt())
}
