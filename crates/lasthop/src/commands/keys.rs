//! `lasthop keys`: the service's API keys, and its signing key.

use std::process::ExitCode;

use lasthop_service::{ApiKey, Keys, Role, Settings};
use lasthop_settings::Period;
use serde_json::json;

use super::store::Store;
use crate::output::{table, to_the_second};
use crate::{Global, output, process};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: Store,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new API key. It works at once, and cannot be shown again
    Create {
        /// `agent` registers and sends for its own tasks; `admin` reads and replays everything
        #[arg(long)]
        role: Role,
        /// The agent's name, as grants use it. Several keys may share it
        #[arg(long)]
        name: String,
    },
    /// List the API keys
    List,
    /// Revoke an API key. When this returns, no node accepts it
    Revoke {
        /// Its id from `keys list`, its name if no other key has it, or the key itself
        key: String,
    },
    /// Replace the key that signs JWTs. The new one is published before it is used
    RotateSigning {
        /// How long it is published first. Make it longer than receivers cache the JWKS
        #[arg(long, default_value = "1h", value_parser = |text: &str| Period::try_from(text.to_owned()))]
        notice: Period,
    },
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let settings = Settings::read(&global.settings()?, &args.store.overrides()?)?;
    let (result, text) = process::runtime()?.block_on(args.action.perform(&settings))?;
    match global.json {
        true => output::print_json(&result)?,
        false => output::print(text)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Action {
    /// The result for a program, and for a person.
    async fn perform(self, settings: &Settings) -> anyhow::Result<(serde_json::Value, String)> {
        let keys = match self {
            Self::Create { .. } => Keys::open(settings).await?,
            _ => Keys::open_existing(settings).await?,
        };
        Ok(match self {
            Self::Create { role, name } => {
                let (key, secret) = keys.create(role, &name).await?;
                tracing::info!(id = key.id, store = settings.store(), "key created");
                let mut result = json!(key);
                result["key"] = secret.expose().into();
                (result, secret.expose().to_owned())
            }
            Self::List => {
                let all = keys.list().await?;
                (json!({"keys": all}), listing(&all))
            }
            Self::Revoke { key } => {
                let key = keys.revoke(&key).await?;
                (json!(key), format!("Revoked {} of {}.", key.id, key.name))
            }
            Self::RotateSigning { notice } => {
                let new = keys.rotate_signing_key(notice.0).await?;
                let text = format!(
                    "Published {}. It signs from {:.0}.",
                    new.id, new.active_from
                );
                (json!(new), text)
            }
        })
    }
}

fn listing(keys: &[ApiKey]) -> String {
    if keys.is_empty() {
        return "No keys yet. Make one with `lasthop keys create --role agent --name NAME`.".into();
    }
    let rows = keys.iter().map(|key| {
        let created = key
            .created_at
            .map_or("in the settings".into(), to_the_second);
        let revoked = key.revoked_at.map(to_the_second).unwrap_or_default();
        [
            key.id.clone(),
            key.role.to_string(),
            key.name.clone(),
            created,
            revoked,
        ]
    });
    table(["ID", "ROLE", "NAME", "CREATED", "REVOKED"], rows)
}
