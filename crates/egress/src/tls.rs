use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lasthop_policy::Host;
use lasthop_settings::{SettingsError, SettingsFile, Step};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use rustls_native_certs::ErrorKind;
use tokio_rustls::TlsConnector;

use crate::connection::Stream;
use crate::error::Cause;
use crate::get_or_try_init;

/// The system's roots and the operator's. There is no way to turn verification off.
pub(crate) struct Tls {
    extra_roots: RootCertStore,
    /// Made at the first handshake, since reading the system's roots takes milliseconds.
    connector: OnceLock<TlsConnector>,
}

impl Tls {
    pub(crate) fn from_settings(file: &SettingsFile) -> Result<Self, SettingsError> {
        /// The rest of `[send]` is the sender's to read.
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Section {
            ca_files: Vec<PathBuf>,
        }
        let mut extra_roots = RootCertStore::empty();
        for (at, path) in file.section::<Section>("send")?.ca_files.iter().enumerate() {
            let path = file.resolve(path);
            add_roots(&mut extra_roots, &path).map_err(|problem| {
                let steps = [Step::Key("send"), Step::Key("ca_files"), Step::Index(at)];
                let path = path.display();
                file.error_at(
                    &steps,
                    format!("{path}: {problem}. Name a file of PEM certificates"),
                )
            })?;
        }
        Ok(Self {
            extra_roots,
            connector: OnceLock::new(),
        })
    }

    /// Shakes hands with `host`, by its name however the stream got there.
    pub(crate) async fn secure(&self, host: &Host, stream: Stream) -> Result<Stream, Cause> {
        let connector = get_or_try_init(&self.connector, || connector(self.extra_roots.clone()))
            .map_err(Cause::Tls)?;
        let name = match host {
            Host::Address(address) => ServerName::from(*address),
            Host::Name(name) => ServerName::try_from(name.as_str().to_owned())
                .map_err(|_| Cause::Tls("no certificate can carry this name".into()))?,
        };
        match Box::pin(connector.connect(name, stream)).await {
            Ok(stream) => Ok(Stream::Right(Box::new(stream))),
            Err(error) => Err(match error.downcast::<rustls::Error>() {
                Ok(error) => cause_of(error),
                Err(error) => Cause::Tls(error.to_string()),
            }),
        }
    }
}

fn add_roots(roots: &mut RootCertStore, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let before = roots.len();
    let text = std::fs::read_to_string(path)?;
    for certificate in
        CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes())
    {
        roots.add(certificate?)?;
    }
    if roots.len() == before {
        Err("it holds no certificate".into())
    } else {
        Ok(())
    }
}

fn connector(mut roots: RootCertStore) -> Result<TlsConnector, String> {
    let system = rustls_native_certs::load_native_certs();
    for error in system.errors {
        let is_passing = matches!(&error.kind, ErrorKind::Io { inner, .. } if matches!(inner.raw_os_error(), Some(ENFILE | EMFILE)));
        if is_passing {
            return Err(error.to_string());
        }
        tracing::warn!(%error, "cannot read some of the system's root certificates");
    }
    roots.add_parsable_certificates(system.certs);
    if roots.is_empty() {
        return Err(
            "there are no root certificates; install ca-certificates, or set ca_files".into(),
        );
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn cause_of(error: rustls::Error) -> Cause {
    use rustls::AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    match error {
        rustls::Error::InvalidCertificate(problem) => Cause::Certificate(explain(&problem)),
        rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion) => {
            Cause::TlsIncompatible
        }
        rustls::Error::InvalidMessage(_) => {
            Cause::Tls("the answer is not TLS; check the scheme and the port".into())
        }
        other => Cause::Tls(other.to_string()),
    }
}

fn explain(problem: &CertificateError) -> String {
    match problem.to_string() {
        _ if *problem == CertificateError::UnknownIssuer => "its issuer is unknown. For a private CA, add it to ca_files".into(),
        text if text.contains("CaUsedAsEndEntity") => {
            "it is marked as a CA's. Make it again with basicConstraints=CA:FALSE, or issue a leaf from it".into()
        }
        text => text,
    }
}

/// The system, or this process, is out of file descriptors.
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;
