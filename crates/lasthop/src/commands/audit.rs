//! `lasthop audit`: what a sender really does, shown in a sealed network.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::Global;

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct Args {
    /// A built-in target or a target file, with an optional @VERSION or @latest [default: lasthop]
    #[arg(long, value_name = "NAME_OR_FILE")]
    target: Vec<String>,

    /// Run only this configuration of the targets
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    configuration: Vec<String>,

    /// Run only these paths of a server: a name, a binding such as grpc, or create, update or inline
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    path: Vec<String>,

    /// Run only these cases: an id, a layer, or a prefix such as 'redirect-*'
    #[arg(long, value_name = "CASE", value_delimiter = ',')]
    case: Vec<String>,

    /// Run each target again behind lasthop proxy, and judge by that run
    #[arg(long)]
    guard: bool,

    /// Fail only on findings that this earlier report.json does not have
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// Where to write report.html, report.json, junit.xml and the captures
    #[arg(long, value_name = "DIR", default_value = "lasthop-audit")]
    out: PathBuf,

    /// Where to keep what targets install [default: ~/.cache/lasthop/audit]
    #[arg(long, env = "LASTHOP_AUDIT_CACHE", value_name = "DIR")]
    cache: Option<PathBuf>,

    /// Show the built-in targets and the cases
    #[arg(long)]
    list: bool,

    /// The lab starts this binary again for its own parts.
    #[arg(long, hide = true, value_name = "ROLE")]
    internal: Option<String>,
}

#[cfg(target_os = "linux")]
pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    use lasthop_lab::audit::{self, Audit, Conclusion};

    use crate::output;

    if let Some(role) = &args.internal {
        audit::play(role)?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.list {
        match global.json {
            true => output::print_json(&audit::list()?)?,
            false => output::print(audit::list()?)?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    if global.config.is_some() || !global.allow.is_empty() {
        tracing::warn!("the lab has settings of its own, so --config and --allow play no part");
    }

    let mut audit = Audit::new(std::env::current_exe()?, args.out);
    audit.targets = args.target;
    audit.configurations = args.configuration;
    audit.paths = args.path;
    audit.cases = args.case;
    audit.guard = args.guard;
    audit.baseline = args.baseline;
    audit.cache = args.cache;
    let report = audit.run()?;

    let page = audit.out.join("report.html");
    match global.json {
        true => output::print_json(&report)?,
        false => output::print(format!("{report} See {}", page.display()))?,
    }
    Ok(ExitCode::from(match report.conclusion() {
        Conclusion::Passed => 0,
        Conclusion::Failed => 1,
        _ => 2,
    }))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn run(_args: Args, _global: &Global) -> anyhow::Result<ExitCode> {
    anyhow::bail!(
        "the lab needs Linux namespaces, and never falls back to the host's network. \
         Run it in a Linux virtual machine, in WSL 2, or in CI"
    )
}

const EXIT_CODES: &str = "\
Exit codes:
  0  no findings
  1  a finding: breached, over_blocked or silent_loss
  2  a case was inconclusive, or the audit could not be made";
