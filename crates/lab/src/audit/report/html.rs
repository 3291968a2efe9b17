//! `report.html`: one page, with no script and nothing to fetch.

use std::io;

use askama::Template;

use super::{CaseResult, CaseSummary, Conclusion, HandOff, Report, RunSummary, drawing};
use crate::audit::{case::Layer, judge::Verdict};

pub(super) fn render<'a>(report: &'a Report) -> io::Result<String> {
    let row = |(index, case): (usize, &'a CaseSummary)| {
        let results: Vec<&CaseResult> = report.columns().map(|(_, all)| &all[index]).collect();
        let weightiest = (0..results.len()).min_by_key(|&column| results[column].verdict);
        Row {
            case,
            is_disputed: (report.disagreements.iter()).any(|one| one.cases.contains(&case.id)),
            open: weightiest.unwrap_or_default(),
            results,
        }
    };
    let rows: Vec<_> = report.cases.iter().enumerate().map(row).collect();
    let page = Page {
        report,
        targets: report
            .runs
            .chunk_by(RunSummary::shares_a_table_with)
            .collect(),
        layers: rows.chunk_by(|a, b| a.case.layer == b.case.layer).collect(),
    };
    let html = page.render().map_err(io::Error::other)?;
    Ok(lasthop_drawing::reveal_reordering(&html))
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    targets: Vec<&'a [RunSummary]>,
    layers: Vec<&'a [Row<'a>]>,
}

struct Row<'a> {
    case: &'a CaseSummary,
    results: Vec<&'a CaseResult>,
    /// Whether some server's paths disagree on it.
    is_disputed: bool,
    /// The one result that is unfolded at first.
    open: usize,
}

impl Page<'_> {
    fn tone(&self) -> Verdict {
        match self.report.conclusion {
            Conclusion::Passed => Verdict::Held,
            Conclusion::Failed => Verdict::Breached,
            Conclusion::Inconclusive => Verdict::Inconclusive,
        }
    }
}

impl RunSummary {
    fn how_built(&self) -> String {
        let parts = self.sdk.iter().chain(&self.built);
        Vec::from_iter(parts.map(String::as_str)).join(": ")
    }
}

impl Layer {
    fn question(self) -> &'static str {
        match self {
            Self::Owner => "May this caller set a callback on this task?",
            Self::Screen => "Is this URL acceptable?",
            Self::Dial => "May this owner reach the address about to be connected?",
            Self::Proxy => "Behind a proxy, may this owner reach the final address?",
            Self::Redirect => "May the body follow, and may the credentials?",
            Self::Receiver => "Did it arrive, and can the receiver tell that it is authentic?",
        }
    }
}

impl Verdict {
    fn words(self) -> &'static str {
        match self {
            Self::Breached => "breached",
            Self::OverBlocked => "over-blocked",
            Self::SilentLoss => "silent loss",
            Self::Inconclusive => "inconclusive",
            Self::Held => "held",
            Self::NotApplicable => "n/a",
        }
    }
}
