//! Drives the official Rust SDK's push sender for `lasthop audit`.

use std::{env, error::Error, io};

use a2a_server::{HttpPushSender, HttpPushSenderConfig, InMemoryPushConfigStore, PushConfigStore};
use serde_json::{Value, from_value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let configuration = env::var("LAB_CONFIGURATION")?;
    let sender = HttpPushSender::new(Some(HttpPushSenderConfig {
        fail_on_error: configuration == "fail_on_error",
        validate_urls: configuration != "no_validate_urls",
        ..HttpPushSenderConfig::default()
    }));
    let configs = InMemoryPushConfigStore::new();

    for line in io::stdin().lines() {
        let mut request: Value = serde_json::from_str(&line?)?;
        let event = from_value(request["event"].take())?;
        let (result, detail) = match configs.save(from_value(request["config"].take())?).await {
            Err(error) => ("refused", error.to_string()),
            Ok(config) => match sender.send_push(&config, event).await {
                Err(error) => ("error", error.to_string()),
                Ok(()) => ("ok", "send_push returned Ok(())".to_owned()),
            },
        };
        println!("{}", json!({ "result": result, "detail": detail }));
    }
    Ok(())
}
