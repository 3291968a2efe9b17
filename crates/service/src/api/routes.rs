//! Every route of the API, with what its handler's signature does not already say of it.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with, post_with, put_with};

use super::openapi::Describe;
use super::{configs, deliveries, events, operations, tasks};
use crate::service::Node;

type Routes = ApiRouter<Arc<Node>>;

pub(super) fn all() -> Routes {
    Routes::new()
        .merge(tagged("configs", config_routes()))
        .merge(tagged("tasks", task_routes()))
        .merge(tagged("events", event_routes()))
        .merge(tagged("deliveries", delivery_routes()))
        .merge(tagged("operations", operations_routes()))
}

fn config_routes() -> Routes {
    let create = post_with(configs::create, |op| {
        op.id("createConfig")
            .summary("Register a callback, or replace the one with this id")
            .description("A URL that policy refuses is a 400, with the reason of a receipt.")
            .for_an_owner()
            .fails(404, NO_TASK)
    });
    let list = get_with(configs::list, |op| {
        op.id("listConfigs")
            .summary("List a task's configs, oldest first")
            .description(AGENT_NAMES_OWNER)
            .ignores_empty(&["agent", "pageSize", "pageToken"])
            .fails(404, NO_TASK)
    });
    let get = get_with(configs::get, |op| {
        op.id("getConfig")
            .summary("Read a config")
            .description(AGENT_NAMES_OWNER)
            .ignores_empty(&["agent"])
            .fails(404, "This owner has no such task or config.")
    });
    let delete = delete_with(configs::delete, |op| {
        op.id("deleteConfig")
            .summary("Delete a config, and cancel what is pending for it")
            .description("It succeeds if the config is already gone.")
            .for_an_owner()
            .fails(404, NO_TASK)
    });
    let check = post_with(configs::check, |op| {
        op.id("checkConfig")
            .summary("Judge a config, and store nothing")
            .description("A URL that policy refuses gets the 400 that a create would get.")
            .for_an_owner()
    });
    Routes::new()
        .api_route(
            "/v1/tasks/{task}/pushNotificationConfigs",
            create.merge(list),
        )
        .api_route(
            "/v1/tasks/{task}/pushNotificationConfigs/{id}",
            get.merge(delete),
        )
        .api_route("/v1/check", check)
}

fn task_routes() -> Routes {
    let set_owners = put_with(tasks::set_owners, |op| {
        op.id("setOwners")
            .summary("State who owns a task")
            .description("Anyone removed loses their configs and their pending deliveries.")
            .fails(403, "The key is an admin's, or one owner removes another.")
            .fails(404, "The task is another owner's.")
    });
    let erase = delete_with(tasks::erase, |op| {
        op.id("eraseTask")
            .summary("Erase a task with its configs, events, deliveries and receipts")
            .description("With `Lasthop-Owner`, only that owner's are erased.")
            .for_an_agent()
            .fails(404, NO_TASK)
    });
    Routes::new().api_route("/v1/tasks/{task}", set_owners.merge(erase))
}

fn event_routes() -> Routes {
    let submit = post_with(events::submit, |op| {
        op.id("submitEvent")
            .summary("Queue an event for each of its task's configs")
            .headers::<events::Headers>()
            .ignores_empty(&["wait"])
            .for_an_agent()
            .fails(409, "The `Idempotency-Key` was used for another request.")
            .fails(429, "An owner has too many pending deliveries.")
    });
    Routes::new().api_route("/v1/events", submit)
}

fn delivery_routes() -> Routes {
    let list = get_with(deliveries::list, |op| {
        op.id("listDeliveries")
            .summary("Search deliveries, newest first")
            .ignores_empty(&[
                "task",
                "owner",
                "agent",
                "config",
                "destination",
                "event",
                "trace",
                "since",
                "until",
            ])
            .ignores_empty(&["state", "page_size", "page_token"])
    });
    let replay_all = post_with(deliveries::replay_all, |op| {
        op.id("replayDeliveries")
            .summary("Replay a page of what the filters match, oldest first")
            .description("Without `state`, that is `dead,denied`.")
            .ignores_empty(&["state", "page_size", "page_token"])
    });
    let get = get_with(deliveries::get, |op| {
        op.id("getDelivery")
            .summary("Read a delivery and its receipts")
            .fails(404, NO_DELIVERY)
    });
    let replay = post_with(deliveries::replay, |op| {
        op.id("replayDelivery")
            .summary("Try a delivery again, under today's policy and config")
            .fails(404, NO_DELIVERY)
            .fails(409, "Its config is deleted or stopped.")
    });
    Routes::new()
        .api_route("/v1/deliveries", list)
        .api_route("/v1/deliveries/replay", replay_all)
        .api_route("/v1/deliveries/{id}", get)
        .api_route("/v1/deliveries/{id}/replay", replay)
}

fn operations_routes() -> Routes {
    let health = get_with(operations::health, |op| {
        op.id("getHealth")
            .summary("Say whether the node is alive")
            .fails(503, "Its dispatcher has stopped.")
    });
    let readiness = get_with(operations::readiness, |op| {
        op.id("getReadiness")
            .summary("Say whether the node can accept an event")
            .fails(503, "It is draining, or its store is unavailable.")
    });
    let metrics = get_with(operations::metrics_for_admin, |op| {
        op.id("getMetrics")
            .summary("Read the node's metrics")
            .fails(403, "The key is not an admin's.")
    });
    let jwks = get_with(operations::jwks, |op| {
        op.id("getSigningKeys")
            .summary("Read the public signing keys")
    });
    let openapi = get_with(operations::openapi, |op| {
        op.id("getOpenApi").summary("Read this description")
    });
    Routes::new()
        .api_route("/healthz", health)
        .api_route("/readyz", readiness)
        .api_route("/metrics", metrics)
        .api_route("/.well-known/jwks.json", jwks)
        .api_route("/openapi.json", openapi)
}

fn tagged(tag: &str, routes: Routes) -> Routes {
    routes.with_path_items(|path| path.tag(tag))
}

const NO_TASK: &str = "The task is unknown, or is another owner's.";
const NO_DELIVERY: &str = "The delivery is unknown, or is someone else's.";
const AGENT_NAMES_OWNER: &str =
    "An agent must send `Lasthop-Owner`. An admin need not, and sees only the origin of a URL.";
