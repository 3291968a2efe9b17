//! Sends one guarded push: `cargo run --example guarded_push -- SETTINGS URL`.

use lasthop_push::{Event, Principal, Push, PushConfig, Sender, SettingsFile};

const EVENT: &str =
    r#"{"statusUpdate":{"taskId":"t-1","status":{"state":"TASK_STATE_COMPLETED"}}}"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, settings, url] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: guarded_push SETTINGS URL".into());
    };

    let sender = Sender::from_settings(&SettingsFile::load(settings)?, &[])?;
    let config = PushConfig::new(url)?.with_token("example-token")?;
    let event = Event::parse(EVENT)?;
    let caller = Principal::new("support-bot", "acme");

    let receipt = sender.send(Push::new(&caller, &config, &event)).await?;
    println!("{} to {:?}", receipt.outcome, receipt.hops[0].target);
    Ok(())
}
