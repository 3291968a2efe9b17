//! `lasthop send`: one push, one receipt.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use lasthop_push::{Event, EventId, Outcome, Push, PushConfig, Sender, Undelivered};
use lasthop_settings::Secret;

use crate::global::Asker;
use crate::{Global, output, process};

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct Args {
    /// The callback URL
    #[arg(required_unless_present = "push_config")]
    url: Option<String>,

    /// An A2A 1.0 or 0.3 event, or - for standard input. Its bytes are sent unchanged
    #[arg(long, value_name = "FILE")]
    event: PathBuf,

    /// An A2A push config in JSON, or - for standard input, in place of the URL and credentials
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "token", "token_file", "auth", "auth_file"])]
    push_config: Option<PathBuf>,

    /// The notification token. One that starts with whsec_ signs instead [env: LASTHOP_TOKEN]
    #[arg(long, allow_hyphen_values = true)]
    token: Option<String>,

    /// Read --token from this file
    #[arg(long, value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,

    /// The Authorization header, such as 'Bearer X'. 'Bearer' alone asks for a signed token [env: LASTHOP_AUTH]
    #[arg(long, value_name = "SCHEME CREDENTIALS")]
    auth: Option<String>,

    /// Read --auth from this file
    #[arg(long, value_name = "FILE", conflicts_with = "auth")]
    auth_file: Option<PathBuf>,

    /// The webhook-id. Give an earlier receipt's to retry that push. Default: a new one
    #[arg(long, value_name = "ID")]
    event_id: Option<EventId>,

    #[command(flatten)]
    asker: Asker,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let sender = Sender::from_settings(&global.settings()?, &global.allow)?;
    let config = args.config()?;
    if config.wants_jwt() && sender.issuer().is_none() {
        bail!(
            "Bearer with no credentials asks for a signed token. Give credentials, or set issuer and key under [signing]"
        );
    }
    let limit = sender.max_event_bytes();
    let event = read(&args.event, limit).and_then(|bytes| Ok(Event::parse_within(bytes, limit)?));
    let event = event.with_context(|| format!("--event {}", args.event.display()))?;
    if config
        .task_id()
        .zip(event.task_id())
        .is_some_and(|(one, other)| one != other)
    {
        tracing::warn!("the push config is for another task than the event");
    }

    let principal = args.asker.principal();
    let push = Push::with_id(
        &principal,
        &config,
        &event,
        args.event_id.unwrap_or_else(EventId::generate),
    );
    let receipt = process::runtime()?
        .block_on(sender.send(push))
        .unwrap_or_else(Undelivered::into_receipt);
    let printed = match global.json {
        true => output::print_json(&receipt),
        false => output::print(output::account(&receipt)),
    };
    // The exit code must still say what became of the push.
    if let Err(error) = printed {
        tracing::error!(%error, outcome = %receipt.outcome, "cannot print the receipt");
    }
    Ok(ExitCode::from(match receipt.outcome {
        Outcome::Delivered => 0,
        Outcome::Denied => 3,
        _ => 1,
    }))
}

impl Args {
    fn config(&self) -> anyhow::Result<PushConfig> {
        // A config is a stranger's, so the token in our own environment does not go with it.
        if let Some(path) = &self.push_config {
            if is_standard_input(path) && is_standard_input(&self.event) {
                bail!(
                    "--event and --push-config cannot both read standard input. Name a file for one"
                );
            }
            let json = read(path, PushConfig::MAX_JSON_BYTES);
            let config = json.and_then(|json| Ok(PushConfig::from_json(&json)?));
            return config.with_context(|| format!("--push-config {}", path.display()));
        }
        let mut config = PushConfig::new(self.url.as_deref().unwrap_or_default())?;
        if let Some(token) =
            secret(&self.token, &self.token_file, "LASTHOP_TOKEN").context("--token-file")?
        {
            config = config.with_token(token.expose()).context("--token")?;
        }
        if let Some(header) =
            secret(&self.auth, &self.auth_file, "LASTHOP_AUTH").context("--auth-file")?
        {
            let header = header.expose().trim();
            let (scheme, credentials) = header.split_once(' ').unwrap_or((header, ""));
            config = (config.with_authentication(scheme, Some(credentials)))
                .context("--auth takes a scheme and credentials, as in 'Bearer X'")?;
        }
        Ok(config)
    }
}

fn secret(
    flag: &Option<String>,
    file: &Option<PathBuf>,
    variable: &str,
) -> anyhow::Result<Option<Secret>> {
    if let Some(path) = file {
        return Ok(Some(Secret::from_file(path)?));
    }
    let from_environment = || std::env::var(variable).ok().filter(|text| !text.is_empty());
    Ok(flag.clone().or_else(from_environment).map(Secret::new))
}

/// At most one byte past `limit`, which is enough for the parser to refuse it.
fn read(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> = match is_standard_input(path) {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    source
        .take((limit as u64).saturating_add(1))
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

const EXIT_CODES: &str = "\
Exit codes:
  0  delivered: the receiver answered 2xx to the whole body
  1  rejected, failed or unknown
  2  bad usage, settings or input; nothing was sent
  3  denied by policy

Example:
  lasthop send https://hooks.example.com/a2a --event event.json --token T --owner acme";
