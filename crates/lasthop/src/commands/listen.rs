//! `lasthop listen`: a receiver that verifies each push, and prints or forwards it.

mod expectations;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use axum::Router;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use lasthop_listener::{Listener, ServerTls, TlsSettings};
use lasthop_settings::{ListenAddress, SettingsFile};
use lasthop_verify::{Forward, VerifyLayer};

use self::expectations::Expectations;
use self::report::Printer;
use crate::{Global, process};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on. With port 0, the log names the port
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:4800")]
    listen: ListenAddress,

    /// Serve https with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,

    /// Post verified pushes to this application, and answer with its status. Needs credentials
    #[arg(long, value_name = "URL")]
    forward: Option<String>,

    /// Refuse a larger body
    #[arg(long, value_name = "BYTES", default_value_t = VerifyLayer::DEFAULT_MAX_BODY)]
    max_body: usize,

    #[command(flatten)]
    expectations: Box<Expectations>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    // No setting applies here, but a file that was named and is broken is still a mistake.
    global.settings()?;
    let tls = args.tls()?;
    let forward = args
        .forward
        .as_deref()
        .map(Forward::to)
        .transpose()
        .context("--forward")?;
    let verifier = args.expectations.verifier()?;
    let checks: Vec<_> = verifier.checks().iter().map(|check| check.name()).collect();
    if checks.is_empty() && forward.is_some() {
        anyhow::bail!(
            "--forward without credentials would let anyone post to the application. \
             Add --token, --auth or --jwks"
        );
    }

    let printer = Printer {
        json: global.json,
        with_event: forward.is_none(),
    };
    let layer = VerifyLayer::new(verifier)
        .max_body(args.max_body)
        .on_verdict(move |verdict, status| printer.print(verdict, status));
    let app = match forward {
        Some(forward) => Router::new().fallback_service(forward),
        None => Router::new().fallback(async || StatusCode::OK),
    };
    let app = app
        .layer(layer)
        .layer(middleware::from_fn(outlive_the_sender));

    process::runtime()?.block_on(async {
        let stop = process::stop_requested()?;
        let listener = Listener::bind(args.listen.0, tls)?;
        tracing::info!(checks = checks.join(","), "listening on {}", listener.url());
        if checks.is_empty() {
            tracing::warn!("accepting pushes from anyone; add --token, --auth or --jwks");
        }
        listener.serve(app, stop).await;
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    fn tls(&self) -> anyhow::Result<Option<ServerTls>> {
        let (Some(certificate), Some(key)) = (&self.tls_certificate, &self.tls_key) else {
            return Ok(None);
        };
        let setting =
            serde_json::json!({"certificate": certificate.to_str(), "key": {"file": key.to_str()}});
        let tls = serde_json::from_value::<TlsSettings>(setting)?
            .load(&SettingsFile::default(), "listen");
        Ok(Some(tls.context("--tls-certificate and --tls-key")?))
    }
}

/// The application works on when a sender hangs up. Its answer must still be awaited and
/// remembered, or the sender's retry would run it a second time.
async fn outlive_the_sender(request: Request, next: Next) -> Response {
    let finished = tokio::spawn(next.run(request)).await;
    finished.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
