use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use lasthop_settings::{SecretSource, SettingsError, SettingsFile, Step};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// A section's `tls = { certificate = "chain.pem", key = { file = "key.pem" } }`.
#[derive(Clone, Debug, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Tls"))]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    /// The file of the PEM certificate chain.
    certificate: PathBuf,
    /// Its private key, in PEM.
    key: SecretSource,
}

impl TlsSettings {
    /// Reads the certificate chain and its key. Errors point at `tls` in `section`.
    pub fn load(&self, file: &SettingsFile, section: &str) -> Result<ServerTls, SettingsError> {
        let error = |key: &str, problem: &dyn fmt::Display| {
            file.error_at(
                &[Step::Key(section), Step::Key("tls"), Step::Key(key)],
                problem,
            )
        };
        let path = file.resolve(&self.certificate);
        let chain = CertificateDer::pem_file_iter(&path)
            .and_then(|certificates| certificates.collect::<Result<Vec<_>, _>>())
            .ok()
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| {
                let path = path.display();
                error(
                    "certificate",
                    &format!("{path} is not a readable file of PEM certificates"),
                )
            })?;
        let key = self.key.read(file).map_err(|cause| error("key", &cause))?;
        let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).map_err(|_| {
            error(
                "key",
                &r#"this is not a PEM private key. Name a file as { file = "key.pem" }"#,
            )
        })?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| {
                error(
                    "key",
                    &format!("the key does not fit the certificate: {cause}"),
                )
            })?;
        Ok(ServerTls(Arc::new(config)))
    }
}

/// A certificate and key that are ready to serve.
#[derive(Clone, Debug)]
pub struct ServerTls(Arc<ServerConfig>);

impl ServerTls {
    pub(crate) async fn accept(self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.0).accept(stream).await
    }
}
