//! Encryption at rest: AES-256-GCM-SIV, with each value bound to its row.

use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use lasthop_settings::Secret;

use crate::db::{Result, Row, StoreError};
use crate::ids::{hash, hex};

/// The encryption keys that this process was given. The first is the one it wants used.
#[derive(Clone)]
pub(crate) struct Vault(Arc<[Key]>);

struct Key {
    id: String,
    cipher: RandomizedNonceKey,
}

/// An encrypted value: a format byte, the nonce, then the ciphertext and its tag.
#[derive(Clone)]
pub(crate) struct Sealed {
    pub(crate) key_id: String,
    pub(crate) bytes: Vec<u8>,
}

impl Vault {
    /// A key is random text, not a password: it is hashed, never stretched.
    pub(crate) const MIN_KEY_LENGTH: usize = 32;

    pub(crate) fn new(wanted: &Secret, others: &[Secret]) -> Self {
        Self([wanted].into_iter().chain(others).map(Key::new).collect())
    }

    pub(crate) fn wanted_id(&self) -> &str {
        &self.0[0].id
    }

    pub(crate) fn has(&self, key_id: &str) -> bool {
        self.key(key_id).is_ok()
    }

    /// The result opens only with the same `row`, so it cannot be moved to another owner's.
    pub(crate) fn seal(&self, key_id: &str, row: &[u8], plain: &[u8]) -> Result<Sealed> {
        let mut body = plain.to_vec();
        let nonce = (self.key(key_id)?.cipher)
            .seal_in_place_append_tag(Aad::from(row), &mut body)
            .map_err(|_| StoreError::Unavailable("a value could not be encrypted".into()))?;
        Ok(Sealed {
            key_id: key_id.to_owned(),
            bytes: [&[FORMAT], &nonce.as_ref()[..], &body].concat(),
        })
    }

    pub(crate) fn open(&self, row: &[u8], sealed: &Sealed) -> Result<Vec<u8>> {
        let cipher = &self.key(&sealed.key_id)?.cipher;
        let open = || {
            let framed = sealed.bytes.strip_prefix(&[FORMAT])?;
            let (nonce, body) = framed.split_first_chunk::<NONCE_LEN>()?;
            let (nonce, mut body) = (Nonce::from(nonce), body.to_vec());
            let plain = cipher
                .open_in_place(nonce, Aad::from(row), &mut body)
                .ok()?;
            let length = plain.len();
            body.truncate(length);
            Some(body)
        };
        open().ok_or(StoreError::Unreadable("an encrypted value"))
    }

    fn key(&self, id: &str) -> Result<&Key> {
        let key = self.0.iter().find(|key| key.id == id);
        key.ok_or_else(|| StoreError::MissingKey(id.to_owned()))
    }
}

impl Sealed {
    /// Reads the columns `sealed_by, sealed`.
    pub(crate) fn take(row: &mut Row) -> Result<Self> {
        let (key_id, bytes) = (row.take()?, row.take()?);
        Ok(Self { key_id, bytes })
    }
}

impl Key {
    fn new(secret: &Secret) -> Self {
        let derive = |purpose: &[u8]| hash(&[purpose, secret.expose().as_bytes()]);
        let cipher = RandomizedNonceKey::new(&AES_256_GCM_SIV, &derive(b"lasthop encryption key"));
        Self {
            id: hex(&derive(b"lasthop encryption key id")[..6]),
            cipher: cipher.expect("a SHA-256 digest is as long as an AES-256 key"),
        }
    }
}

const FORMAT: u8 = 1;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_whole_in_its_own_row_under_its_own_key() {
        let (old, new) = (Secret::new("old"), Secret::new("new"));
        let vault = Vault::new(&old, &[]);
        let sealed = vault.seal(vault.wanted_id(), b"row", b"secret").unwrap();

        let rotated = Vault::new(&new, &[old]);
        assert_eq!(rotated.open(b"row", &sealed).unwrap(), b"secret");
        assert!(rotated.open(b"other row", &sealed).is_err());
        assert!(Vault::new(&new, &[]).open(b"row", &sealed).is_err());
        for index in 0..sealed.bytes.len() {
            let mut changed = sealed.clone();
            changed.bytes[index] ^= 1;
            assert!(vault.open(b"row", &changed).is_err());
        }
    }
}
