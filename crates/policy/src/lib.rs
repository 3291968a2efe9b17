//! Pure egress decisions: who may reach which address.
//!
//! Nothing here does I/O or reads a clock. A caller [screens](Policy::screen) a destination,
//! resolves it, and has every answer [judged](Screened::judge). The result is an [`Approved`],
//! which nothing else can make and which the dialer demands.
//!
//! ```
//! use lasthop_policy::{Policy, Principal, Question, Reason, Timestamp, WebUrl};
//!
//! let policy = Policy::default();
//! let url = WebUrl::parse("https://hooks.example.com/a2a")?;
//! let acme = Principal::new("support-bot", "acme");
//!
//! let question = Question::new(&acme, url.endpoint(), Timestamp::now());
//! let judgement = policy.screen(question)?.judge(&["10.0.0.5".parse()?]);
//!
//! assert_eq!(judgement.verdict.unwrap_err().reason(), Reason::PrivateAddress);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod approval;
mod decision;
mod host;
mod index;
mod ports;
mod principal;
mod refusal;
mod rule;
mod settings;
mod web_url;

pub use address::AddressClass;
pub use approval::{Answer, Approved, Delegated, Judgement, Permit};
pub use decision::{Policy, Question, Screened};
pub use host::{Endpoint, Host, HostError, HostName};
pub use jiff::Timestamp;
pub use principal::Principal;
pub use refusal::{Reason, Refusal};
pub use rule::Rule;
pub use web_url::{Origin, Scheme, UrlError, WebUrl};
