//! A certificate authority that lives for one run.

use std::{fs, io, net::IpAddr, sync::Arc};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A server's certificate from the lab's CA, with its key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Certificate {
    /// The certificate, as PEM.
    pub cert_pem: String,
    /// Its private key, as PKCS#8 PEM.
    pub key_pem: String,
}

impl Authority {
    /// Makes the CA and writes its certificate to [`CA_FILE`].
    pub(crate) fn new() -> io::Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "lasthop lab CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
            .and_then(|key| CertifiedIssuer::self_signed(params, key))
            .map_err(io::Error::other)?;
        fs::write(CA_FILE, issuer.pem())?;
        Ok(Self(issuer))
    }

    pub(super) fn issue(&self, names: &[&str]) -> io::Result<Certificate> {
        if let Some(address) = names.iter().find(|name| name.parse::<IpAddr>().is_ok()) {
            let message = format!("the lab's certificates carry names only, not {address}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        self.sign(names).map_err(io::Error::other)
    }

    fn sign(&self, names: &[&str]) -> Result<Certificate, rcgen::Error> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(names)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 and later refuse a certificate without it.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Ok(Certificate {
            cert_pem: params.signed_by(&key, &self.0)?.pem(),
            key_pem: key.serialize_pem(),
        })
    }
}

impl Certificate {
    /// A rustls server configuration that presents this certificate.
    pub fn server_config(&self) -> io::Result<Arc<ServerConfig>> {
        let cert = CertificateDer::from_pem_slice(self.cert_pem.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes());
        let (cert, key) = (
            cert.map_err(io::Error::other)?,
            key.map_err(io::Error::other)?,
        );
        ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|tls| tls.with_no_client_auth().with_single_cert(vec![cert], key))
            .map(Arc::new)
            .map_err(io::Error::other)
    }
}

pub(super) const CA_FILE: &str = "/run/lab/ca.pem";
