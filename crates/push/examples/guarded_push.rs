//! Sends one guarded push: `cargo run --example guarded_push -- SETTINGS URL`.

use std::error::Error;

use lasthop_push::{Event, Principal, Push, PushConfig, Sender, SettingsFile};

const EVENT: &str =
    r#"{"statusUpdate":{"taskId":"t-1","status":{"state":"TASK_STATE_COMPLETED"}}}"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    match &Vec::from_iter(std::env::args())[..] {
        [_, settings, url] => push(settings, url).await,
        _ => Err("usage: guarded_push SETTINGS URL".into()),
    }
}

async fn push(settings: &str, url: &str) -> Result<(), Box<dyn Error>> {
    let sender = Sender::from_settings(&SettingsFile::load(settings)?, &[])?;
    let config = PushConfig::new(url)?.with_token("example-token")?;
    let event = Event::parse(EVENT)?;
    let caller = Principal::new("support-bot", "acme");

    let receipt = sender.send(Push::new(&caller, &config, &event)).await?;
    println!("{} to {:?}", receipt.outcome, receipt.hops[0].target);
    Ok(())
}

#[tokio::test]
async fn the_example_delivers() -> Result<(), Box<dyn Error>> {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/a2a", listener.local_addr()?);
    let settings = tempfile::NamedTempFile::new()?;
    let grant = "[[grant]]\nowners = ['acme']\ncidrs = ['127.0.0.1']\nports = 'any'";
    std::fs::write(&settings, format!("[upstream]\nproxy = 'none'\n{grant}"))?;

    let receive = async {
        let (mut stream, mut request) = (listener.accept().await?.0, Vec::new());
        while !request.ends_with(EVENT.as_bytes()) {
            request.push(stream.read_u8().await?);
        }
        Ok(stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?)
    };
    let settings = settings.path().to_string_lossy();
    tokio::try_join!(push(&settings, &url), receive).map(drop)
}
