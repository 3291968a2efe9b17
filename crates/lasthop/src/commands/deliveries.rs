//! `lasthop deliveries`: the service's ledger, from a terminal.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use jiff::Timestamp;
use lasthop_push::{Receipt, WebUrl};
use lasthop_service::Client;
use lasthop_settings::Secret;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::output::{self, row, table, to_the_second};
use crate::{Global, process};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,

    /// The service
    #[arg(
        long,
        global = true,
        env = "LASTHOP_URL",
        default_value = "http://127.0.0.1:4700",
        value_name = "URL"
    )]
    server: String,

    /// An API key. An agent's shows that agent's deliveries, and an admin's shows all
    #[arg(long, global = true, env = "LASTHOP_KEY", hide_env_values = true)]
    key: Option<String>,

    /// Read --key from this file
    #[arg(long, global = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List deliveries, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// How many to show, up to 1000
        #[arg(long, default_value = "50", value_name = "COUNT")]
        limit: usize,
        /// Go on from an earlier list
        #[arg(long, value_name = "TOKEN")]
        page_token: Option<String>,
    },
    /// Show one delivery, with the receipt of each attempt
    Show {
        /// The delivery's id
        id: String,
    },
    /// Try again under today's policy and config: one delivery, or all that a filter matches
    Replay {
        /// The delivery's id. Without one, a filter matches dead and denied ones unless --state is given
        #[arg(conflicts_with = "Filter")]
        id: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(clap::Args)]
struct Filter {
    /// Only this task's
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Only this owner's
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// pending, delivered, denied, dead or canceled; several joined by commas
    #[arg(long)]
    state: Option<String>,
    /// Only those to this origin, such as https://hooks.example.com
    #[arg(long, value_name = "ORIGIN")]
    destination: Option<String>,
    /// Only this event's. Receivers see its id as webhook-id
    #[arg(long, value_name = "ID")]
    event: Option<String>,
    /// Only those whose event came with this trace id, or this traceparent
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// Only those accepted from this time on, such as 2027-01-05T10:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only those accepted before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(Deserialize)]
struct Delivery {
    id: String,
    state: String,
    reason: Option<String>,
    agent: String,
    owner: String,
    task_id: String,
    config_id: String,
    destination: String,
    registered_by: String,
    created_at: Timestamp,
    next_attempt_at: Option<Timestamp>,
    attempts: Vec<Receipt>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let key = match (&args.key_file, args.key) {
        (Some(path), _) => Secret::from_file(path).context("--key-file")?,
        (None, Some(key)) => Secret::new(key.trim()),
        (None, None) => bail!("give an API key in LASTHOP_KEY, --key-file or --key"),
    };
    let client = Client::new(WebUrl::parse(&args.server).context("--server")?, key);
    let result = process::runtime()?.block_on(args.action.perform(&client))?;
    match global.json {
        true => output::print_json(&result)?,
        false => output::print(args.action.describe(&result)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Action {
    async fn perform(&self, client: &Client) -> anyhow::Result<Value> {
        Ok(match self {
            Self::List {
                filter,
                limit,
                page_token,
            } => {
                let mut query = filter.query();
                let limit = limit.to_string();
                query.push(("page_size", &limit));
                query.extend(page_token.as_deref().map(|token| ("page_token", token)));
                client.deliveries(&query).await?
            }
            Self::Show { id } => client.delivery(id.trim()).await?,
            Self::Replay { id: Some(id), .. } => client.replay(id.trim()).await?,
            Self::Replay { id: None, filter } => replay_all(client, filter).await?,
        })
    }

    fn describe(&self, result: &Value) -> serde_json::Result<String> {
        Ok(match self {
            Self::List { .. } => listing(
                &Vec::deserialize(&result["deliveries"])?,
                &result["next_page_token"],
            ),
            Self::Show { .. } => Delivery::deserialize(result)?.account(),
            Self::Replay { id: Some(id), .. } => format!("{id} is pending."),
            Self::Replay { filter, .. }
                if filter.state.is_none() && result["replayed"] == 0 && result["skipped"] == 0 =>
            {
                "No dead or denied delivery matches. To send again one that arrived, \
                 add --state delivered."
                    .into()
            }
            Self::Replay { id: None, .. } => format!(
                "Replayed {}. Skipped {} whose config is deleted or stopped.",
                result["replayed"], result["skipped"]
            ),
        })
    }
}

async fn replay_all(client: &Client, filter: &Filter) -> anyhow::Result<Value> {
    if filter.query().is_empty() {
        bail!("say what to replay: a delivery's id, or a filter such as --state dead");
    }
    let (mut replayed, mut skipped, mut token) = (0, 0, Some(String::new()));
    while let Some(from) = token {
        let query = [filter.query(), vec![("page_token", &from)]].concat();
        let page = client.replay_all(&query).await;
        let page = page.with_context(|| format!("stopped after replaying {replayed}"))?;
        replayed += page["replayed"].as_u64().unwrap_or_default();
        skipped += page["skipped"].as_u64().unwrap_or_default();
        token = page["next_page_token"].as_str().map(str::to_owned);
    }
    Ok(json!({"replayed": replayed, "skipped": skipped}))
}

impl Filter {
    fn query(&self) -> Vec<(&str, &str)> {
        let all = [
            ("task", &self.task),
            ("owner", &self.owner),
            ("agent", &self.agent),
            ("state", &self.state),
            ("destination", &self.destination),
            ("event", &self.event),
            ("trace", &self.trace),
            ("since", &self.since),
            ("until", &self.until),
        ];
        all.into_iter()
            .filter_map(|(name, it)| Some((name, it.as_deref()?)))
            .collect()
    }
}

fn listing(deliveries: &[Delivery], next_page_token: &Value) -> String {
    if deliveries.is_empty() {
        return "No delivery matches.".into();
    }
    let rows = deliveries.iter().map(|it| {
        let last_reason = it.attempts.last().and_then(|last| last.reason.as_deref());
        [
            it.id.clone(),
            to_the_second(it.created_at),
            it.state.clone(),
            it.task_id.clone(),
            format!("{}/{}", it.agent, it.owner),
            it.destination.clone(),
            it.attempts.len().to_string(),
            last_reason
                .or(it.reason.as_deref())
                .unwrap_or_default()
                .into(),
        ]
    });
    let header = [
        "ID",
        "ACCEPTED",
        "STATE",
        "TASK",
        "AGENT/OWNER",
        "DESTINATION",
        "TRIES",
        "WHY",
    ];
    let more = next_page_token
        .as_str()
        .map(|it| format!("\nFor more, add --page-token {it}"));
    table(header, rows) + &more.unwrap_or_default()
}

impl Delivery {
    fn account(self) -> String {
        let reason = self.reason.map(|it| format!(" ({it})")).unwrap_or_default();
        let mut lines = vec![
            format!("{} is {}{reason}\n", self.id, self.state),
            row("task", output::escape_controls(&self.task_id)),
            row("agent", output::escape_controls(&self.agent)),
            row("owner", output::escape_controls(&self.owner)),
            row(
                "config",
                format!(
                    "{}, registered by {}",
                    output::escape_controls(&self.config_id),
                    self.registered_by
                ),
            ),
            row("to", &self.destination),
            row("accepted", to_the_second(self.created_at)),
        ];
        lines.extend(
            self.next_attempt_at
                .map(|at| row("next try", to_the_second(at))),
        );
        for (number, mut receipt) in (1..).zip(self.attempts) {
            // The advice on retrying is for `lasthop send`. Here the service does it.
            receipt.retryable = false;
            let at = to_the_second(receipt.started_at);
            lines.push(format!(
                "\nAttempt {number}, at {at}: {}",
                output::account(&receipt)
            ));
        }
        lines.join("\n")
    }
}
