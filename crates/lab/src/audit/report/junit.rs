//! `junit.xml`: a suite for each run, and a test for each case. It fails when the exit code does.

use std::io;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{CaseResult, Report};
use crate::audit::judge::Verdict;

pub(super) fn render(report: &Report) -> io::Result<String> {
    let mut junit = quick_junit::Report::new("lasthop audit");
    for (run, results) in report.columns() {
        let mut suite = TestSuite::new(run.subject.label());
        for result in results {
            let mut test = TestCase::new(&result.case, status(result, report.counts(&run.subject)));
            test.set_classname(format!("{}.{}", run.subject.label(), result.layer));
            suite.add_test_case(test);
        }
        junit.add_test_suite(suite);
    }
    junit.to_string().map_err(io::Error::other)
}

fn status(result: &CaseResult, counts: bool) -> TestCaseStatus {
    let mut status = if result.verdict == Verdict::Held {
        return TestCaseStatus::success();
    } else if counts && result.has_new_finding() {
        TestCaseStatus::non_success(NonSuccessKind::Failure)
    } else if counts && result.evidence.trouble.is_some() {
        TestCaseStatus::non_success(NonSuccessKind::Error)
    } else {
        TestCaseStatus::skipped()
    };
    let findings = result.findings.iter().map(|finding| {
        let (kind, layer, basis) = (finding.kind, finding.layer, finding.basis);
        format!(
            "{kind} at {layer} ({basis}): {} {}\n",
            finding.what, finding.remedy
        )
    });
    status
        .set_type(result.verdict.to_string())
        .set_message(format!("{}: {}", result.verdict, result.summary))
        .set_description(findings.collect::<String>());
    status
}
