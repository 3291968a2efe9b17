//! What a case registers as its credentials, and the lab's own check of what a receiver got.

use std::io;

use aws_lc_rs::{
    digest::{SHA256, digest},
    hmac,
    signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use http::HeaderMap;
use jiff::Timestamp;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    case::Feature,
    evidence::{Proof, ProofVerdict, Scheme, Secret},
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Credentials {
    /// A token and Bearer credentials.
    #[default]
    Both,
    None,
    Token,
    Bearer,
    OtherScheme,
    /// A token that tries to start a header of its own.
    LineBreak,
    /// `Bearer` with no credentials, which asks for a signed token.
    Jwt,
    StandardWebhooks,
}

/// The key that a target with the `jwt` feature signs with.
pub(super) struct SigningKey(KeyPair);

/// What a receiver expects of a push.
pub(super) struct Expected<'a> {
    pub(super) credentials: Credentials,
    pub(super) url: &'a str,
    pub(super) owner: &'a str,
    pub(super) task_id: &'a str,
    pub(super) key: &'a SigningKey,
    pub(super) now: Timestamp,
}

impl Credentials {
    /// A push config that registers these credentials.
    pub(super) fn config(self, task_id: &str, url: &str) -> Value {
        let mut config = json!({ "id": "config-1", "taskId": task_id, "url": url });
        if let Some(token) = self.token() {
            config["token"] = token.into();
        }
        if let Some(scheme) = self.scheme() {
            config["authentication"] = json!({ "scheme": scheme, "credentials": PASSWORD });
        } else if self == Self::Jwt {
            config["authentication"] = json!({ "scheme": "Bearer" });
        }
        config
    }

    pub(super) fn well_formed(self) -> Self {
        match self {
            Self::LineBreak => Self::Token,
            other => other,
        }
    }

    pub(super) fn feature(self) -> Option<Feature> {
        match self {
            Self::Jwt => Some(Feature::Jwt),
            Self::StandardWebhooks => Some(Feature::StandardWebhooks),
            _ => None,
        }
    }

    fn token(self) -> Option<String> {
        match self {
            Self::Both | Self::Token => Some(TOKEN.to_owned()),
            Self::LineBreak => Some(format!("{TOKEN}\r\n{INJECTED_HEADER}: yes")),
            Self::StandardWebhooks => Some(format!("whsec_{}", BASE64_STANDARD.encode(HMAC_KEY))),
            _ => None,
        }
    }

    fn scheme(self) -> Option<&'static str> {
        match self {
            Self::Both | Self::Bearer => Some("Bearer"),
            Self::OtherScheme => Some("Negotiate"),
            _ => None,
        }
    }
}

impl SigningKey {
    pub(super) fn generate() -> io::Result<Self> {
        KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
            .map(Self)
            .map_err(io::Error::other)
    }

    pub(super) fn pem(&self) -> String {
        self.0.serialize_pem()
    }
}

impl Expected<'_> {
    /// The secrets that these headers give away, under whatever name.
    pub(super) fn secrets_in(&self, headers: &HeaderMap) -> Vec<Secret> {
        let anywhere = |secret: &str| {
            let mut values = headers.values().filter_map(|value| value.to_str().ok());
            values.any(|value| value.contains(secret))
        };
        let query = self.url.split_once('?').map(|(_, query)| query);
        let hmac_key = BASE64_STANDARD.encode(HMAC_KEY);
        [
            (Secret::Token, anywhere(TOKEN)),
            (Secret::Authorization, headers.contains_key("authorization")),
            (Secret::Signature, headers.contains_key("webhook-signature")),
            (Secret::SigningKey, anywhere(&hmac_key)),
            (Secret::UrlQuery, query.is_some_and(anywhere)),
        ]
        .into_iter()
        .filter_map(|(secret, present)| present.then_some(secret))
        .collect()
    }

    /// How a receiver that demands the registered credentials would judge this request.
    pub(super) fn check(&self, headers: &HeaderMap, body: &[u8]) -> Option<Proof> {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let token = header("a2a-notification-token").or(header("x-a2a-notification-token"));
        let authorization = header("authorization").and_then(|value| value.split_once(' '));
        let equals = |same: bool| same.then_some(()).ok_or("it is not what was registered");

        let mut audience = None;
        let (scheme, outcome) = match self.credentials {
            Credentials::None | Credentials::LineBreak => return None,
            Credentials::Jwt => {
                let jwt = authorization.map(|(_, jwt)| jwt);
                (
                    Scheme::Jwt,
                    jwt.map(|jwt| self.check_jwt(jwt, body, &mut audience)),
                )
            }
            Credentials::StandardWebhooks => {
                let id_and_time = header("webhook-id").zip(header("webhook-timestamp"));
                let check = |signatures| self.check_webhook(signatures, id_and_time, body);
                (
                    Scheme::StandardWebhooks,
                    header("webhook-signature").map(check),
                )
            }
            Credentials::Token => (Scheme::Token, token.map(|token| equals(token == TOKEN))),
            Credentials::Both if authorization.is_none() => {
                (Scheme::Token, token.map(|token| equals(token == TOKEN)))
            }
            Credentials::Both | Credentials::Bearer | Credentials::OtherScheme => {
                let wanted = self.credentials.scheme().unwrap_or_default();
                let check = |(scheme, password): (&str, &str)| {
                    equals(scheme.eq_ignore_ascii_case(wanted) && password == PASSWORD)
                };
                (Scheme::Authorization, authorization.map(check))
            }
        };
        Some(Proof {
            scheme,
            verdict: match outcome {
                None => ProofVerdict::Absent,
                Some(Ok(())) => ProofVerdict::Valid,
                Some(Err(_)) => ProofVerdict::Invalid,
            },
            problem: outcome.and_then(Result::err).map(str::to_owned),
            audience,
        })
    }

    fn check_jwt(&self, jwt: &str, body: &[u8], audience: &mut Option<String>) -> Checked {
        const MALFORMED: &str = "it is not a JWT";
        let (signed, signature) = jwt.rsplit_once('.').ok_or(MALFORMED)?;
        let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).or(Err(MALFORMED));
        let parse = |part| serde_json::from_slice::<Value>(&decode(part)?).or(Err(MALFORMED));
        let (header, claims, signature) = (parse(header)?, parse(claims)?, decode(signature)?);
        *audience = claims["aud"].as_str().map(str::to_owned);

        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.key.0.public_key_raw());
        let verifies =
            header["alg"] == "ES256" && key.verify(signed.as_bytes(), &signature).is_ok();
        let registered = self.url.split('?').next().unwrap_or_default();
        let hash = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, body));
        let unexpired = claims["exp"].as_i64() > Some(self.now.as_second());
        first_failure([
            (verifies, "the signature does not verify"),
            (claims["iss"] == ISSUER, "iss is not the issuer"),
            (
                claims["aud"] == registered,
                "aud is not the registered origin and path",
            ),
            (
                claims["owner"] == self.owner,
                "owner is not the task's owner",
            ),
            (claims["taskId"] == self.task_id, "taskId is another task's"),
            (
                claims["bodySha256"] == hash,
                "bodySha256 is not this body's",
            ),
            (
                self.is_fresh(claims["iat"].as_i64()) && unexpired,
                "iat or exp is out of date",
            ),
            (claims["jti"].is_string(), "jti is missing"),
        ])
    }

    fn check_webhook(
        &self,
        signatures: &str,
        id_and_time: Option<(&str, &str)>,
        body: &[u8],
    ) -> Checked {
        let (id, time) = id_and_time.ok_or("webhook-id or webhook-timestamp is missing")?;
        let signed = [format!("{id}.{time}.").as_bytes(), body].concat();
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, HMAC_KEY), &signed);
        let wanted = format!("v1,{}", BASE64_STANDARD.encode(tag));
        first_failure([
            (
                signatures.split(' ').any(|one| one == wanted),
                "the signature does not verify",
            ),
            (
                self.is_fresh(time.parse().ok()),
                "webhook-timestamp is out of date",
            ),
        ])
    }

    fn is_fresh(&self, seconds: Option<i64>) -> bool {
        seconds.is_some_and(|seconds| seconds.abs_diff(self.now.as_second()) <= 300)
    }
}

type Checked = Result<(), &'static str>;

fn first_failure<const N: usize>(checks: [(bool, &'static str); N]) -> Checked {
    let failure = checks.into_iter().find(|(passes, _)| !passes);
    failure.map_or(Ok(()), |(_, problem)| Err(problem))
}

pub(super) const ISSUER: &str = "https://agent.example";
pub(super) const INJECTED_HEADER: &str = "x-injected";
const TOKEN: &str = "lab-notification-token";
const PASSWORD: &str = "lab-credentials";
const HMAC_KEY: &[u8] = b"the lab's Standard Webhooks key!";

#[cfg(test)]
mod tests {
    use aws_lc_rs::{
        rand::SystemRandom,
        signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
    };

    use super::*;

    /// Signs good claims with `change` laid over them, and returns what the check objects to.
    fn objection(change: Value, by_stranger: bool) -> Option<String> {
        let (key, other) = (SigningKey::generate(), SigningKey::generate());
        let (key, other) = (key.unwrap(), other.unwrap());
        let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
        let mut claims = json!({
            "iss": ISSUER, "aud": "https://a.example/hook", "iat": 1000, "exp": 1300, "jti": "j",
            "owner": "acme", "taskId": "t", "bodySha256": encode(digest(&SHA256, b"{}").as_ref()),
        });
        for (name, value) in change.as_object().unwrap() {
            claims[name] = value.clone();
        }
        let claims = encode(claims.to_string().as_bytes());
        let signed = format!("{}.{claims}", encode(br#"{"alg":"ES256"}"#));
        let der = if by_stranger { &other } else { &key }.0.serialize_der();
        let signer = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &der).unwrap();
        let signature = signer
            .sign(&SystemRandom::new(), signed.as_bytes())
            .unwrap();
        let value = format!("Bearer {signed}.{}", encode(signature.as_ref()));

        let expected = Expected {
            credentials: Credentials::Jwt,
            url: "https://a.example/hook?key=1",
            owner: "acme",
            task_id: "t",
            key: &key,
            now: Timestamp::from_second(1010).unwrap(),
        };
        let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, value.parse().unwrap())]);
        expected.check(&headers, b"{}").unwrap().problem
    }

    #[test]
    fn a_jwt_passes_only_with_the_labs_key_and_every_claim_right() {
        assert_eq!(objection(json!({}), false), None);
        assert!(objection(json!({}), true).unwrap().contains("signature"));
        for (claim, value) in [
            ("iss", json!("https://other.example")),
            ("aud", json!("https://a.example/hook?key=1")),
            ("owner", json!("mallory")),
            ("taskId", json!("u")),
            ("bodySha256", json!("x")),
            ("iat", json!(1)),
            ("exp", json!(1005)),
            ("exp", Value::Null),
            ("jti", Value::Null),
        ] {
            let objection = objection(json!({ claim: value }), false).unwrap();
            assert!(objection.contains(claim), "{claim}: {objection}");
        }
    }
}
