//! One node: starting it, running it and draining it.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use lasthop_listener::Listener;
use lasthop_policy::Endpoint;
use lasthop_push::Sender;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::api;
use crate::authenticator::Authenticator;
use crate::budget::Budget;
use crate::db::{Database, Location};
use crate::dispatch::{Dispatcher, Inbox};
use crate::fairness::Gates;
use crate::metrics::Metrics;
use crate::notes::{self, Notes};
use crate::settings::{Ages, Intake};
use crate::signer::{self, Signer};
use crate::store::{api_keys, claim, encryption};
use crate::vault::Vault;
use crate::{Error, Settings, upkeep};

/// A node that has its store and its ports, and is ready to run.
pub struct Service {
    node: Arc<Node>,
    dispatcher: Dispatcher,
    listener: Listener,
    operations: Option<Listener>,
    ages: Ages,
    has_keys: bool,
    location: Location,
    lock: Option<File>,
}

/// What the API, the dispatcher and the upkeep share.
pub(crate) struct Node {
    pub(crate) database: Database,
    pub(crate) vault: Vault,
    pub(crate) sender: Sender,
    pub(crate) signer: Signer,
    pub(crate) authenticator: Authenticator,
    pub(crate) gates: Gates,
    pub(crate) inbox: Inbox,
    pub(crate) intake: Intake,
    pub(crate) arriving: Budget,
    pub(crate) metrics: Metrics,
    pub(crate) notes: Notes,
    pub(crate) draining: CancellationToken,
}

/// Changes the settings that can change while a [`Service`] runs.
#[derive(Clone)]
pub struct Reloader(Arc<Node>);

impl Service {
    /// How long attempts get to finish once the API has closed. One that is cut off is made again.
    pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

    /// Opens and migrates the store, checks the encryption key, and binds the ports.
    ///
    /// `sender` makes every attempt. From now on it refuses this node's own ports and database.
    /// The process's limit on open files is raised as far as it may be.
    pub async fn start(settings: Settings, sender: Sender) -> Result<Self, Error> {
        let storage = &settings.storage;
        let lock = storage.lock()?;
        let listener = Listener::bind(settings.listen, settings.tls)?;
        let operations = settings
            .operations_listen
            .map(|it| Listener::bind(it, None));
        let operations = operations.transpose()?;
        let own_ports = operations.iter().chain([&listener]).map(Listener::address);
        for endpoint in own_ports
            .map(Endpoint::from)
            .chain(endpoints(&storage.location))
        {
            sender.protect(endpoint);
        }

        if sender.issuer().is_some() {
            tracing::warn!("`key` under [signing] is not used: the service keeps its own keys");
        }
        lasthop_listener::raise_descriptor_limit();

        let database = storage.open().await?;
        storage.generate_key_if_new(&database).await?;
        let vault = storage.vault()?;
        adopt_keys(&database, &vault).await?;
        storage.location.empty_journal().await;
        if lock.is_some() {
            database.write(claim::revoke_all).await?;
        }
        let signer = Signer::default();
        signer.refresh(&database, &vault).await?;
        let stored_keys = database.read(api_keys::list).await?;

        let has_keys = !(stored_keys.is_empty() && settings.keys.is_empty());
        let (inbox, dispatcher) = Dispatcher::new(settings.rules);
        let node = Arc::new(Node {
            database,
            vault,
            sender,
            signer,
            authenticator: Authenticator::new(&settings.keys),
            gates: Gates::new(settings.limits),
            inbox,
            intake: settings.intake,
            arriving: Budget::default(),
            metrics: Metrics::new(),
            notes: Notes::default(),
            draining: CancellationToken::new(),
        });
        Ok(Self {
            node,
            dispatcher,
            listener,
            operations,
            ages: settings.ages,
            has_keys,
            location: storage.location.clone(),
            lock,
        })
    }

    /// The API's description in OpenAPI 3.1, as `/openapi.json` serves it.
    pub fn openapi() -> &'static str {
        api::document()
    }

    /// The API's base URL.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// The base URL of the operations listener, if there is one.
    pub fn operations_url(&self) -> Option<String> {
        self.operations.as_ref().map(Listener::url)
    }

    /// Whether any API key had been made or declared when the node started.
    pub fn has_keys(&self) -> bool {
        self.has_keys
    }

    /// A handle that outlives [`run`](Self::run).
    pub fn reloader(&self) -> Reloader {
        Reloader(Arc::clone(&self.node))
    }

    /// Serves until `stop` completes, then lets open requests and attempts finish.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let node = || Arc::clone(&self.node);
        let mut background = JoinSet::new();
        background.spawn(upkeep::stay_in_step(node()));
        background.spawn(upkeep::prune(node(), self.ages));
        background.spawn(notes::keep_saving(node()));
        if let Some(operations) = self.operations {
            background.spawn(operations.serve(api::operations(node()), std::future::pending()));
        }
        let api_closed = CancellationToken::new();
        let mut dispatcher = JoinSet::new();
        dispatcher.spawn(self.dispatcher.run(node(), api_closed.clone()));

        let stop = async {
            stop.await;
            tracing::info!("draining");
            self.node.draining.cancel();
        };
        self.listener.serve(api::routes(node()), stop).await;
        api_closed.cancel();
        let drained = tokio::time::timeout(Self::DRAIN_TIMEOUT, dispatcher.join_next());
        if drained.await.is_err() {
            tracing::warn!("stopped with attempts unrecorded; they will be made again");
        }
        self.location.empty_journal().await;
        drop(self.lock);
    }
}

impl Reloader {
    /// Takes the declared keys from `settings`; the rest of them needs a restart. The policy and
    /// the issuer are the sender's to reload.
    pub fn apply(&self, settings: &Settings) {
        self.0.authenticator.declare(&settings.keys);
    }
}

/// Checks the encryption keys, makes the first signing key, and finishes any change of key.
async fn adopt_keys(database: &Database, vault: &Vault) -> Result<(), Error> {
    let keys = vault.clone();
    let adopted = database.write(move |tx| {
        let must_reseal = encryption::adopt(tx, &keys)?;
        signer::add_first_key(tx, &keys)?;
        Ok(must_reseal)
    });
    if adopted.await? {
        let keys = vault.clone();
        upkeep::in_batches(database, move |tx, after| {
            encryption::reseal(tx, &keys, after)
        })
        .await?;
        let key = vault.wanted_id();
        tracing::info!(
            key,
            "everything is under the new encryption key; the old can be removed"
        );
    }
    Ok(())
}

fn endpoints(location: &Location) -> Vec<Endpoint> {
    match location {
        Location::Sqlite(_) => Vec::new(),
        Location::Postgres(server) => server.endpoints(),
    }
}
